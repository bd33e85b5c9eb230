/* Fills a result from the cache and the lock file, with no tensor quantized. */
#include "pipeline/lookup.h"

#include <math.h>

#include "base/log.h"
#include "pipeline/overrides.h"

status_t record_requests(lock_file_t *lock, const request_list_t *requests,
                         short_name_t *bundle_name) {
    if (!lock->path)
        return OK;
    for (size_t i = 0; i < requests->count; i++) {
        const tensor_request_t *request = &requests->tensors[i];
        lock_record_tensor(lock, request->layer, request->hash,
                           choice_options_name(&request->options).text,
                           requests->model->calibration_digest);
    }
    tuning_context_t *tuning = requests->tuning;
    lock_settings_t settings = {.batches = requests->options->batches,
                                .batch_count = requests->options->batch_count,
                                .has_bundle_name = requests->options->bundle_name};
    for (size_t i = 0; i < TARGET_COUNT; i++)
        settings.io_types[i] =
            tuning->targets[i] ? target_io_type(requests, tuning->targets[i]) : OPSCOPE_F32;
    TRY(lock_record_devices(lock, tuning->tuners, tuning->tuner_count, &settings, bundle_name));
    return lock_require_no_drift(lock);
}

status_t lookup_winner(const lock_file_t *lock, const kernel_request_t *request,
                       const search_limits_t *limits, tuned_kernel_t *kernel) {
    if (kernel_has_winner(kernel))
        return OK;
    kernel->was_looked_up = true;
    const effort_t min_effort = effort_within_deadline(limits);
    TRY(search_lookup_cached(request->tuner, &request->problem, request->batch, min_effort,
                             &kernel->search));
    return lock_lookup_winner(lock, request->tuner, &request->problem, request->batch, min_effort,
                              &kernel->search);
}

status_t record_winner(const lock_file_t *lock, const kernel_request_t *request,
                       kernel_table_t *table, tuned_kernel_t *kernel) {
    if (kernel->is_recorded)
        return OK;
    kernel->is_recorded = true;
    search_result_t *search = &kernel->search;
    kernel->were_trials_measured = search->measured_on[0];
    if (!table->keeps_trials) {
        json_decref(search->trials);
        search->trials = NULL;
    }
    if (search->trials && !kernel->is_listed) {
        TRY(GROW(table->searches, table->search_count));
        table->searches[table->search_count++] = kernel;
        kernel->is_listed = true;
    }
    return lock_record_winner(lock, request->tuner, &request->problem, request->batch, search);
}

static status_t lookup_kernel(const lock_file_t *lock, const kernel_request_t *request,
                              const search_limits_t *limits, kernel_table_t *table,
                              kernel_result_t *out) {
    tuned_kernel_t *kernel;
    TRY(kernel_table_entry(table, request, &kernel));
    if (!kernel->was_looked_up)
        TRY(lookup_winner(lock, request, limits, kernel));
    *out = kernel_result_of(kernel, false, NAN);
    return kernel_has_winner(kernel) ? record_winner(lock, request, table, kernel) : OK;
}

static status_t lookup_format(const request_list_t *requests, const tensor_request_t *request,
                              tensor_format_t *format) {
    if (format->was_looked_up)
        return OK;
    format->was_looked_up = true;
    json_auto_t *entry = cache_get_json(&requests->tuning->cache, CACHED_CHOICE,
                                        choice_cache_key(requests, request));
    return tensor_format_from_json(entry, format);
}

static status_t require_quantizable(const request_list_t *requests, const layer_t *layer) {
    if (!model_has_weights(requests->model))
        return OK;
    AUTO_FREE available_format_t *formats = NULL;
    size_t count;
    TRY(available_formats_of_layer(&requests->available_formats, layer, &formats, &count));
    return layer_require_finite(layer);
}

static status_t lookup_tensor(const request_list_t *requests, const tensor_request_t *request,
                              const lock_file_t *lock, search_limits_t limits,
                              kernel_table_t *table, tensor_result_t *tensor) {
    TRY(lookup_format(requests, request, tensor->format));
    if (!tensor->format->is_known)
        return require_quantizable(requests, request->layer);
    const format_choice_t *choice = &tensor->format->choice;
    TRY(lock_record_format(lock, tensor->name, &choice->format, NULL));
    tensor->status = TENSOR_CACHED;
    for (size_t i = 0; i < tensor->kernel_count; i++) {
        const kernel_request_t kernel =
            kernel_request(requests, request, choice, request->kernels.first + i);
        TRY(lookup_kernel(lock, &kernel, &limits, table, &tensor->kernels[i]));
        if (!kernel_has_winner(tensor->kernels[i].kernel))
            tensor->status = TENSOR_PENDING;
    }
    return OK;
}

status_t lookup_tensors(const request_list_t *requests, const lock_file_t *lock,
                        const schedule_t *schedule, pipeline_result_t *result) {
    size_t known = 0, count = 0;
    for (size_t i = 0; i < requests->count; i++) {
        tensor_result_t *tensor = &result->tensors[i];
        if (tensor->status == TENSOR_OTHER_SHARDS)
            continue;
        log_activity("checking tensor %zu of %zu", i + 1, requests->count);
        TRY(with_context(tensor->name,
                         lookup_tensor(requests, &requests->tensors[i], lock,
                                       schedule_limits(schedule, i), &result->kernels, tensor)));
        known += tensor->format->is_known;
        count++;
    }
    if (known > 0 && known < count)
        log_info("resuming: the cache has the formats of %zu of %zu tensors", known, count);
    return OK;
}
