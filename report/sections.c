/* The text and tables that the Markdown and the HTML share. */
#include "report/sections.h"

#include <math.h>

#include "report/totals.h"

enum { MAX_ROWS_UNFOLDED = 12 };

static void write_sizes(const report_view_t *run, document_t *page) {
    const tensor_totals_t all = sum_all_tensors(json_object_get(run->report, "tensors"));
    if (!run->tensor_count) {
        document_paragraph(page, "This run had no tensors to tune.");
        return;
    }
    short_name_t output = {0};
    if (!isnan(all.output_error))
        name_append(&output, ", and the largest output error %s",
                    error_text(all.output_error).text);
    document_paragraph(
        page,
        "%zu tensor%s, from %s to %s at %s bits per weight. The largest weight error is %s%s.",
        run->tensor_count, plural(run->tensor_count), size_text(all.source_bytes).text,
        size_text(all.bytes).text, number_text(8 * all.bytes / all.weights, 2, "").text,
        error_text(all.weight_error).text, output.text);
    if (!run->kernel_count)
        document_paragraph(page, "This run made no kernels.");
    if (run->simulated_count)
        document_paragraph(
            page, "Verified on a simulator or an emulator, not on hardware: %zu of %zu kernels.",
            run->simulated_count, run->kernel_count);
}

void write_outcome(const report_view_t *run, document_t *page) {
    if (run->error)
        document_block(page, run->error);
    if (!json_object_get(run->report, "tensors"))
        return;
    const json_t *shard = json_object_get(run->report, "shard"),
                 *bundle = json_object_get(run->report, "bundle"),
                 *lock = json_object_get(run->report, "lock");
    if (json_is_object(shard))
        document_paragraph(
            page, "Shard %.0f of %.0f, which tunes its part of the kernels and writes no bundle.",
            json_number_of(shard, "index"), json_number_of(shard, "count"));
    write_sizes(run, page);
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
    const json_t *each;
    json_array_foreach(comparisons, i, each) {
        if (json_has_text(each, "outcome", outcome))
            table_row(page,
                      TEXTS(outcome, json_text_of(each, "tensor"), compared_metric_name(each),
                            target_and_arch_text(each).text,
                            number_text(json_number_of(each, "batch"), 0, "").text,
                            compared_value_text(each, "baseline").text,
                            compared_value_text(each, "now").text, json_text_of(each, "note")));
    }
}

static size_t count_with(const json_t *comparisons, const char *outcome) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(comparisons); i++)
        count += json_has_text(json_array_get(comparisons, i), "outcome", outcome);
    return count;
}

static short_name_t tolerance_of(const json_t *gate, const char *member) {
    const double share = json_number_of(gate, member);
    short_name_t text = {0};
    name_append(&text, isnan(share) ? "off" : "%g%%", 100 * share);
    return text;
}

void write_baseline(const report_view_t *run, document_t *page) {
    static const char *const columns[] = {"Outcome",   "`Tensor", "Measure", "`Target", ">M",
                                          ">Baseline", ">Now",    "Note",    NULL};
    const json_t *gate = json_object_get(run->report, "baseline"),
                 *all = json_object_get(gate, "comparisons");
    if (!json_is_object(gate))
        return;
    document_heading(page, json_is_true(json_object_get(gate, "passed")) ? "Baseline: passed"
                                                                         : "Baseline: failed");
    document_name(page, "Compared with", json_text_of(gate, "path"));
    const size_t passed = count_with(all, "passed"), unjudged = count_with(all, "unjudged");
    document_paragraph(page,
                       "%zu failed, %zu incomparable, %zu unjudged, %zu passed. Tolerances: speed "
                       "%s, error %s. A speed is the kernel's speed-up over the untuned one.",
                       count_with(all, "failed"), count_with(all, "incomparable"), unjudged, passed,
                       tolerance_of(gate, "speed_tolerance").text,
                       tolerance_of(gate, "error_tolerance").text);
    table_begin(page, columns);
    list_comparisons(all, "failed", page);
    list_comparisons(all, "incomparable", page);
    table_end(page);
    if (!passed && !unjudged)
        return;
    fold_begin(page, "Passed or unjudged (%zu)", passed + unjudged);
    table_begin(page, columns);
    list_comparisons(all, "unjudged", page);
    list_comparisons(all, "passed", page);
    table_end(page);
    fold_end(page);
}

static void list_alike(const report_view_t *run, document_t *page) {
    AUTO_FREE tensor_totals_t *lines = NULL;
    if (ALLOCATE(lines, run->tensor_count) != OK) {
        page->out->failed = true;
        return;
    }
    const size_t count =
        sum_tensors_by_shape_and_format(json_object_get(run->report, "tensors"), lines);
    table_begin(page, TEXTS(">Tensors", ">Shape", "`Source", "`Format", ">Bits", ">Size",
                            ">Weight error", ">Output error"));
    for (const tensor_totals_t *each = lines; each < lines + count; each++)
        table_row(page,
                  TEXTS(number_text(each->tensors, 0, "").text, shape_text(each->first).text,
                        json_text_of(each->first, "source"), json_text_of(each->first, "format"),
                        number_text(8 * each->bytes / each->weights, 2, "").text,
                        size_text(each->bytes).text, error_text(each->weight_error).text,
                        error_text(each->output_error).text));
    table_end(page);
}

