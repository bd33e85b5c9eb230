/* Decides what can be compared, and what is worse. */
#include "pipeline/baseline/compare.h"

#include "pipeline/baseline/entries.h"

/* An exact format's output error is only the rounding of sums in f32, and so changes with the order
 * in which the winning kernel adds. */
static const double summing_allowance = 1e-5;
/* A report has nine digits. */
static const double printing_allowance = 1e-8;

static short_name_t member_text(const json_t *entry, const char *member) {
    const json_t *value = json_object_get(entry, member);
    short_name_t text = {0};
    if (json_is_number(value))
        name_append(&text, "%.0f", json_number_value(value));
    else
        name_append(&text, "%s", json_is_string(value) ? json_string_value(value) : "none");
    return text;
}

/* These add to the note if they are true. */
static bool differs(const json_t *before, const json_t *now, const char *member,
                    short_name_t *note) {
    const short_name_t was = member_text(before, member), is = member_text(now, member);
    if (strcmp(was.text, is.text) == 0)
        return false;
    name_append(note, "%s went from %s to %s", member, was.text, is.text);
    return true;
}

static bool one_lacks(bool before_has, bool now_has, const char *missing, short_name_t *note) {
    if (before_has && now_has)
        return false;
    name_append(note, "%s has no %s", now_has ? "the baseline" : "this run", missing);
    return true;
}

static bool tensors_differ(report_entries_t before, report_entries_t now, short_name_t *note) {
    return one_lacks(before.tensor, now.tensor, "such tensor", note) ||
           differs(before.tensor, now.tensor, "rows", note) ||
           differs(before.tensor, now.tensor, "cols", note);
}

/* The formats and activations need not match: a change in them is what this is meant to catch. */
static comparison_t compare_errors(comparison_t out, double tolerance, double allowance) {
    if (one_lacks(out.before >= 0, out.now >= 0, "such error", &out.note))
        return out;
    out.outcome = out.now > out.before * (1 + tolerance) + allowance ? FAILED : PASSED;
    out.worsening = out.now / out.before;
    if (out.outcome == FAILED)
        name_append(&out.note, "it grew from %.3g to %.3g", out.before, out.now);
    return out;
}

static comparison_t unjudged(comparison_t out, const char *why) {
    out.outcome = UNJUDGED;
    name_append(&out.note, "%s", why);
    return out;
}

static comparison_t begin(const char *measure, double before, double now) {
    return (comparison_t){measure, before, now, .outcome = INCOMPARABLE};
}

static comparison_t begin_with_member(const char *measure, const json_t *before,
                                      const json_t *now) {
    return begin(measure, json_number_of(before, measure), json_number_of(now, measure));
}

comparison_t compare_weight_errors(report_entries_t before, report_entries_t now,
                                   double tolerance) {
    comparison_t out = begin_with_member("weight_error", before.tensor, now.tensor);
    if (isinf(tolerance))
        return unjudged(out, "--error-tolerance is off");
    return tensors_differ(before, now, &out.note)
               ? out
               : compare_errors(out, tolerance, printing_allowance);
}

/* Every kernel of a target meets the same X, so any of them can stand in for another. */
comparison_t compare_output_errors(report_entries_t before, report_entries_t now,
                                   double tolerance) {
    if (!before.kernel)
        before.kernel = find_kernel(before.tensor, json_text_of(now.kernel, "target"), NULL, 0);
    if (!now.kernel)
        now.kernel = find_kernel(now.tensor, json_text_of(before.kernel, "target"), NULL, 0);
    comparison_t out = begin_with_member("output_error", before.kernel, now.kernel);
    if (isinf(tolerance))
        return unjudged(out, "--error-tolerance is off");
    if (tensors_differ(before, now, &out.note) ||
        differs(before.tensor, now.tensor, "calibration", &out.note) ||
        one_lacks(before.kernel, now.kernel, "kernel for this target", &out.note))
        return out;
    if (isnan(out.before) && strcmp(json_text_of(now.kernel, "verified"), "none") == 0)
        return unjudged(out, "neither run could call the kernel");
    return compare_errors(out, tolerance, summing_allowance);
}

static bool is_measured(report_entries_t entries) {
    return strcmp(json_text_of(entries.kernel, "timing"), "measured") == 0;
}

/* Each of these changes the reference kernel too. */
static bool problems_differ(report_entries_t before, report_entries_t now, short_name_t *note) {
    return differs(before.tensor, now.tensor, "storage", note) ||
           differs(before.kernel, now.kernel, "activations", note) ||
           differs(before.kernel, now.kernel, "io_type", note) ||
           differs(before.kernel, now.kernel, "threads", note);
}

/* CI runners have several CPU models, so those are compared, with a note. GPUs of one architecture
 * differ several-fold in multiprocessors and bandwidth, so they are not. */
static bool gpus_differ(report_entries_t before, report_entries_t now, short_name_t *note) {
    return differs(before.kernel, now.kernel, "device", note) &&
           strcmp(json_text_of(now.kernel, "target"), "cpu") != 0;
}

comparison_t compare_speeds(report_entries_t before, report_entries_t now, double tolerance) {
    comparison_t out = begin("speed", kernel_speed(before.kernel), kernel_speed(now.kernel));
    if (isinf(tolerance))
        return unjudged(out, "--speed-tolerance is off");
    if (tensors_differ(before, now, &out.note) ||
        one_lacks(before.kernel, now.kernel, "such kernel", &out.note) ||
        one_lacks(is_measured(before), is_measured(now), "measured time for it", &out.note) ||
        one_lacks(isfinite(out.before), isfinite(out.now), "reference time", &out.note) ||
        problems_differ(before, now, &out.note) || gpus_differ(before, now, &out.note))
        return out;
    out.outcome = out.now < out.before * (1 - tolerance) ? FAILED : PASSED;
    out.worsening = out.before / out.now;
    if (out.outcome == FAILED) {
        const short_name_t remark = out.note;
        out.note = (short_name_t){0};
        name_append(&out.note, "it fell by %.0f%%, from %.3g to %.3g times the reference's%s%s",
                    100 * (1 - out.now / out.before), out.before, out.now,
                    remark.text[0] ? "; " : "", remark.text);
    }
    return out;
}
