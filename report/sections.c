/* The text and tables that the Markdown and the HTML share. */
#include "report/sections.h"

#include <math.h>

#include "report/totals.h"

enum { MAX_ROWS_UNFOLDED = 12 };

static void write_sizes(const report_view_t *view, document_t *page) {
    const tensor_totals_t total = sum_all_tensors(json_object_get(view->report, "tensors"));
    if (!view->tensor_count) {
        document_paragraph(page, "This run had no tensors to tune.");
        return;
    }
    short_name_t output = {0};
    if (!isnan(total.output_error))
        name_append(&output, ", and the largest output error %s",
                    error_text(total.output_error).text);
    if (!report_has_weights(view->report))
        document_paragraph(page, "Kernels for %zu shape%s, with no weights.", view->tensor_count,
                           plural(view->tensor_count));
    else
        document_paragraph(
            page,
            "%zu tensor%s, from %s to %s at %s bits per weight. The largest weight error is %s%s.",
            view->tensor_count, plural(view->tensor_count), size_text(total.source_bytes).text,
            size_text(total.bytes).text, number_text(8 * total.bytes / total.weights, 2, "").text,
            error_text(total.weight_error).text, output.text);
    if (!view->kernel_count)
        document_paragraph(page, "This run made no kernels.");
    if (view->simulated_count)
        document_paragraph(
            page, "Verified on a simulator or an emulator, not on hardware: %zu of %zu kernels.",
            view->simulated_count, view->kernel_count);
}

void write_outcome(const report_view_t *view, document_t *page) {
    if (view->error)
        document_block(page, view->error);
    if (!json_object_get(view->report, "tensors"))
        return;
    const json_t *shard = json_object_get(view->report, "shard"),
                 *bundle = json_object_get(view->report, "bundle"),
                 *lock = json_object_get(view->report, "lock");
    if (json_is_object(shard))
        document_paragraph(
            page, "Shard %.0f of %.0f, which tunes its part of the kernels and writes no bundle.",
            json_number_of(shard, "index"), json_number_of(shard, "count"));
    write_sizes(view, page);
    if (json_is_object(bundle))
        document_name(page,
                      json_is_true(json_object_get(bundle, "was_up_to_date")) ? "Up to date:"
                                                                              : "Written to",
                      json_text_of(bundle, "path"));
    if (json_is_object(lock))
        document_name(page,
                      json_is_true(json_object_get(lock, "changed")) ? "Lock file, changed:"
                                                                     : "Lock file, unchanged:",
                      json_text_of(lock, "path"));
}

/* Adds the rows of the comparisons with this outcome to the open table. */
static void list_comparisons(const json_t *comparisons, const char *outcome, document_t *page) {
    size_t i;
    const json_t *comparison;
    json_array_foreach(comparisons, i, comparison) {
        if (json_has_text(comparison, "outcome", outcome))
            table_row(page,
                      TEXTS(outcome, json_text_of(comparison, "tensor"),
                            compared_metric_name(comparison), target_and_arch_text(comparison).text,
                            number_text(json_number_of(comparison, "batch"), 0, "").text,
                            compared_value_text(comparison, "baseline").text,
                            compared_value_text(comparison, "now").text,
                            json_text_of(comparison, "note")));
    }
}

static size_t count_with(const json_t *comparisons, const char *outcome) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(comparisons); i++)
        count += json_has_text(json_array_get(comparisons, i), "outcome", outcome);
    return count;
}

static short_name_t tolerance_text(const json_t *baseline, const char *member) {
    const double fraction = json_number_of(baseline, member);
    short_name_t text = {0};
    name_append(&text, isnan(fraction) ? "off" : "%g%%", 100 * fraction);
    return text;
}

