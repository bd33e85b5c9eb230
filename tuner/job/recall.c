/* What a job can learn from the cache without touching the weights' values. */
#include <math.h>

#include "config.h"
#include "probes/choice_json.h"
#include "tuner/job/state.h"

digest choice_key(const job *state, size_t index) {
    const layer *subject = state->tensors.layers[index];
    const choice_options *options = &state->choice;
    short_name wishes = {0};
    name_append(&wishes, "%s %s %s %a %d", PACKAGE_VERSION,
                options->has_format ? format_name(&options->format).text : "auto",
                options->has_activations ? activations_name(&options->activations).text : "auto",
                options->has_budget ? options->budget : -1, options->target_prefers_int8);
    digest key = digest_with_text(state->calibration_digest, layer_digest(subject).hex);
    if (state->calibration.count > 1) /* the name picks its calibration data */
        key = digest_with_text(key, subject->name);
    return digest_with_text(key, wishes.text);
}

problem kernel_problem(const job *state, const json_t *entry, const choice *chosen, size_t kernel) {
    const tuning *run = kernel_tuning(state, kernel);
    const job_options *options = state->options;
    /* Targets share a format, but X is rounded unasked only for those that gain by it. */
    const bool may_round = options->choice.has_activations || run->target->prefers_int8;
    return (problem){.format = chosen->format,
                     .rows = (size_t)json_integer_value(json_object_get(entry, "rows")),
                     .cols = (size_t)json_integer_value(json_object_get(entry, "cols")),
                     .activations = may_round ? chosen->activations : (activations){0},
                     .io_type = options->has_io_type ? options->io_type : run->target->io_type,
                     .arch = run->arch,
                     .failed_gates = run->failed_gates,
                     .processors = run->device.processors};
}

static status recall_kernels(const job *state, const choice *chosen, json_t *entry,
                             bool *complete) {
    *complete = true;
    for (size_t kernel = 0; kernel < kernels_per_tensor(state) && *complete; kernel++) {
        const problem subject = kernel_problem(state, entry, chosen, kernel);
        const size_t batch = kernel_batch(state, kernel);
        search_result result;
        TRY(search_recall(kernel_tuning(state, kernel), &subject, batch, &result));
        *complete = result.was_cached &&
                    json_array_append_new(json_object_get(entry, "kernels"),
                                          kernel_entry(state, &subject, kernel, &result, NAN)) == 0;
    }
    return OK;
}

status recall_tensor(const job *state, size_t index, json_t **entry) {
    *entry = NULL;
    json_auto_t *members =
        cache_get_json(&state->store, CACHED_CHOICE, cached_choice_key(state, index));
    choice chosen;
    if (!members || !choice_from_json(members, &chosen)) {
        SCOPED(opened_layer_free) opened_layer opened = {0};
        TRY(layer_open(state->tensors.layers[index], &opened));
        return rows_require_finite(&opened.rows);
    }
    json_auto_t *recalled = tensor_entry(state, index, members);
    bool complete = false;
    if (recalled)
        TRY(recall_kernels(state, &chosen, recalled, &complete));
    if (complete)
        *entry = json_incref(recalled);
    return OK;
}
