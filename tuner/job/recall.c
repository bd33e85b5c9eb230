/* What a job can learn from the cache without touching the weights' values. */
#include <math.h>

#include "base/log.h"
#include "config.h"
#include "probes/choice_json.h"
#include "tuner/job/state.h"

digest choice_key(const job *state, size_t index) {
    const layer *subject = state->tensors.layers[index];
    const choice_options options = tensor_options(state, index);
    digest key = digest_with_text(state->calibration_digest, layer_digest(subject).hex);
    if (state->calibration.count > 1) /* the name picks its calibration data */
        key = digest_with_text(key, subject->name);
    return digest_with_text(digest_with_text(key, PACKAGE_VERSION), options_name(&options).text);
}

problem kernel_problem(const job *state, size_t index, const choice *chosen, size_t kernel) {
    const tuning *run = kernel_tuning(state, kernel);
    const job_options *options = state->options;
    /* Targets share a format, but X is rounded unasked only for those that gain by it. */
    const bool may_round =
        tensor_options(state, index).has_activations || run->target->prefers_int8;
    return (problem){.format = chosen->format,
                     .rows = state->tensors.layers[index]->rows,
                     .cols = state->tensors.layers[index]->cols,
                     .activations = may_round ? chosen->activations : (activations){0},
                     .io_type = options->has_io_type ? options->io_type : run->target->io_type,
                     .arch = run->arch,
                     .failed_gates = run->failed_gates,
                     .processors = run->device.processors};
}

/* `known` remembers the answers, as an entry or null, since a model's layers share their searches.
 */
static status recall_kernel(const job *state, size_t index, const problem *subject, size_t kernel,
                            json_t *known, json_t **entry) {
    tuning *run = kernel_tuning(state, kernel);
    run->is_light = state->order.is_light[index];
    short_name key = problem_signature(run, subject);
    name_append(&key, " %zu", kernel);

    if (!json_object_get(known, key.text)) {
        SCOPED(search_result_free) search_result result = {0};
        TRY(search_recall(run, subject, kernel_batch(state, kernel), &result));
        json_object_set_new(known, key.text,
                            result.was_cached ? kernel_entry(state, subject, kernel, &result, NAN)
                                              : json_null());
        note_search(state, subject, kernel, &result);
    }
    *entry = json_object_get(known, key.text);
    return OK;
}

static status recall_kernels(const job *state, size_t index, const choice *chosen, json_t *known,
                             json_t *kernels) {
    for (size_t kernel = 0; kernel < kernels_per_tensor(state); kernel++) {
        const problem subject = kernel_problem(state, index, chosen, kernel);
        json_t *entry;
        TRY(recall_kernel(state, index, &subject, kernel, known, &entry));
        if (json_is_object(entry))
            json_array_append_new(kernels, json_copy(entry));
    }
    return OK;
}

static status check_values(const layer *subject) {
    SCOPED(opened_layer_free) opened_layer opened = {0};
    TRY(layer_open(subject, &opened));
    return rows_require_finite(&opened.rows);
}

static status recall_tensor(const job *state, size_t index, json_t *known, json_t *tensors,
                            size_t *choices) {
    json_auto_t *members =
        cache_get_json(&state->store, CACHED_CHOICE, cached_choice_key(state, index));
    choice chosen;
    if (!members || !choice_from_json(members, &chosen))
        return check_values(state->tensors.layers[index]);
    ++*choices;
    json_auto_t *entry = tensor_entry(state, index, members);
    json_t *kernels = json_object_get(entry, "kernels");
    TRY(recall_kernels(state, index, &chosen, known, kernels));
    if (json_array_size(kernels) == kernels_per_tensor(state))
        json_array_set(tensors, index, entry);
    return OK;
}

status recall_tensors(job *state, json_t *tensors) {
    const size_t count = state->tensors.count;
    json_auto_t *known = json_object();
    size_t choices = 0;
    TRY(ALLOCATE(state->choice_keys, count));
    for (size_t i = 0; i < count; i++) {
        const char *name = state->tensors.layers[i]->name;
        log_activity("reading tensor %zu of %zu", i + 1, count);
        if (json_array_append_new(tensors, json_null()) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
        state->choice_keys[i] = choice_key(state, i);
        TRY(about(name, recall_tensor(state, i, known, tensors, &choices)));
    }
    if (choices > 0 && choices < count)
        log_note("resuming: the cache has the formats of %zu of %zu tensors", choices, count);
    return OK;
}
