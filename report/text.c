/* Renders the JSON report as text, so that the two cannot disagree. */
#include "report/text.h"

#include <math.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "report/numbers.h"
#include "report/totals.h"
#include "report/view.h"
#include "runtime/weights_file.h"

static void write_error_parts(const json_t *tensor, buffer_t *out) {
    static const char *const axes[] = {"row", "column", "token", "output"};
    const json_t *parts = json_object_get(tensor, "error_parts");
    buffer_printf(out, "  error that --max-error bounds: %s",
                  error_text(json_number_of(tensor, "budgeted_error")).text);
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        short_name_t typical = {0}, worst = {0};
        name_append(&typical, "typical_%s", axes[i]);
        name_append(&worst, "worst_%s", axes[i]);
        if (json_object_get(parts, typical.text))
            buffer_printf(out, "; typical %s %s, worst %s", axes[i],
                          error_text(json_number_of(parts, typical.text)).text,
                          error_text(json_number_of(parts, worst.text)).text);
    }
    buffer_printf(out, "\n");
}

void write_format_choice_text(const json_t *tensor, buffer_t *out) {
    buffer_printf(out, "  format: %s, %.2f bits per weight, weight error %s%s\n",
                  json_text_of(tensor, "format"), json_number_of(tensor, "bits_per_weight"),
                  error_text(json_number_of(tensor, "weight_error")).text,
                  json_is_true(json_object_get(tensor, "exact")) ? " (exact)" : "");
    if (json_number_of(tensor, "budgeted_error") > 0)
        write_error_parts(tensor, out);
    if (*json_text_of(tensor, "reason"))
        buffer_printf(out, "  why: %s\n", json_text_of(tensor, "reason"));
    if (*json_text_of(tensor, "advice"))
        buffer_printf(out, "  a larger --max-error would allow %s\n",
                      json_text_of(tensor, "advice"));
}

void write_format_candidates_text(const json_t *tensor, buffer_t *out) {
    static const char row[] = "  %-28s %6s %10s  %s%s\n";
    buffer_printf(out, "\n");
    buffer_printf(out, row, "candidate", "bits", "error", "outcome", "");
    size_t i;
    const json_t *candidate;
    json_array_foreach(json_object_get(tensor, "nominees"), i, candidate) {
        buffer_printf(out, row, json_text_of(candidate, "format"),
                      number_text(json_number_of(candidate, "bits_per_weight"), 2, "").text,
                      error_text(json_number_of(candidate, "error")).text,
                      json_text_of(candidate, "outcome"),
                      json_is_true(json_object_get(candidate, "estimated"))
                          ? " (estimated on a sample of rows)"
                          : "");
    }
}

static void write_kernel_table(const json_t *kernels, buffer_t *out) {
    static const char row[] = "  %5s %10s %8s %7s %11s %13s  %s%s%s%s\n";
    buffer_printf(out, "\n");
    buffer_printf(out, row, "M", "time", "GOP/s", "GB/s", "vs untuned", "output error", "kernel",
                  "", "", "");
    size_t i;
    const json_t *kernel;
    json_array_foreach(kernels, i, kernel) {
        const double time = json_number_of(kernel, "microseconds");
        short_name_t search = {0};
        if (json_number_of(kernel, "tried") > 0)
            name_append(&search, ", best of %.0f", json_number_of(kernel, "tried"));
        if (json_number_of(kernel, "rejected") > 0)
            name_append(&search, " (%.0f rejected)", json_number_of(kernel, "rejected"));
        buffer_printf(
            out, row, number_text(json_number_of(kernel, "batch"), 0, "").text,
            time_text(time).text, number_text(json_number_of(kernel, "gops"), 1, "").text,
            number_text(json_number_of(kernel, "gbps"), 1, "").text,
            number_text(json_number_of(kernel, "reference_microseconds") / time, 2, "x").text,
            error_text(json_number_of(kernel, "output_error")).text, json_text_of(kernel, "arch"),
            " ", json_text_of(kernel, "kernel"), search.text);
    }
}

