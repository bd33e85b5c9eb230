/* Reads a report. */
#include "report/view.h"

#include <math.h>
#include <string.h>

#include "report/totals.h"

bool was_timed(const json_t *subject) {
    return json_has_text(subject, "timing", "measured");
}

bool ran_on_software_driver(const json_t *kernel) {
    return strstr(json_text_of(kernel, "device"), ", software rendering");
}

short_name_t target_and_arch_text(const json_t *subject) {
    short_name_t name = {0};
    if (*json_text_of(subject, "target"))
        name_append(&name, "%s %s", json_text_of(subject, "target"), json_text_of(subject, "arch"));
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

short_name_t pass_or_fail_text(const report_view_t *run) {
    short_name_t verdict = {0};
    name_append(&verdict, run->error ? "Failed" : "Passed");
    if (!run->error && run->unverified_count)
        name_append(&verdict, ", with %zu of %zu kernels not verified", run->unverified_count,
                    run->kernel_count);
    return verdict;
}

/* `places` has each winner's index, under what tells it from the others. */
static status_t count_kernel(const json_t *tensor, const json_t *kernel, json_t *places,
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
    const json_t *place = json_object_get(places, key.data);
    const size_t index = place ? (size_t)json_integer_value(place) : out->kernel_group_count;
    if (index >= out->kernel_group_count) {
        TRY(GROW(out->kernel_groups, index));
        out->kernel_groups[out->kernel_group_count++] =
            (kernel_group_t){tensor, kernel, .output_error = NAN};
        json_object_set_new_nocheck(places, key.data, json_integer((json_int_t)index));
    }
    kernel_group_t *shared = &out->kernel_groups[index];
    shared->tensor_count++;
    shared->output_error = fmax(shared->output_error, json_number_of(kernel, "output_error"));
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
    json_auto_t *places = json_object();
    size_t i, j;
    json_array_foreach(tensors, i, tensor) {
        out->tensors[i] = tensor;
        json_array_foreach(json_object_get(tensor, "kernels"), j, kernel) {
            TRY(count_kernel(tensor, kernel, places, out));
        }
    }
    qsort(out->tensors, out->tensor_count, sizeof(const json_t *), compare_errors);
    return OK;
}

void report_view_free(report_view_t *subject) {
    free(subject->tensors);
    free(subject->kernel_groups);
    *subject = (report_view_t){0};
}
