/* Reads a report. */
#include "report/view.h"

#include <math.h>
#include <string.h>

#include "report/totals.h"

bool was_timed(const json_t *subject) {
    return json_has_text(subject, "timing", "measured");
}

bool is_on_software(const json_t *kernel) {
    return strstr(json_text_of(kernel, "device"), ", software rendering");
}

short_name_t platform_of(const json_t *subject) {
    short_name_t name = {0};
    if (*json_text_of(subject, "target"))
        name_append(&name, "%s %s", json_text_of(subject, "target"), json_text_of(subject, "arch"));
    return name;
}

const char *trial_of(const json_t *kernel) {
    if (json_has_text(kernel, "verified", "none"))
        return "compiled but not verified, and never run, since no device here can";
    if (json_has_text(kernel, "verified", "emulator"))
        return "verified under an emulator, so not timed";
    if (json_has_text(kernel, "verified", "simulator"))
        return was_timed(kernel) ? "verified on the simulator, and timed earlier on the device"
                                 : "verified on the simulator, not on a GPU. Timing is estimated, "
                                   "so no speed is given";
    if (is_on_software(kernel))
        return "verified on a software driver, whose times are no GPU's";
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

double judged_error_of(const json_t *tensor) {
    const double error = json_number_of(tensor, "budgeted_error");
    return isnan(error) ? json_number_of(tensor, "weight_error") : error;
}

const char *measure_of(const json_t *comparison) {
    if (json_has_text(comparison, "measure", "weight_error"))
        return "weight error";
    return json_has_text(comparison, "measure", "output_error")
               ? "output error"
               : json_text_of(comparison, "measure");
}

short_name_t compared_figure(const json_t *comparison, const char *member) {
    const double value = json_number_of(comparison, member);
    return json_has_text(comparison, "measure", "speed") ? figure(value, 2, "x")
                                                         : error_figure(value);
}

short_name_t verdict_of(const facts_t *run) {
    short_name_t verdict = {0};
    name_append(&verdict, run->error ? "Failed" : "Passed");
    if (!run->error && run->unverified)
        name_append(&verdict, ", with %zu of %zu kernels not verified", run->unverified,
                    run->kernels);
    return verdict;
}

/* `places` has each winner's index, under what tells it from the others. */
static status_t count_kernel(const json_t *tensor, const json_t *kernel, json_t *places,
                             facts_t *out) {
    out->kernels++;
    out->unverified += json_has_text(kernel, "verified", "none");
    out->simulated += json_has_text(kernel, "verified", "simulator") ||
                      json_has_text(kernel, "verified", "emulator");
    SCOPED(buffer_free) buffer_t key = {0};
    buffer_printf(&key, "%s %s %s %s %s %g", shape_of(tensor).text, json_text_of(tensor, "storage"),
                  platform_of(kernel).text, json_text_of(kernel, "activations"),
                  json_text_of(kernel, "kernel"), json_number_of(kernel, "batch"));
    TRY(buffer_status(&key));
    const json_t *place = json_object_get(places, key.data);
    const size_t index = place ? (size_t)json_integer_value(place) : out->winner_count;
    if (index >= out->winner_count) {
        TRY(GROW(out->winners, index));
        out->winners[out->winner_count++] = (winner_t){tensor, kernel, .output_error = NAN};
        json_object_set_new_nocheck(places, key.data, json_integer((json_int_t)index));
    }
    winner_t *shared = &out->winners[index];
    shared->tensors++;
    shared->output_error = fmax(shared->output_error, json_number_of(kernel, "output_error"));
    return OK;
}

static int compare_errors(const void *a, const void *b) {
    const json_t *left = *(const json_t *const *)a, *right = *(const json_t *const *)b;
    const double difference = fmax(judged_error_of(right), 0) - fmax(judged_error_of(left), 0);
    if (difference != 0)
        return difference > 0 ? 1 : -1;
    return strverscmp(json_text_of(left, "name"), json_text_of(right, "name"));
}

status_t facts_gather(const json_t *report, facts_t *out) {
    const json_t *tensors = json_object_get(report, "tensors"), *tensor, *kernel;
    *out = (facts_t){.report = report,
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

void facts_free(facts_t *subject) {
    free(subject->tensors);
    free(subject->winners);
    *subject = (facts_t){0};
}
