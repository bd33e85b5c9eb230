/* Times a bundle. */
#include "cli/run_bench.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "report/text.h"
#include "report/totals.h"
#include "tuner/timing/kernel_report.h"
#include "tuner/timing/model_pass.h"
#include "tuner/timing/timing.h"

/* The manifest's entry for a kernel, or NULL. */
static const json_t *manifest_kernel(const json_t *tensor, const opscope_info *info) {
    size_t i;
    const json_t *kernel;
    json_array_foreach(json_object_get(tensor, "kernels"), i, kernel) {
        if (strcmp(json_text_of(kernel, "kernel"), info->kernel) == 0 &&
            strcmp(json_text_of(kernel, "arch"), info->arch) == 0)
            return kernel;
    }
    return NULL;
}

/* Speed does not depend on values, so `times_by_signature` keeps the times of each signature for
 * the next. */
static status_t time_op(const loaded_bundle_t *bundle, const opscope_op *op,
                        const batch_list_t *batches, json_t *times_by_signature,
                        const json_t **times) {
    const char *signature = op->plans[0]->signature;
    *times = json_object_get(times_by_signature, signature);
    if (*times)
        return OK;
    double seconds[MAX_LISTED_BATCHES] = {0};
    log_activity("%s: timing", op_name(op));
    if (!bundle->device_context.device
             .is_simulated) /* a simulator's own speed says nothing of a GPU's */
        TRY(time_batches(&bundle->device_context, op, op->file->bytes + op->record->data_offset,
                         op->record->data_size, batches->sizes, batches->count, seconds));
    json_t *list = json_array();
    for (size_t i = 0; i < batches->count; i++)
        json_array_append_new(list, json_real(seconds[i]));
    *times = list;
    return json_object_set_new_nocheck(times_by_signature, signature, list) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t list_kernels(const loaded_bundle_t *bundle, const opscope_op *op,
                             const batch_list_t *batches, const json_t *times, json_t *tensor) {
    const device_t *device = &bundle->device_context.device;
    json_t *kernels = json_array();
    for (size_t i = 0; i < batches->count; i++) {
        const opscope_info info = describe_op(op, batches->sizes[i]);
        const json_t *manifest_entry = manifest_kernel(tensor, &info);
        kernel_report_t kernel = {
            .target = bundle->target->name,
            .arch = info.arch,
            .device = device->name,
            .driver = json_string_value(json_object_get(manifest_entry, "driver")),
            .remark = json_string_value(json_object_get(manifest_entry, "remark")),
            .kernel = info.kernel,
            .io_type = info.io_type,
            .n = info.rows,
            .k = info.cols,
            .batch = batches->sizes[i],
            .threads = op->threads,
            .weight_bytes = info.weight_bytes,
            .output_error = json_number_of(manifest_entry, "output_error"),
            .seconds = json_real_value(json_array_get(times, i)),
            .verified = manifest_entry ? json_text_of(manifest_entry, "verified") : "none",
            .was_measured = !device->is_simulated,
            .was_cached = true};
        name_append(&kernel.activations, "%s", info.activations);
        json_array_append_new(kernels, kernel_report_to_json(&kernel));
    }
    if (json_object_set_new(tensor, "kernels", kernels) != 0)
        return FAIL(BAD_INPUT, "the manifest does not list '%s'; generate the bundle again",
                    op_name(op));
    return OK;
}

static status_t add_model_passes(const loaded_bundle_t *bundle, const batch_list_t *batches,
                                 json_t *report) {
    model_pass_time_t times[MAX_LISTED_BATCHES];
    for (size_t i = 0; i < batches->count; i++)
        times[i] = (model_pass_time_t){NAN, NAN};
    log_activity("timing a pass through %zu tensors", bundle->count);
    if (!bundle->device_context.device.is_simulated)
        TRY(time_model_passes(&bundle->device_context, bundle->ops, bundle->count, batches->sizes,
                              batches->count, times));
    double bytes = 0, weights = 0;
    for (const opscope_op *const *op = bundle->ops; op < bundle->ops + bundle->count; op++) {
        bytes += (double)(*op)->record->data_size;
        weights += (double)(*op)->n * (double)(*op)->k;
    }
    json_t *passes = json_array();
    for (size_t i = 0; i < batches->count; i++) {
        const double seconds = times[i].seconds, m = (double)batches->sizes[i];
        json_array_append_new(passes,
                              json_pack("{s:I, s:o, s:o, s:o, s:o}", "batch",
                                        (json_int_t)batches->sizes[i], "milliseconds",
                                        json_from_number(1e3 * seconds), "waiting_milliseconds",
                                        json_from_number(1e3 * times[i].waiting_seconds), "gbps",
                                        json_from_number(bytes / seconds / 1e9), "gops",
                                        json_from_number(2 * m * weights / seconds / 1e9)));
    }
    return json_object_set_new(report, "sweeps", passes) == 0 ? OK
                                                              : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t bundle_bench(const loaded_bundle_t *bundle, const batch_list_t *batches, json_t **report,
                      buffer_t *text) {
    *report = bundle_report(bundle);
    json_auto_t *times_by_signature = json_object();
    for (size_t i = 0; i < bundle->count; i++) {
        const json_t *times;
        TRY(time_op(bundle, bundle->ops[i], batches, times_by_signature, &times));
        TRY(list_kernels(bundle, bundle->ops[i], batches, times,
                         json_array_get(json_object_get(*report, "tensors"), i)));
    }
    TRY(add_model_passes(bundle, batches, *report));
    add_totals(*report);
    write_report_text(*report, false, text);
    return OK;
}