void write_linking_text(const json_t *bundle, buffer_t *out) {
    const char *folder = json_text_of(bundle, "path"), *name = json_text_of(bundle, "name");
    SCOPED(buffer_free) buffer_t word = {0};
    buffer_shell_word(&word, folder);
    buffer_printf(out,
                  json_is_true(json_object_get(bundle, "was_up_to_date")) ? "%s is up to date."
                                                                          : "Wrote %s.",
                  folder);
    if (!*json_text_of(bundle, "symbol")) {
        buffer_printf(out, " It has only weights: open its " WEIGHTS_FILE_NAME
                           " with a library that has kernels for these formats and shapes.\n");
        return;
    }
    buffer_printf(out, " To link it, include opscope-%s.h, pass &%s to opscope_open, and:\n", name,
                  json_text_of(bundle, "symbol"));
    const char *family = json_text_of(bundle, "cross_family"), *quoted = buffer_text(&word);
    buffer_printf(out, *family ? "  %s-linux-gnu-gcc main.c " : "  cc main.c ", family);
    if (strcmp(quoted, folder) == 0) {
        buffer_printf(out,
                      "$(PKG_CONFIG_PATH=%s/lib/pkgconfig pkg-config --cflags --libs opscope-%s)\n",
                      folder, name);
        return;
    }
    /* The shell would split pkg-config's output at the path's spaces. */
    buffer_printf(out, "-I %1$s/include -L %1$s/lib -l:libopscope-%2$s.a ", quoted, name);
    buffer_printf(out, *family ? "%s/src/libopscope.c\n" : "-l:libopscope.a\n", quoted);
}

static bool have_same_text(const json_t *a, const json_t *b, const char *member) {
    return json_has_text(a, member, json_text_of(b, member));
}

/* How a kernel was verified and timed, or in a benchmark only how it was timed. */
static void describe_verification(const json_t *kernel, bool is_benchmark, buffer_t *out) {
    const char *timing =
        was_timed(kernel) ? "timed" : "not timed, since the simulator's speed is not a GPU's";
    buffer_printf(out, "%s: %s", json_text_of(kernel, "arch"),
                  is_benchmark ? timing : verification_text(kernel));
    if (!is_benchmark || was_timed(kernel))
        describe_device(kernel, out);
    buffer_printf(out, ".\n");
}

/* Appends a line unless it is there already. */
static void append_once(const buffer_t *line, buffer_t *out) {
    if (!strstr(buffer_text(out), buffer_text(line)))
        buffer_printf(out, "%s", buffer_text(line));
}

static void write_verification(const json_t *report, buffer_t *out) {
    SCOPED(buffer_free) buffer_t verification = {0};
    SCOPED(buffer_free) buffer_t drivers = {0};
    size_t i, j;
    const json_t *tensor, *kernel;
    json_array_foreach(json_object_get(report, "tensors"), i, tensor) {
        json_array_foreach(json_object_get(tensor, "kernels"), j, kernel) {
            SCOPED(buffer_free) buffer_t line = {0};
            describe_verification(kernel, !json_object_get(report, "compiled"), &line);
            append_once(&line, &verification);
            buffer_clear(&line);
            if (*json_text_of(kernel, "driver"))
                buffer_printf(&line, "The GPU kernels need a driver for %s or later.\n",
                              json_text_of(kernel, "driver"));
            if (json_has_text(kernel, "target", "cuda")) /* whose default follows the model */
                buffer_printf(&line, "On CUDA, X and Y are %s.\n", json_text_of(kernel, "io_type"));
            append_once(&line, &drivers);
        }
    }
    buffer_printf(out, "%s%s", buffer_text(&verification), buffer_text(&drivers));
}

static void write_activations(const json_t *tensor, buffer_t *out) {
    const json_t *kernels = json_object_get(tensor, "kernels");
    const json_t *first = json_array_get(kernels, 0);
    const json_t *last = json_array_get(kernels, json_array_size(kernels) - 1);
    buffer_printf(out, "  activations: %s", json_text_of(first ? first : tensor, "activations"));
    if (!have_same_text(first, last, "activations"))
        buffer_printf(out, " on %s, %s on %s", json_text_of(first, "target"),
                      json_text_of(last, "activations"), json_text_of(last, "target"));
    buffer_printf(out, "\n");
}

