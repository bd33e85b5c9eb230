/* Writes a run's result as JSON. */
#include "report/pipeline_json.h"

#include "config.h"
#include "tuner/search/record.h"
#include "tuner/timing/kernel_report.h"

/* Each of these gives NULL if memory ran out. */

static json_t *kernel_to_json(const kernel_result_t *result, bool has_lock) {
    const tuned_kernel_t *kernel = result->kernel;
    const problem_t *problem = &kernel->problem;
    const search_result_t *search = &kernel->search;
    const bool was_measured = search->measured_on[0];
    json_t *entry = kernel_report_to_json(
        &(kernel_report_t){.target = kernel->target->name,
                           .arch = problem->arch->name,
                           .device = was_measured ? search->measured_on : kernel->device_name,
                           .driver = kernel->min_driver[0] ? kernel->min_driver : NULL,
                           .remark = kernel_remark(kernel),
                           .kernel = search->winner.name,
                           .activations = activations_name(&problem->activations),
                           .io_type = problem->io_type,
                           .n = problem->n,
                           .k = problem->k,
                           .batch = kernel->batch,
                           .threads = kernel->threads,
                           .weight_bytes = packed_size(kernel->target->packer, &problem->format,
                                                       problem->n, problem->k),
                           .output_error = result->output_error,
                           .seconds = search->seconds,
                           .reference_seconds = search->reference_seconds,
                           .verified = kernel->verified_on,
                           .was_measured = was_measured,
                           .was_cached = result->was_cached,
                           .tried = result->tried,
                           .rejected = result->rejected});
    if (was_measured && search->was_contended)
        json_object_set_new(entry, "contended", json_true());
    if (has_lock)
        json_object_set_new(entry, "locked", json_boolean(search->was_locked));
    return entry;
}

static json_t *tensor_to_json(const pipeline_result_t *result, const tensor_result_t *tensor) {
    json_auto_t *kernels = json_array();
    for (size_t i = 0; i < tensor->kernel_count; i++)
        if (json_array_append_new(kernels, kernel_to_json(&tensor->kernels[i], result->lock_path)))
            return NULL;
    return tensor_result_to_json(result, tensor, tensor->format->keeps_candidates, kernels);
}

static json_t *tensors_to_json(const pipeline_result_t *result) {
    json_auto_t *tensors = json_array();
    for (size_t i = 0; i < result->tensor_count; i++)
        if (result->tensors[i].status != TENSOR_OTHER_SHARDS &&
            json_array_append_new(tensors, tensor_to_json(result, &result->tensors[i])) != 0)
            return NULL;
    return json_incref(tensors);
}

static json_t *search_to_json(const tuned_kernel_t *kernel) {
    const problem_t *problem = &kernel->problem;
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:s, s:I, s:s, s:s, s:o}", "target",
                     kernel->target->name, "arch", problem->arch->name, "storage",
                     format_storage_name(&problem->format).text, "rows", (json_int_t)problem->n,
                     "cols", (json_int_t)problem->k, "activations",
                     activations_name(&problem->activations).text, "batch",
                     (json_int_t)kernel->batch, "kernel", kernel->search.winner.name, "timing",
                     kernel->were_trials_measured ? "measured" : "estimated", "candidates",
                     trials_to_report(kernel->search.trials, kernel->were_trials_measured));
}

static json_t *searches_to_json(const kernel_table_t *table) {
    json_auto_t *searches = json_array();
    for (size_t i = 0; i < table->search_count; i++)
        if (json_array_append_new(searches, search_to_json(table->searches[i])) != 0)
            return NULL;
    return json_incref(searches);
}

static json_t *bundle_to_json(const bundle_result_t *bundle) {
    json_t *entry = destination_to_json(&bundle->destination, bundle->first_arch);
    json_object_set_new(entry, "was_up_to_date", json_boolean(bundle->was_up_to_date));
    json_object_set_new(entry, "fallback",
                        bundle->fallback_arch
                            ? json_pack("{s:s, s:s}", "arch", bundle->fallback_arch->name,
                                        "verified", bundle->fallback_verified_on)
                            : json_null());
    return entry;
}

static status_t add_member(json_t *report, const char *name, json_t *value) {
    return json_object_set_new(report, name, value) == 0 ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t report_from_result(const pipeline_result_t *result, json_t **out) {
    if (result->status == RUN_REFUSED)
        return OK;
    json_t *report = *out =
        json_pack("{s:i, s:s}", "version", REPORT_VERSION, "generator", PACKAGE_STRING);
    if (result->bundle.is_in_place)
        TRY(add_member(report, "bundle", bundle_to_json(&result->bundle)));
    if (result->status == RUN_FAILED)
        return OK;
    if (!result->bundle.has_weights)
        TRY(add_member(report, "has_weights", json_false()));
    if (result->shard.count)
        TRY(add_member(report, "shard",
                       json_pack("{s:I, s:I}", "index", (json_int_t)result->shard.index, "count",
                                 (json_int_t)result->shard.count)));
    if (result->lock_path)
        TRY(add_member(report, "lock",
                       json_pack("{s:o, s:b}", "path", json_from_text(result->lock_path), "changed",
                                 result->has_lock_changed)));
    TRY(add_member(report, "compiled", json_integer((json_int_t)result->compilations)));
    TRY(add_member(report, "gates", json_incref(result->selftests)));
    TRY(add_member(report, "skipped", json_incref(result->skipped)));
    TRY(add_member(report, "tensors", tensors_to_json(result)));
    return result->kernels.keeps_trials
               ? add_member(report, "searches", searches_to_json(&result->kernels))
               : OK;
}
