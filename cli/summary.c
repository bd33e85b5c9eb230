/* Renders the JSON report as text, so that the two cannot disagree. */
#include "cli/summary.h"

#include <math.h>
#include <string.h>

#include "base/files.h"
#include "weights/formats/names.h"

/* A dash stands for what is not known. */
static short_name figure(double value, int decimals, const char *unit) {
    short_name text = {0};
    if (isnan(value))
        name_append(&text, "-");
    else
        name_append(&text, "%.*f%s", decimals, value, unit);
    return text;
}

static short_name error_figure(double error) {
    short_name text = {0};
    name_append(&text, isnan(error) ? "-" : "%.3g", error);
    return text;
}

void summarize_choice(const json_t *tensor, buffer *out) {
    buffer_printf(out, "  format: %s, %.2f bits a weight, weight error %.3g%s\n  why: %s\n",
                  json_text_of(tensor, "format"), json_number_of(tensor, "bits_per_weight"),
                  json_number_of(tensor, "weight_error"),
                  json_is_true(json_object_get(tensor, "exact")) ? " (exact)" : "",
                  json_text_of(tensor, "reason"));
    if (*json_text_of(tensor, "advice"))
        buffer_printf(out, "  a larger --max-error would buy %s\n", json_text_of(tensor, "advice"));
}

void summarize_nominees(const json_t *tensor, buffer *out) {
    static const char row[] = "  %-28s %6s %10s  %s%s\n";
    buffer_printf(out, "\n");
    buffer_printf(out, row, "nominee", "bits", "error", "outcome", "");
    size_t i;
    const json_t *each;
    json_array_foreach(json_object_get(tensor, "nominees"), i, each) {
        buffer_printf(
            out, row, json_text_of(each, "format"),
            figure(json_number_of(each, "bits_per_weight"), 2, "").text,
            error_figure(json_number_of(each, "error")).text, json_text_of(each, "outcome"),
            json_is_true(json_object_get(each, "estimated")) ? " (estimated on a sample of rows)"
                                                             : "");
    }
}

static void summarize_kernels(const json_t *kernels, buffer *out) {
    static const char row[] = "  %5s %10s %8s %7s %11s %13s  %s %s%s\n";
    buffer_printf(out, "\n");
    buffer_printf(out, row, "M", "time", "GOP/s", "GB/s", "vs untuned", "output error", "kernel",
                  "", "");
    size_t i;
    const json_t *each;
    json_array_foreach(kernels, i, each) {
        const double time = json_number_of(each, "microseconds");
        short_name search = {0};
        if (json_number_of(each, "tried") > 0)
            name_append(&search, ", best of %.0f", json_number_of(each, "tried"));
        if (json_number_of(each, "rejected") > 0)
            name_append(&search, " (%.0f rejected)", json_number_of(each, "rejected"));
        buffer_printf(out, row, figure(json_number_of(each, "batch"), 0, "").text,
                      time < 1000 ? figure(time, 1, " us").text
                                  : figure(time / 1000, 2, " ms").text,
                      figure(json_number_of(each, "gops"), 1, "").text,
                      figure(json_number_of(each, "gbps"), 1, "").text,
                      figure(json_number_of(each, "reference_microseconds") / time, 2, "x").text,
                      error_figure(json_number_of(each, "output_error")).text,
                      json_text_of(each, "arch"), json_text_of(each, "kernel"), search.text);
    }
}

static void summarize_linking(const json_t *bundle, buffer *out) {
    const char *folder = json_text_of(bundle, "path"), *name = json_text_of(bundle, "name");
    SCOPED(buffer_free) buffer word = {0};
    buffer_shell_word(&word, folder);
    buffer_printf(out,
                  json_is_true(json_object_get(bundle, "was_up_to_date")) ? "%s is up to date."
                                                                          : "Wrote %s.",
                  folder);
    buffer_printf(out, " To link it, include opscope-%s.h, pass &%s to opscope_open, and:\n", name,
                  json_text_of(bundle, "symbol"));
    if (strcmp(buffer_text(&word), folder) == 0)
        buffer_printf(out,
                      "  cc main.c $(PKG_CONFIG_PATH=%s/lib/pkgconfig pkg-config --cflags --libs "
                      "opscope-%s)\n",
                      folder, name);
    else /* the shell would split pkg-config's output at the path's spaces */
        buffer_printf(
            out, "  cc main.c -I %1$s/include -L %1$s/lib -l:libopscope-%2$s.a -l:libopscope.a\n",
            buffer_text(&word), name);
}

void summarize_report(const json_t *report, bool explain, buffer *out) {
    size_t i;
    const json_t *tensor, *kernel = NULL;
    json_array_foreach(json_object_get(report, "tensors"), i, tensor) {
        const json_t *kernels = json_object_get(tensor, "kernels");
        kernel = json_array_get(kernels, 0);
        buffer_printf(out, "%s: %.0f x %.0f\n", json_text_of(tensor, "name"),
                      json_number_of(tensor, "rows"), json_number_of(tensor, "cols"));
        summarize_choice(tensor, out);
        buffer_printf(out, "  activations: %s\n", json_text_of(kernel, "activations"));
        if (explain)
            summarize_nominees(tensor, out);
        summarize_kernels(kernels, out);
        buffer_printf(out, "\n");
    }
    const double threads = json_number_of(kernel, "threads");
    const json_t *bundle = json_object_get(report, "bundle");
    buffer_printf(out, "%s on %s, with %.0f thread%s.\n", bundle ? "Verified and timed" : "Timed",
                  json_text_of(kernel, "device"), threads, threads == 1 ? "" : "s");
    if (bundle)
        summarize_linking(bundle, out);
}