void write_baseline(const report_view_t *view, document_t *page) {
    static const char *const columns[] = {"Outcome",   "`Tensor", "Measure", "`Target", ">M",
                                          ">Baseline", ">Now",    "Note",    NULL};
    const json_t *baseline = json_object_get(view->report, "baseline"),
                 *comparisons = json_object_get(baseline, "comparisons");
    if (!json_is_object(baseline))
        return;
    document_heading(page, json_is_true(json_object_get(baseline, "passed")) ? "Baseline: passed"
                                                                             : "Baseline: failed");
    document_name(page, "Compared with", json_text_of(baseline, "path"));
    const size_t passed = count_with(comparisons, "passed"),
                 unjudged = count_with(comparisons, "unjudged");
    document_paragraph(page,
                       "%zu failed, %zu incomparable, %zu unjudged, %zu passed. Tolerances: speed "
                       "%s, error %s. A speed is the kernel's speed-up over the untuned one.",
                       count_with(comparisons, "failed"), count_with(comparisons, "incomparable"),
                       unjudged, passed, tolerance_text(baseline, "speed_tolerance").text,
                       tolerance_text(baseline, "error_tolerance").text);
    table_begin(page, columns);
    list_comparisons(comparisons, "failed", page);
    list_comparisons(comparisons, "incomparable", page);
    table_end(page);
    if (!passed && !unjudged)
        return;
    fold_begin(page, "Passed or unjudged (%zu)", passed + unjudged);
    table_begin(page, columns);
    list_comparisons(comparisons, "unjudged", page);
    list_comparisons(comparisons, "passed", page);
    table_end(page);
    fold_end(page);
}

static void list_totals(const report_view_t *view, document_t *page) {
    AUTO_FREE tensor_totals_t *lines = NULL;
    if (ALLOCATE(lines, view->tensor_count) != OK) {
        page->out->failed = true;
        return;
    }
    const size_t count =
        sum_tensors_by_shape_and_format(json_object_get(view->report, "tensors"), lines);
    table_begin(page, TEXTS(">Tensors", ">Shape", "`Source", "`Format", ">Bits", ">Size",
                            ">Weight error", ">Output error"));
    for (const tensor_totals_t *line = lines; line < lines + count; line++)
        table_row(page,
                  TEXTS(number_text(line->tensors, 0, "").text, shape_text(line->first).text,
                        json_text_of(line->first, "source"), json_text_of(line->first, "format"),
                        number_text(8 * line->bytes / line->weights, 2, "").text,
                        size_text(line->bytes).text, error_text(line->weight_error).text,
                        error_text(line->output_error).text));
    table_end(page);
}

static void list_tensors(const report_view_t *view, document_t *page) {
    table_begin(page, TEXTS("`Tensor", ">Shape", "`Format", ">Bits", ">Weight error", "Why"));
    for (size_t i = 0; i < view->tensor_count; i++) {
        const json_t *tensor = view->tensors[i];
        table_row(page, TEXTS(json_text_of(tensor, "name"), shape_text(tensor).text,
                              json_text_of(tensor, "format"),
                              number_text(json_number_of(tensor, "bits_per_weight"), 2, "").text,
                              error_text(json_number_of(tensor, "weight_error")).text,
                              json_text_of(tensor, "reason")));
    }
    table_end(page);
}

static void list_shapes(const report_view_t *view, document_t *page) {
    table_begin(page, TEXTS(">Shape", "`Storage", ">Bits"));
    for (size_t i = 0; i < view->tensor_count; i++) {
        const json_t *tensor = view->tensors[i];
        table_row(page, TEXTS(shape_text(tensor).text, json_text_of(tensor, "storage"),
                              number_text(json_number_of(tensor, "bits_per_weight"), 2, "").text));
    }
    table_end(page);
}

static void list_skipped(const json_t *skipped, document_t *page) {
    if (!json_array_size(skipped))
        return;
    fold_begin(page, "Tensors that were skipped (%zu)", json_array_size(skipped));
    table_begin(page, TEXTS("`Tensor", "Why"));
    size_t i;
    const json_t *tensor;
    json_array_foreach(skipped, i, tensor) {
        table_row(page, TEXTS(json_text_of(tensor, "name"), json_text_of(tensor, "reason")));
    }
    table_end(page);
    fold_end(page);
}

void write_formats(const report_view_t *view, document_t *page) {
    if (!view->tensor_count)
        return;
    document_heading(page, "Formats");
    if (!report_has_weights(view->report)) {
        list_shapes(view, page);
    } else if (view->tensor_count == 1) {
        list_tensors(view, page);
    } else {
        list_totals(view, page);
        fold_begin(page, "Tensors, largest error first (%zu)", view->tensor_count);
        list_tensors(view, page);
        fold_end(page);
    }
    list_skipped(json_object_get(view->report, "skipped"), page);
}

