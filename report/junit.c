/* JUnit XML: a case for the run, one for each kernel, and one for each comparison with a baseline.
 * A case's time would be how long it took to check, which is not known, so it is 0. */
#include <math.h>

#include "report/escape.h"
#include "report/render.h"
#include "report/totals.h"

typedef enum { PASSED, FAILED, ERRED, SKIPPED, ENDING_COUNT } ending_t;

typedef struct {
    size_t cases, endings[ENDING_COUNT];
    buffer_t text;
} suite_t;

static void suite_free(suite_t *subject) {
    buffer_free(&subject->text);
}

/* `subject` may have a batch size, which goes after the name. */
static void add_case(suite_t *into, const char *group, const char *name, const json_t *subject,
                     ending_t how, const char *message) {
    static const char *const tags[ENDING_COUNT] = {"system-out", "failure", "error", "skipped"};
    buffer_t *out = &into->text;
    into->cases++;
    into->endings[how]++;
    buffer_printf(out, "    <testcase classname=\"opscope.");
    escape(group, AS_MARKUP, out);
    buffer_printf(out, "\" name=\"");
    escape(name, AS_MARKUP, out);
    if (!isnan(json_number_of(subject, "batch")))
        buffer_printf(out, " (M = %.0f)", json_number_of(subject, "batch"));
    buffer_printf(out, "\" time=\"0\">\n      <%s", tags[how]);
    if (how != PASSED) { /* some readers show the attribute, and some the content */
        buffer_printf(out, " message=\"");
        escape(message, AS_MARKUP_LINES, out);
        buffer_printf(out, "\"");
    }
    buffer_printf(out, ">");
    escape(message, AS_MARKUP_LINES, out);
    buffer_printf(out, "</%s>\n    </testcase>\n", tags[how]);
}

/* Readers tell cases apart by their group and name. */
static short_name_t group_of(const char *kind, const json_t *subject) {
    short_name_t group = {0};
    name_append(&group, "%s", kind);
    if (*json_text_of(subject, "target"))
        name_append(&group, ".%s-%s", json_text_of(subject, "target"),
                    json_text_of(subject, "arch"));
    return group;
}

static void add_run(const report_view_t *run, suite_t *into) {
    const ending_t failure = json_object_get(run->report, "tensors") ? FAILED : ERRED;
    add_case(into, "run", "opscope-gen", NULL, run->error ? failure : PASSED,
             run->error ? run->error : pass_or_fail_text(run).text);
}

static void add_kernel(const json_t *tensor, const json_t *kernel, suite_t *into) {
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
    into->text.failed |= message.failed;
    add_case(into, group_of("kernels", kernel).text, json_text_of(tensor, "name"), kernel,
             json_has_text(kernel, "verified", "none") ? SKIPPED : PASSED, buffer_text(&message));
}

static void add_kernels(const report_view_t *run, suite_t *into) {
    size_t i, j;
    const json_t *tensor, *kernel;
    json_array_foreach(json_object_get(run->report, "tensors"), i, tensor) {
        json_array_foreach(json_object_get(tensor, "kernels"), j, kernel) {
            add_kernel(tensor, kernel, into);
        }
    }
}

/* What could not be compared is never a pass, and a failure only if the gate says so. */
static ending_t ending_of(const json_t *comparison, const json_t *gate) {
    if (json_has_text(comparison, "outcome", "passed"))
        return PASSED;
    const bool is_excused = json_has_text(comparison, "outcome", "unjudged") ||
                            (json_has_text(comparison, "outcome", "incomparable") &&
                             json_is_true(json_object_get(gate, "passed")));
    return is_excused ? SKIPPED : FAILED;
}

static void add_comparisons(const report_view_t *run, suite_t *into) {
    const json_t *gate = json_object_get(run->report, "baseline"), *each;
    size_t i;
    json_array_foreach(json_object_get(gate, "comparisons"), i, each) {
        SCOPED(buffer_free) buffer_t message = {0};
        const char *note = json_text_of(each, "note");
        buffer_printf(&message, "%s: %s in the baseline, %s now (%s)%s%s",
                      compared_metric_name(each), compared_value_text(each, "baseline").text,
                      compared_value_text(each, "now").text, json_text_of(each, "outcome"),
                      *note ? "; " : "", note);
        into->text.failed |= message.failed;
        short_name_t kind = {0};
        name_append(&kind, "baseline.%s", json_text_of(each, "measure"));
        add_case(into, group_of(kind.text, each).text, json_text_of(each, "tensor"), each,
                 ending_of(each, gate), buffer_text(&message));
    }
}

static void open_element(const char *tag, const char *name, const suite_t *counts, buffer_t *out) {
    buffer_printf(out,
                  "<%s name=\"%s\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" "
                  "time=\"0\">\n",
                  tag, name, counts->cases, counts->endings[FAILED], counts->endings[ERRED],
                  counts->endings[SKIPPED]);
}

static void add_suite(const char *name, void (*fill)(const report_view_t *, suite_t *),
                      const report_view_t *run, suite_t *all) {
    SCOPED(suite_free) suite_t part = {0};
    fill(run, &part);
    if (!part.cases)
        return;
    all->cases += part.cases;
    for (size_t i = 0; i < ENDING_COUNT; i++)
        all->endings[i] += part.endings[i];
    all->text.failed |= part.text.failed;
    buffer_printf(&all->text, "  ");
    open_element("testsuite", name, &part, &all->text);
    buffer_append(&all->text, part.text.data, part.text.size);
    buffer_printf(&all->text, "  </testsuite>\n");
}

void render_junit(const report_view_t *run, buffer_t *out) {
    SCOPED(suite_free) suite_t all = {0};
    add_suite("run", add_run, run, &all);
    add_suite("kernels", add_kernels, run, &all);
    add_suite("baseline", add_comparisons, run, &all);
    out->failed |= all.text.failed;
    buffer_printf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    open_element("testsuites", "opscope-gen", &all, out);
    buffer_append(out, all.text.data, all.text.size);
    buffer_printf(out, "</testsuites>\n");
}
