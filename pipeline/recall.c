/* What a job can learn from the cache without touching the weights' values. */
#include <math.h>

#include "base/log.h"
#include "config.h"
#include "pipeline/state.h"
#include "probes/select/choice_json.h"

/* The tensor's content and every option that bears on its format. */
static digest_t choice_key(const job_t *state, size_t index) {
    const layer_t *subject = state->tensors.layers[index];
    const choice_options_t options = tensor_options(state, index);
    digest_t key = digest_with_text(state->calibration_digest, state->hashes[index].hex);
    if (state->calibration.count > 1) /* the name picks its calibration data */
        key = digest_with_text(key, subject->name);
    if (advised_io_type(state)) /* which is kept with the choice */
        key = digest_with_text(key, advised_io_type(state));
    key = digest_with(digest_with_available_formats(&state->offers, subject, key),
                      &options.target_prefers_int8, sizeof(bool));
    return digest_with_text(digest_with_text(key, PACKAGE_VERSION), options_name(&options).text);
}

static bool is_another_shards(const job_t *state, size_t index) {
    return state->options->shard.count && state->shares[index].first == state->shares[index].last;
}

status_t hash_tensors(job_t *state) {
    const size_t count = state->tensors.count;
    TRY(ALLOCATE(state->hashes, count));
    TRY(ALLOCATE(state->choice_keys, count));
    for (size_t i = 0; i < count; i++) {
        if (is_another_shards(state, i))
            continue;
        log_activity("reading tensor %zu of %zu", i + 1, count);
        state->hashes[i] = layer_digest(state->tensors.layers[i]);
        state->choice_keys[i] = choice_key(state, i);
    }
    return OK;
}

status_t recall_winner(const job_t *state, const problem_t *subject, size_t kernel,
                       effort_t min_effort, search_result_t *out) {
    const tuner_t *run = kernel_tuning(state, kernel);
    TRY(search_lookup_cached(run, subject, kernel_batch(state, kernel), min_effort, out));
    return lock_lookup_winner(&state->lock, run, subject, kernel_batch(state, kernel), min_effort,
                              out);
}

/* A model's layers share their searches, so `known` keeps each answer: an entry, or null. */
static status_t recall_kernel(const job_t *state, size_t index, const problem_t *subject,
                              size_t kernel, json_t *known, json_t **entry) {
    const search_limits_t limits = tensor_limits(state, index);
    const short_name_t key = kernel_key(state, subject, kernel);
    if (!json_object_get(known, key.text)) {
        SCOPED(search_result_free) search_result_t result = {0};
        TRY(recall_winner(state, subject, kernel, effort_within_deadline(&limits), &result));
        const bool is_known = result.winner.name[0];
        json_object_set_new(known, key.text,
                            is_known ? kernel_entry(state, subject, kernel, &result, NAN)
                                     : json_null());
        if (is_known)
            TRY(note_search(state, subject, kernel, &result));
    }
    *entry = json_object_get(known, key.text);
    return OK;
}

static status_t recall_kernels(const job_t *state, size_t index, const format_choice_t *chosen,
                               json_t *known, json_t *kernels) {
    for (size_t kernel = state->shares[index].first; kernel < state->shares[index].last; kernel++) {
        const problem_t subject = kernel_problem(state, index, chosen, kernel);
        json_t *entry;
        TRY(recall_kernel(state, index, &subject, kernel, known, &entry));
        if (json_is_object(entry))
            json_array_append_new(kernels, json_copy(entry));
    }
    return OK;
}

/* Whatever would stop the tensor's conversion. */
static status_t check_values(const job_t *state, const layer_t *subject) {
    AUTO_FREE available_format_t *offers = NULL;
    size_t count;
    TRY(available_formats_of_layer(&state->offers, subject, &offers, &count));
    SCOPED(opened_layer_free) opened_layer_t opened = {0};
    TRY(layer_open(subject, &opened));
    return rows_require_finite(&opened.rows);
}

static status_t recall_tensor(const job_t *state, size_t index, json_t *known, json_t *tensors,
                              size_t *choices) {
    json_auto_t *members =
        cache_get_json(&state->shop.cache, CACHED_CHOICE, cached_choice_key(state, index));
    format_choice_t chosen;
    if (!members || !choice_from_json(members, &chosen))
        return check_values(state, state->tensors.layers[index]);
    ++*choices;
    TRY(lock_record_format(&state->lock, state->tensors.layers[index]->name, &chosen.format, NULL));
    json_auto_t *entry = tensor_entry(state, index, members);
    json_t *kernels = json_object_get(entry, "kernels");
    TRY(recall_kernels(state, index, &chosen, known, kernels));
    if (json_array_size(kernels) == state->shares[index].last - state->shares[index].first)
        json_array_set(tensors, index, entry);
    return OK;
}

status_t recall_tensors(job_t *state, json_t *tensors) {
    json_auto_t *known = json_object();
    size_t choices = 0, count = 0;
    for (size_t i = 0; i < state->tensors.count; i++) {
        const bool is_own = !is_another_shards(state, i);
        if (json_array_append_new(tensors, is_own ? json_null() : json_false()) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
        if (!is_own)
            continue;
        log_activity("checking tensor %zu of %zu", i + 1, state->tensors.count);
        TRY(with_context(state->tensors.layers[i]->name,
                         recall_tensor(state, i, known, tensors, &choices)));
        count++;
    }
    if (choices > 0 && choices < count)
        log_info("resuming: the cache has the formats of %zu of %zu tensors", choices, count);
    return OK;
}
