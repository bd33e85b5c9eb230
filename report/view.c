/* Indexes a JSON report, and words the facts that several renderers state. */
#include "report/view.h"

#include <math.h>
#include <string.h>

#include "report/totals.h"

bool report_has_weights(const json_t *report) {
    return !json_is_false(json_object_get(report, "has_weights"));
}

bool was_timed(const json_t *entry) {
    return json_has_text(entry, "timing", "measured");
}

bool ran_on_software_driver(const json_t *kernel) {
    return strstr(json_text_of(kernel, "device"), ", software rendering");
}

short_name_t target_and_arch_text(const json_t *entry) {
    short_name_t name = {0};
    if (*json_text_of(entry, "target"))
        name_append(&name, "%s %s", json_text_of(entry, "target"), json_text_of(entry, "arch"));
    return name;
}

const char *verification_text(const json_t *kernel) {
    if (json_has_text(kernel, "verified", "none"))
        return "compiled but not verified, and never run, since no device here can run it";
    if (json_has_text(kernel, "verified", "emulator"))
        return "verified under an emulator, so not timed";
    if (json_has_text(kernel, "verified", "simulator"))
        return was_timed(kernel) ? "verified on the simulator, and timed earlier on the device"
                                 : "verified on the simulator, not on a GPU. Timing is estimated, "
                                   "so no speed is given";
    if (ran_on_software_driver(kernel))
        return "verified on a software driver, whose times say nothing about a GPU";
    return was_timed(kernel) ? "verified and timed on the device"
                             : "verified on the device, but not timed";
}

void describe_device(const json_t *kernel, buffer_t *out) {
    const double threads = json_number_of(kernel, "threads");
    if (was_timed(kernel) || json_has_text(kernel, "verified", "device") ||
        json_has_text(kernel, "verified", "emulator"))
        buffer_printf(out, ". Device: %s", json_text_of(kernel, "device"));
    if (was_timed(kernel) && threads >= 1)
        buffer_printf(out, ", with %.0f thread%s", threads, threads == 1 ? "" : "s");
}

double budgeted_error_of(const json_t *tensor) {
    const double error = json_number_of(tensor, "budgeted_error");
    return isnan(error) ? json_number_of(tensor, "weight_error") : error;
}

const char *compared_metric_name(const json_t *comparison) {
    if (json_has_text(comparison, "measure", "weight_error"))
        return "weight error";
    return json_has_text(comparison, "measure", "output_error")
               ? "output error"
               : json_text_of(comparison, "measure");
}

short_name_t compared_value_text(const json_t *comparison, const char *member) {
    const double value = json_number_of(comparison, member);
    return json_has_text(comparison, "measure", "speed") ? number_text(value, 2, "x")
                                                         : error_text(value);
}

short_name_t pass_or_fail_text(const report_view_t *view) {
    short_name_t verdict = {0};
    name_append(&verdict, view->error ? "Failed" : "Passed");
    if (!view->error && view->unverified_count)
        name_append(&verdict, ", with %zu of %zu kernels not verified", view->unverified_count,
                    view->kernel_count);
    return verdict;
}

/* `group_indices` maps a group's shape, format, target, kernel and batch to its index. */
static status_t count_kernel(const json_t *tensor, const json_t *kernel, json_t *group_indices,
                             report_view_t *out) {
    out->kernel_count++;
    out->unverified_count += json_has_text(kernel, "verified", "none");
    out->simulated_count += json_has_text(kernel, "verified", "simulator") ||
                            json_has_text(kernel, "verified", "emulator");
    SCOPED(buffer_free) buffer_t key = {0};
    buffer_printf(&key, "%s %s %s %s %s %g", shape_text(tensor).text,
                  json_text_of(tensor, "storage"), target_and_arch_text(kernel).text,
                  json_text_of(kernel, "activations"), json_text_of(kernel, "kernel"),
                  json_number_of(kernel, "batch"));
    TRY(buffer_status(&key));
    const json_t *known_index = json_object_get(group_indices, key.data);
    const size_t index =
        known_index ? (size_t)json_integer_value(known_index) : out->kernel_group_count;
    if (index >= out->kernel_group_count) {
        TRY(GROW(out->kernel_groups, index));
        out->kernel_groups[out->kernel_group_count++] =
            (kernel_group_t){tensor, kernel, .output_error = NAN};
        json_object_set_new_nocheck(group_indices, key.data, json_integer((json_int_t)index));
    }
    kernel_group_t *group = &out->kernel_groups[index];
    group->tensor_count++;
    group->output_error = fmax(group->output_error, json_number_of(kernel, "output_error"));
    return OK;
}

static int compare_errors(const void *a, const void *b) {
    const json_t *left = *(const json_t *const *)a, *right = *(const json_t *const *)b;
    const double difference = fmax(budgeted_error_of(right), 0) - fmax(budgeted_error_of(left), 0);
    if (difference != 0)
        return difference > 0 ? 1 : -1;
    return strverscmp(json_text_of(left, "name"), json_text_of(right, "name"));
}

status_t report_view_create(const json_t *report, report_view_t *out) {
    const json_t *tensors = json_object_get(report, "tensors"), *tensor, *kernel;
    *out = (report_view_t){.report = report,
                           .error = json_string_value(json_object_get(report, "error")),
                           .tensor_count = json_array_size(tensors)};
    TRY(ALLOCATE(out->tensors, out->tensor_count)); /* NOLINT(bugprone-sizeof-expression) */
    json_auto_t *group_indices = json_object();
    size_t i, j;
    json_array_foreach(tensors, i, tensor) {
        out->tensors[i] = tensor;
        json_array_foreach(json_object_get(tensor, "kernels"), j, kernel) {
            TRY(count_kernel(tensor, kernel, group_indices, out));
        }
    }
    qsort(out->tensors, out->tensor_count, sizeof(const json_t *), compare_errors);
    return OK;
}

void report_view_free(report_view_t *view) {
    free(view->tensors);
    free(view->kernel_groups);
    *view = (report_view_t){0};
}
