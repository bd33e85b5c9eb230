/* JUnit XML: a case for the run, one for each kernel, and one for each comparison with a baseline.
 * A case's time would be how long it took to check, which is not known, so it is 0. */
#include <math.h>

#include "report/escape.h"
#include "report/render.h"
#include "report/totals.h"

typedef enum { PASSED, FAILED, ERROR, SKIPPED, RESULT_COUNT } case_result_t;

typedef struct {
    size_t cases, result_counts[RESULT_COUNT];
    buffer_t text;
} suite_t;

static void suite_free(suite_t *suite) {
    buffer_free(&suite->text);
}

/* `entry` may have a batch size, which goes after the name. */
static void add_case(suite_t *suite, const char *group, const char *name, const json_t *entry,
                     case_result_t result, const char *message) {
    static const char *const tags[RESULT_COUNT] = {"system-out", "failure", "error", "skipped"};
    buffer_t *out = &suite->text;
    suite->cases++;
    suite->result_counts[result]++;
    buffer_printf(out, "    <testcase classname=\"opscope.");
    escape(group, AS_MARKUP, out);
    buffer_printf(out, "\" name=\"");
    escape(name, AS_MARKUP, out);
    if (!isnan(json_number_of(entry, "batch")))
        buffer_printf(out, " (M = %.0f)", json_number_of(entry, "batch"));
    buffer_printf(out, "\" time=\"0\">\n      <%s", tags[result]);
    if (result != PASSED) { /* some readers show the attribute, and some the content */
        buffer_printf(out, " message=\"");
        escape(message, AS_MARKUP_LINES, out);
        buffer_printf(out, "\"");
    }
    buffer_printf(out, ">");
    escape(message, AS_MARKUP_LINES, out);
    buffer_printf(out, "</%s>\n    </testcase>\n", tags[result]);
}

/* Readers tell cases apart by their group and name. */
static short_name_t group_of(const char *kind, const json_t *entry) {
    short_name_t group = {0};
    name_append(&group, "%s", kind);
    if (*json_text_of(entry, "target"))
        name_append(&group, ".%s-%s", json_text_of(entry, "target"), json_text_of(entry, "arch"));
    return group;
}

static void add_run(const report_view_t *view, suite_t *suite) {
    const case_result_t failure = json_object_get(view->report, "tensors") ? FAILED : ERROR;
    add_case(suite, "run", "opscope-gen", NULL, view->error ? failure : PASSED,
             view->error ? view->error : pass_or_fail_text(view).text);
}

static void add_kernel(const json_t *tensor, const json_t *kernel, suite_t *suite) {
    SCOPED(buffer_free) buffer_t message = {0};
    buffer_printf(&message, "%s %s, kernel %s: %s", shape_text(tensor).text,
                  json_text_of(tensor, "format"), json_text_of(kernel, "kernel"),
                  verification_text(kernel));
    if (!isnan(json_number_of(kernel, "output_error")))
        buffer_printf(&message, "; output error %s",
                      error_text(json_number_of(kernel, "output_error")).text);
    if (was_timed(kernel))
        buffer_printf(&message, "; %s on %s",
                      time_text(json_number_of(kernel, "microseconds")).text,
                      json_text_of(kernel, "device"));
    suite->text.failed |= message.failed;
    add_case(suite, group_of("kernels", kernel).text, json_text_of(tensor, "name"), kernel,
             json_has_text(kernel, "verified", "none") ? SKIPPED : PASSED, buffer_text(&message));
}

static void add_kernels(const report_view_t *view, suite_t *suite) {
    size_t i, j;
    const json_t *tensor, *kernel;
    json_array_foreach(json_object_get(view->report, "tensors"), i, tensor) {
        json_array_foreach(json_object_get(tensor, "kernels"), j, kernel) {
            add_kernel(tensor, kernel, suite);
        }
    }
}

/* An incomparable result never passes. It fails only if the baseline check as a whole did. */
static case_result_t result_of(const json_t *comparison, const json_t *baseline) {
    if (json_has_text(comparison, "outcome", "passed"))
        return PASSED;
    const bool is_skipped = json_has_text(comparison, "outcome", "unjudged") ||
                            (json_has_text(comparison, "outcome", "incomparable") &&
                             json_is_true(json_object_get(baseline, "passed")));
    return is_skipped ? SKIPPED : FAILED;
}

static void add_comparisons(const report_view_t *view, suite_t *suite) {
    const json_t *baseline = json_object_get(view->report, "baseline"), *comparison;
    size_t i;
    json_array_foreach(json_object_get(baseline, "comparisons"), i, comparison) {
        SCOPED(buffer_free) buffer_t message = {0};
        const char *note = json_text_of(comparison, "note");
        buffer_printf(&message, "%s: %s in the baseline, %s now (%s)%s%s",
                      compared_metric_name(comparison),
                      compared_value_text(comparison, "baseline").text,
                      compared_value_text(comparison, "now").text,
                      json_text_of(comparison, "outcome"), *note ? "; " : "", note);
        suite->text.failed |= message.failed;
        short_name_t kind = {0};
        name_append(&kind, "baseline.%s", json_text_of(comparison, "measure"));
        add_case(suite, group_of(kind.text, comparison).text, json_text_of(comparison, "tensor"),
                 comparison, result_of(comparison, baseline), buffer_text(&message));
    }
}

static void open_element(const char *tag, const char *name, const suite_t *counts, buffer_t *out) {
    buffer_printf(out,
                  "<%s name=\"%s\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" "
                  "time=\"0\">\n",
                  tag, name, counts->cases, counts->result_counts[FAILED],
                  counts->result_counts[ERROR], counts->result_counts[SKIPPED]);
}

static void add_suite(const char *name, void (*fill)(const report_view_t *, suite_t *),
                      const report_view_t *view, suite_t *total) {
    SCOPED(suite_free) suite_t suite = {0};
    fill(view, &suite);
    if (!suite.cases)
        return;
    total->cases += suite.cases;
    for (size_t i = 0; i < RESULT_COUNT; i++)
        total->result_counts[i] += suite.result_counts[i];
    total->text.failed |= suite.text.failed;
    buffer_printf(&total->text, "  ");
    open_element("testsuite", name, &suite, &total->text);
    buffer_append(&total->text, suite.text.data, suite.text.size);
    buffer_printf(&total->text, "  </testsuite>\n");
}

void render_junit(const report_view_t *view, buffer_t *out) {
    SCOPED(suite_free) suite_t total = {0};
    add_suite("run", add_run, view, &total);
    add_suite("kernels", add_kernels, view, &total);
    add_suite("baseline", add_comparisons, view, &total);
    out->failed |= total.text.failed;
    buffer_printf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    open_element("testsuites", "opscope-gen", &total, out);
    buffer_append(out, total.text.data, total.text.size);
    buffer_printf(out, "</testsuites>\n");
}
