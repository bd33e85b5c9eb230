/* What the user asked of each tensor. */
#include "pipeline/state.h"

choice_options_t tensor_options(const job_t *state, size_t index) {
    const pipeline_options_t *options = state->options;
    const size_t number = state->override_of[index];
    choice_options_t wanted =
        number ? options->overrides.items[number - 1].choice : options->choice;
    for (size_t i = 0; i < TARGET_COUNT; i++)
        wanted.target_prefers_int8 |=
            state->shop.targets[i] && state->shop.targets[i]->prefers_int8;
    return wanted;
}

short_name_t options_name(const choice_options_t *options) {
    short_name_t name = {0};
    name_append(&name, "format=%s activations=%s",
                options->has_format ? format_name(&options->format).text : "auto",
                options->has_activations ? activations_name(&options->activations).text : "auto");
    if (options->has_budget)
        name_append(&name, " max-error=%.15g", options->budget);
    return name;
}

activations_t target_activations(const job_t *state, size_t index, const format_choice_t *chosen,
                                 const target_t *subject) {
    /* Targets share a format, but X is rounded unasked only for those that gain by it. */
    const bool may_round = tensor_options(state, index).has_activations || subject->prefers_int8;
    activations_t rounding = may_round ? chosen->activations : (activations_t){0};
    available_activations(&state->offers, state->tensors.layers[index], &chosen->format, subject,
                          &rounding);
    return rounding;
}

opscope_type io_type_for(const job_t *state, const target_t *wanted) {
    if (state->options->has_io_type)
        return state->options->io_type;
    /* f32 holds any model's activations, but a target that prefers 16 bits must follow the model.
     */
    return wanted->io_type == OPSCOPE_F32 ? OPSCOPE_F32 : state->model_type;
}

const char *advised_io_type(const job_t *state) {
    const target_t *cuda = state->shop.targets[OPSCOPE_CUDA];
    return cuda && state->options->weights_only ? io_type_name(io_type_for(state, cuda)) : NULL;
}

problem_t kernel_problem(const job_t *state, size_t index, const format_choice_t *chosen,
                         size_t kernel) {
    const tuner_t *run = kernel_tuning(state, kernel);
    return (problem_t){.format = chosen->format,
                       .n = state->tensors.layers[index]->rows,
                       .k = state->tensors.layers[index]->cols,
                       .activations = target_activations(state, index, chosen, run->target),
                       .io_type = io_type_for(state, run->target),
                       .arch = run->arch,
                       .failed_selftests = run->failed_selftests,
                       .multiprocessors = run->device.multiprocessors};
}