/* Writes a sentence once, however many kernels it is true of; and at most `max_rows` sentences. */
static void write_once(const json_t *kernel, const buffer_t *line, json_t *written,
                       document_t *page) {
    SCOPED(buffer_free) buffer_t sentence = {0};
    buffer_printf(&sentence, "%s%s.", target_and_arch_text(kernel).text, buffer_text(line));
    page->out->failed |= line->failed || sentence.failed;
    if (json_object_get(written, buffer_text(&sentence)) ||
        json_object_size(written) >= page->max_rows)
        return;
    json_object_set_new_nocheck(written, buffer_text(&sentence), json_true());
    document_paragraph(page, "%s", buffer_text(&sentence));
}

static void describe_verification(const report_view_t *view, document_t *page) {
    json_auto_t *written = json_object();
    SCOPED(buffer_free) buffer_t line = {0};
    for (size_t i = 0; i < view->kernel_group_count; i++) {
        const json_t *kernel = view->kernel_groups[i].kernel;
        buffer_clear(&line);
        buffer_printf(&line, ": %s", verification_text(kernel));
        describe_device(kernel, &line);
        write_once(kernel, &line, written, page);
        buffer_clear(&line);
        buffer_printf(&line, ": %s", json_text_of(kernel, "remark"));
        if (*json_text_of(kernel, "remark"))
            write_once(kernel, &line, written, page);
    }
    size_t i;
    const json_t *selftest;
    json_array_foreach(json_object_get(view->report, "gates"), i, selftest) {
        if (json_has_text(selftest, "outcome", "failed"))
            document_paragraph(page, "%s: %s failed its self-test on the device, and is not used.",
                               json_text_of(selftest, "arch"),
                               json_text_of(selftest, "instruction"));
    }
}

static void list_passes(const report_view_t *view, document_t *page) {
    table_begin(page, TEXTS("`Target", ">M", ">One pass through every tensor", ">Per token"));
    size_t i;
    const json_t *pass;
    json_array_foreach(json_object_get(json_object_get(view->report, "total"), "passes"), i, pass) {
        if (!isnan(json_number_of(pass, "microseconds")))
            table_row(page, TEXTS(target_and_arch_text(pass).text,
                                  number_text(json_number_of(pass, "batch"), 0, "").text,
                                  time_text(json_number_of(pass, "microseconds")).text,
                                  time_text(json_number_of(pass, "microseconds_per_token")).text));
    }
    table_end(page);
}

static const char *verified_on(const json_t *kernel) {
    if (json_has_text(kernel, "verified", "none"))
        return "no";
    return ran_on_software_driver(kernel) ? "software" : json_text_of(kernel, "verified");
}

static void list_kernels(const report_view_t *view, document_t *page) {
    table_begin(page, TEXTS(">Shape", "`Format", "`Target", ">M", ">Time", ">GOP/s", ">vs untuned",
                            ">Output error", "Verified", "`Kernel"));
    for (const kernel_group_t *group = view->kernel_groups;
         group < view->kernel_groups + view->kernel_group_count; group++) {
        const json_t *kernel = group->kernel;
        const double time = json_number_of(kernel, "microseconds");
        table_row(
            page,
            TEXTS(shape_text(group->tensor).text, json_text_of(group->tensor, "format"),
                  target_and_arch_text(kernel).text,
                  number_text(json_number_of(kernel, "batch"), 0, "").text, time_text(time).text,
                  number_text(json_number_of(kernel, "gops"), 1, "").text,
                  number_text(json_number_of(kernel, "reference_microseconds") / time, 2, "x").text,
                  error_text(group->output_error).text, verified_on(kernel),
                  json_text_of(kernel, "kernel")));
    }
    table_end(page);
}

void write_kernels(const report_view_t *view, document_t *page) {
    if (!view->kernel_group_count)
        return;
    document_heading(page, "Kernels");
    describe_verification(view, page);
    if (view->tensor_count > 1)
        list_passes(view, page);
    const bool is_long = view->kernel_group_count > MAX_ROWS_UNFOLDED;
    if (is_long)
        fold_begin(page, "Kernels, for each shape and format (%zu)", view->kernel_group_count);
    list_kernels(view, page);
    if (is_long)
        fold_end(page);
}
