/* Creates and frees a run's result. */
#include "pipeline/result.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

status_t kernel_table_entry(kernel_table_t *table, const kernel_request_t *request,
                            tuned_kernel_t **out) {
    TRY(MAP_ENTRY(&table->by_key, request->key.text, *out));
    tuned_kernel_t *kernel = *out;
    if (kernel->target)
        return OK;
    const tuner_t *tuner = request->tuner;
    *kernel = (tuned_kernel_t){.target = tuner->target,
                               .problem = request->problem,
                               .batch = request->batch,
                               .threads = tuner->device.threads,
                               .verified_on = verified_on(&tuner->device)};
    snprintf(kernel->device_name, sizeof kernel->device_name, "%s", tuner->device.name);
    snprintf(kernel->min_driver, sizeof kernel->min_driver, "%s", tuner->tools->compiler.driver);
    return OK;
}

kernel_result_t kernel_result_of(const tuned_kernel_t *kernel, bool is_reused,
                                 double output_error) {
    const search_result_t *search = &kernel->search;
    return is_reused ? (kernel_result_t){kernel, output_error, .was_cached = true}
                     : (kernel_result_t){kernel, output_error, search->was_cached, search->tried,
                                         search->rejected};
}

static status_t add_tensor(const tensor_request_t *request, pipeline_result_t *result) {
    const layer_t *layer = request->layer;
    tensor_result_t *tensor = &result->tensors[result->tensor_count++];
    if (request->is_in_another_shard) {
        tensor->status = TENSOR_OTHER_SHARDS;
        return OK;
    }
    *tensor = (tensor_result_t){.status = TENSOR_PENDING,
                                .name = strdup(layer->name),
                                .n = layer->rows,
                                .k = layer->cols,
                                .source_bytes = layer_size(layer),
                                .error_budget = request->options.has_storage
                                                    ? INFINITY
                                                    : error_budget_of(&request->options),
                                .kernel_count = request->kernels.last - request->kernels.first};
    if (!tensor->name)
        return FAIL(SYSTEM_ERROR, "out of memory");
    snprintf(tensor->source_type, sizeof tensor->source_type, "%s", layer->origin);
    TRY(ALLOCATE(tensor->kernels, tensor->kernel_count));
    TRY(MAP_ENTRY(&result->formats, request->choice_key.hex, tensor->format));
    tensor->format->keeps_candidates = result->kernels.keeps_trials;
    return OK;
}

status_t pipeline_result_create(const request_list_t *requests, const destination_t *destination,
                                pipeline_result_t *out) {
    const tuning_context_t *tuning = requests->tuning;
    *out = (pipeline_result_t){
        .kernels.keeps_trials = requests->options->lists_candidates,
        .bundle = {.destination = *destination,
                   .first_arch = tuning->tuner_count ? tuning->tuners->arch : NULL,
                   .fallback_arch = tuning->fallback.arch,
                   .fallback_verified_on = verified_on(&tuning->fallback.device),
                   .has_weights = model_has_weights(requests->model)},
        .shard = requests->options->shard,
        .lock_path = requests->options->lock_path,
        .calibration_digest = requests->model->calibration_digest,
        .advised_io_type = advised_io_type(requests),
        .selftests = json_incref(tuning->selftests),
        .skipped = json_incref(requests->model->tensors.skipped)};
    TRY(ALLOCATE(out->tensors, requests->count));
    for (size_t i = 0; i < requests->count; i++)
        TRY(add_tensor(&requests->tensors[i], out));
    return OK;
}

void pipeline_result_free(pipeline_result_t *result) {
    for (size_t i = 0; i < result->tensor_count; i++) {
        free(result->tensors[i].name);
        free(result->tensors[i].kernels);
    }
    free(result->tensors);
    for (size_t i = 0; i < result->formats.count; i++)
        choice_free(&((tensor_format_t *)result->formats.values[i])->choice);
    string_map_free(&result->formats);
    for (size_t i = 0; i < result->kernels.by_key.count; i++)
        search_result_free(&((tuned_kernel_t *)result->kernels.by_key.values[i])->search);
    string_map_free(&result->kernels.by_key);
    free((void *)result->kernels.searches);
    json_decref(result->selftests);
    json_decref(result->skipped);
    *result = (pipeline_result_t){0};
}

/* It has no source and no error. */
static json_t *stand_in_to_json(const tensor_result_t *tensor, json_t *kernels) {
    const format_choice_t *choice = &tensor->format->choice;
    return json_pack("{s:s, s:I, s:I, s:s, s:s, s:f, s:s, s:O}", "name", tensor->name, "rows",
                     (json_int_t)tensor->n, "cols", (json_int_t)tensor->k, "format",
                     format_name(&choice->format).text, "storage",
                     format_storage_name(&choice->format).text, "bits_per_weight",
                     format_bits_per_weight(&choice->format, tensor->n, tensor->k), "activations",
                     activations_name(&choice->activations).text, "kernels", kernels);
}

json_t *tensor_result_to_json(const pipeline_result_t *result, const tensor_result_t *tensor,
                              bool with_candidates, json_t *kernels) {
    if (!result->bundle.has_weights)
        return stand_in_to_json(tensor, kernels);
    json_auto_t *entry = json_pack("{s:o, s:o, s:I}", "name", json_from_text(tensor->name),
                                   "source", json_from_text(tensor->source_type), "source_bytes",
                                   (json_int_t)tensor->source_bytes);
    json_auto_t *format =
        tensor_format_to_json(tensor->format, tensor->n, tensor->k, result->advised_io_type);
    const char *calibration = result->calibration_digest.hex;
    json_auto_t *rest = json_pack("{s:O, s:s*}", "kernels", kernels, "calibration",
                                  *calibration ? calibration : NULL);
    if (!with_candidates)
        json_object_del(format, "nominees");
    if (json_object_update(entry, format) != 0 || json_object_update(entry, rest) != 0)
        return NULL;
    return json_incref(entry);
}