static void write_measured_passes(const json_t *report, buffer_t *out) {
    static const char row[] = "  %5s %10s %10s %7s %8s%s%s\n";
    const json_t *passes = json_object_get(report, "sweeps"), *pass;
    if (isnan(json_number_of(json_array_get(passes, 0), "milliseconds")))
        return;
    const bool waits = !isnan(json_number_of(json_array_get(passes, 0), "waiting_milliseconds"));
    buffer_printf(
        out, "One pass through every tensor, with the weights not in the processor's cache:\n");
    buffer_printf(out, row, "M", "time", "per token", "GB/s", "GOP/s", waits ? "  " : "",
                  waits ? "waiting after each call" : "");
    size_t i;
    json_array_foreach(passes, i, pass) {
        const double batch = json_number_of(pass, "batch"),
                     time = 1e3 * json_number_of(pass, "milliseconds");
        buffer_printf(
            out, row, number_text(batch, 0, "").text, time_text(time).text,
            time_text(time / batch).text, number_text(json_number_of(pass, "gbps"), 1, "").text,
            number_text(json_number_of(pass, "gops"), 1, "").text, waits ? "  " : "",
            waits ? time_text(1e3 * json_number_of(pass, "waiting_milliseconds")).text : "");
    }
    buffer_printf(out, "\n");
}

static void write_skipped(const json_t *report, buffer_t *out) {
    enum { NAMES_SHOWN = 3 };
    json_auto_t *by_reason = json_object();
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(report, "skipped"), i, entry) {
        const char *reason = json_text_of(entry, "reason");
        if (!json_object_get(by_reason, reason))
            json_object_set_new(by_reason, reason, json_array());
        json_array_append(json_object_get(by_reason, reason), json_object_get(entry, "name"));
    }
    const char *reason;
    json_object_foreach(by_reason, reason, entry) {
        buffer_printf(out, "Skipped");
        for (i = 0; i < min_size(json_array_size(entry), NAMES_SHOWN); i++) {
            buffer_printf(out, "%s ", i ? "," : "");
            buffer_one_line(out, json_string_value(json_array_get(entry, i)));
        }
        if (json_array_size(entry) > NAMES_SHOWN)
            buffer_printf(out, " and %zu more", json_array_size(entry) - NAMES_SHOWN);
        buffer_printf(out, "%s: %s.\n", json_array_size(entry) > 1 ? ", each for this reason" : "",
                      reason);
    }
    if (json_object_size(by_reason))
        buffer_printf(out, "\n");
}

static void write_tensor(const json_t *tensor, bool explain, buffer_t *out) {
    const json_t *kernels = json_object_get(tensor, "kernels");
    buffer_one_line(out, json_text_of(tensor, "name"));
    buffer_printf(out, ": %.0f x %.0f\n", json_number_of(tensor, "rows"),
                  json_number_of(tensor, "cols"));
    write_format_choice_text(tensor, out);
    write_activations(tensor, out);
    if (explain)
        write_format_candidates_text(tensor, out);
    if (json_array_size(kernels))
        write_kernel_table(kernels, out);
    buffer_printf(out, "\n");
}

/* With no weights, there is no error and no choice to explain. */
static void write_shape(const json_t *tensor, buffer_t *out) {
    buffer_printf(out, "%s\n  storage: %s, %.2f bits per weight\n", shape_text(tensor).text,
                  json_text_of(tensor, "storage"), json_number_of(tensor, "bits_per_weight"));
    write_activations(tensor, out);
    write_kernel_table(json_object_get(tensor, "kernels"), out);
    buffer_printf(out, "\n");
}

static const char totals_row[] = "%7s  %-15s %-12s %-18s %5s %9s %9s %9s %10s\n";

static void write_totals_row(const tensor_totals_t *sum, const char *shape, const char *source,
                             const char *format, buffer_t *out) {
    buffer_printf(out, totals_row, number_text(sum->tensors, 0, "").text, shape, source, format,
                  number_text(8 * sum->bytes / sum->weights, 2, "").text,
                  size_text(sum->bytes).text, error_text(sum->weight_error).text,
                  error_text(sum->output_error).text, time_text(sum->microseconds).text);
}

static void write_summed_passes(const json_t *passes, buffer_t *out) {
    bool is_first = true;
    size_t i;
    const json_t *pass;
    json_array_foreach(passes, i, pass) {
        if (isnan(json_number_of(pass, "microseconds")))
            continue;
        if (is_first)
            buffer_printf(out, "\nOne pass through every tensor, as the sum of their times:\n");
        is_first = false;
        buffer_printf(out, "  %s, M = %-4.0f %10s, or %9s per token\n", json_text_of(pass, "arch"),
                      json_number_of(pass, "batch"),
                      time_text(json_number_of(pass, "microseconds")).text,
                      time_text(json_number_of(pass, "microseconds_per_token")).text);
    }
}