static void list_tensors(const report_view_t *run, document_t *page) {
    table_begin(page, TEXTS("`Tensor", ">Shape", "`Format", ">Bits", ">Weight error", "Why"));
    for (size_t i = 0; i < run->tensor_count; i++) {
        const json_t *each = run->tensors[i];
        table_row(page, TEXTS(json_text_of(each, "name"), shape_text(each).text,
                              json_text_of(each, "format"),
                              number_text(json_number_of(each, "bits_per_weight"), 2, "").text,
                              error_text(json_number_of(each, "weight_error")).text,
                              json_text_of(each, "reason")));
    }
    table_end(page);
}

static void list_skipped(const json_t *skipped, document_t *page) {
    if (!json_array_size(skipped))
        return;
    fold_begin(page, "Tensors that were skipped (%zu)", json_array_size(skipped));
    table_begin(page, TEXTS("`Tensor", "Why"));
    size_t i;
    const json_t *each;
    json_array_foreach(skipped, i, each) {
        table_row(page, TEXTS(json_text_of(each, "name"), json_text_of(each, "reason")));
    }
    table_end(page);
    fold_end(page);
}

void write_formats(const report_view_t *run, document_t *page) {
    if (!run->tensor_count)
        return;
    document_heading(page, "Formats");
    if (run->tensor_count == 1) {
        list_tensors(run, page);
    } else {
        list_alike(run, page);
        fold_begin(page, "Tensors, largest error first (%zu)", run->tensor_count);
        list_tensors(run, page);
        fold_end(page);
    }
    list_skipped(json_object_get(run->report, "skipped"), page);
}

/* However many kernels it is true of, and for no more than a table's worth of things. */
static void say_once(const json_t *subject, const buffer_t *line, json_t *said, document_t *page) {
    SCOPED(buffer_free) buffer_t whole = {0};
    buffer_printf(&whole, "%s%s.", target_and_arch_text(subject).text, buffer_text(line));
    page->out->failed |= line->failed || whole.failed;
    if (json_object_get(said, buffer_text(&whole)) || json_object_size(said) >= page->max_rows)
        return;
    json_object_set_new_nocheck(said, buffer_text(&whole), json_true());
    document_paragraph(page, "%s", buffer_text(&whole));
}

static void describe_trials(const report_view_t *run, document_t *page) {
    json_auto_t *said = json_object();
    SCOPED(buffer_free) buffer_t line = {0};
    for (size_t i = 0; i < run->kernel_group_count; i++) {
        const json_t *kernel = run->kernel_groups[i].kernel;
        buffer_clear(&line);
        buffer_printf(&line, ": %s", verification_text(kernel));
        describe_device(kernel, &line);
        say_once(kernel, &line, said, page);
        buffer_clear(&line);
        buffer_printf(&line, ": %s", json_text_of(kernel, "remark"));
        if (*json_text_of(kernel, "remark"))
            say_once(kernel, &line, said, page);
    }
    size_t i;
    const json_t *gate;
    json_array_foreach(json_object_get(run->report, "gates"), i, gate) {
        if (json_has_text(gate, "outcome", "failed"))
            document_paragraph(page, "%s: %s failed its self-test on the device, and is not used.",
                               json_text_of(gate, "arch"), json_text_of(gate, "instruction"));
    }
}

static void list_passes(const report_view_t *run, document_t *page) {
    table_begin(page, TEXTS("`Target", ">M", ">One pass through every tensor", ">Per token"));
    size_t i;
    const json_t *each;
    json_array_foreach(json_object_get(json_object_get(run->report, "total"), "passes"), i, each) {
        if (!isnan(json_number_of(each, "microseconds")))
            table_row(page, TEXTS(target_and_arch_text(each).text,
                                  number_text(json_number_of(each, "batch"), 0, "").text,
                                  time_text(json_number_of(each, "microseconds")).text,
                                  time_text(json_number_of(each, "microseconds_per_token")).text));
    }
    table_end(page);
}

static const char *verified_on(const json_t *kernel) {
    if (json_has_text(kernel, "verified", "none"))
        return "no";
    return ran_on_software_driver(kernel) ? "software" : json_text_of(kernel, "verified");
}

static void list_winners(const report_view_t *run, document_t *page) {
    table_begin(page, TEXTS(">Shape", "`Format", "`Target", ">M", ">Time", ">GOP/s", ">vs untuned",
                            ">Output error", "Verified", "`Kernel"));
    for (const kernel_group_t *each = run->kernel_groups;
         each < run->kernel_groups + run->kernel_group_count; each++) {
        const json_t *kernel = each->kernel;
        const double time = json_number_of(kernel, "microseconds");
        table_row(
            page,
            TEXTS(shape_text(each->tensor).text, json_text_of(each->tensor, "format"),
                  target_and_arch_text(kernel).text,
                  number_text(json_number_of(kernel, "batch"), 0, "").text, time_text(time).text,
                  number_text(json_number_of(kernel, "gops"), 1, "").text,
                  number_text(json_number_of(kernel, "reference_microseconds") / time, 2, "x").text,
                  error_text(each->output_error).text, verified_on(kernel),
                  json_text_of(kernel, "kernel")));
    }
    table_end(page);
}

void write_kernels(const report_view_t *run, document_t *page) {
    if (!run->kernel_group_count)
        return;
    document_heading(page, "Kernels");
    describe_trials(run, page);
    if (run->tensor_count > 1)
        list_passes(run, page);
    const bool is_long = run->kernel_group_count > MAX_ROWS_UNFOLDED;
    if (is_long)
        fold_begin(page, "Kernels, for each shape and format (%zu)", run->kernel_group_count);
    list_winners(run, page);
    if (is_long)
        fold_end(page);
}