/* A line for each shape and format, the totals, and the time of a pass through every tensor. */
static void write_totals(const json_t *report, buffer_t *out) {
    const json_t *tensors = json_object_get(report, "tensors");
    AUTO_FREE tensor_totals_t *lines = NULL;
    if (ALLOCATE(lines, json_array_size(tensors)) != OK) {
        out->failed = true;
        return;
    }
    const tensor_totals_t total = sum_all_tensors(tensors);
    short_name_t batch = {0};
    if (first_timed_kernel(total.first))
        name_append(&batch, "M = %.0f", json_number_of(first_timed_kernel(total.first), "batch"));
    buffer_printf(out, totals_row, "tensors", "shape", "source", "format", "bits", "size",
                  "W error", "Y error", batch.text);
    const size_t count = sum_tensors_by_shape_and_format(tensors, lines);
    for (const tensor_totals_t *line = lines; line < lines + count; line++)
        write_totals_row(line, shape_text(line->first).text, json_text_of(line->first, "source"),
                         json_text_of(line->first, "format"), out);
    write_totals_row(&total, "total", size_text(total.source_bytes).text, "", out);
    if (!json_object_get(report, "sweeps"))
        write_summed_passes(json_object_get(json_object_get(report, "total"), "passes"), out);
    buffer_printf(out, "\n");
}

static void write_baseline_counts(const json_t *baseline, buffer_t *out) {
    static const char *const outcomes[] = {"passed", "failed", "incomparable", "unjudged"};
    const json_t *comparisons = json_object_get(baseline, "comparisons");
    buffer_printf(out, "Against %s", json_text_of(baseline, "path"));
    const char *separator = ":";
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        size_t count = 0;
        for (size_t j = 0; j < json_array_size(comparisons); j++)
            count += json_has_text(json_array_get(comparisons, j), "outcome", outcomes[i]);
        if (count || i == 0)
            buffer_printf(out, "%s %zu %s", separator, count, outcomes[i]);
        separator = ",";
    }
    buffer_printf(out, ".\n");
}

static void write_outputs(const json_t *report, buffer_t *out) {
    const json_t *baseline = json_object_get(report, "baseline"),
                 *lock = json_object_get(report, "lock");
    const json_t *shard = json_object_get(report, "shard"),
                 *bundle = json_object_get(report, "bundle");
    if (baseline)
        write_baseline_counts(baseline, out);
    if (lock)
        buffer_printf(out,
                      json_is_true(json_object_get(lock, "changed")) ? "Wrote %s.\n"
                                                                     : "%s is unchanged.\n",
                      json_text_of(lock, "path"));
    if (shard)
        buffer_printf(out,
                      json_array_size(json_object_get(report, "tensors"))
                          ? "Shard %.0f of %.0f is in the cache. Merge the shards' caches, and run "
                            "without --shard.\n"
                          : "Shard %.0f of %.0f has nothing to tune.\n",
                      json_number_of(shard, "index"), json_number_of(shard, "count"));
    if (bundle)
        write_linking_text(bundle, out);
    if (bundle && !report_has_weights(report))
        buffer_printf(out, "It has no weights. Name it in OPSCOPE_KERNELS, or make weights for it "
                           "with --weights-only --kernels.\n");
}

static void write_tensors(const json_t *report, bool explain, buffer_t *out) {
    enum { MAX_TENSORS_IN_FULL = 4 };
    const json_t *tensors = json_object_get(report, "tensors");
    const size_t count = json_array_size(tensors);
    for (size_t i = 0; i < count && (explain || count <= MAX_TENSORS_IN_FULL || log_is_verbose());
         i++)
        write_tensor(json_array_get(tensors, i), explain, out);
    write_skipped(report, out);
    if (count > 1 && json_object_get(report, "total"))
        write_totals(report, out);
}

void write_report_text(const json_t *report, bool explain, buffer_t *out) {
    const json_t *tensors = json_object_get(report, "tensors");
    if (report_has_weights(report))
        write_tensors(report, explain, out);
    else
        for (size_t i = 0; i < json_array_size(tensors); i++)
            write_shape(json_array_get(tensors, i), out);
    write_measured_passes(report, out);
    write_verification(report, out);
    write_outputs(report, out);
}
