/* Renders opscope-probe's JSON report as text. */
#include "report/text_probe.h"

#include "base/text.h"
#include "report/text.h"
#include "weights/formats/names.h"

static void write_measurements(const json_t *tensor, buffer_t *out) {
    static const struct {
        const char *key, *meaning;
    } measurements[] = {
        {"frobenius", "the norm"},
        {"sigma_max", "the largest singular value"},
        {"stable_rank", "(frobenius / sigma_max) squared"},
        {"int4_tensor_error", "relative error of rounding, with one scale for the matrix"},
        {"int3_channel_error", "the same, with a scale for each output channel"},
        {"int4_channel_error", ""},
        {"int6_channel_error", ""},
        {"int8_channel_error", ""},
        {"best_bits", "the fewest of those bits that meet --max-error"},
        {"sparse24_error", "relative error of 2:4 pruning"},
        {"ternary_error", "relative error of ternary weights"},
        {"cardinality", "distinct values, after rounding to 0.001"},
        {"exact_cardinality", "distinct values"},
        {"outlier_channels", "columns whose absmax is over 6 times the median column's"},
        {"outlier_ratio", "the largest absmax over that median"}};
    for (size_t i = 0; i < COUNT_OF(measurements); i++) {
        const char *key = measurements[i].key, *meaning = measurements[i].meaning;
        short_name_t value = {0};
        name_append(&value, json_is_null(json_object_get(tensor, key)) ? "none" : "%.6g",
                    json_number_of(tensor, key));
        buffer_printf(out, *meaning ? "  %-20s %-12s %s\n" : "  %-20s %s%s\n", key, value.text,
                      meaning);
    }
    if (json_object_get(tensor, "nm"))
        buffer_printf(out, "  %-20s %.6g (%s)\n", "nm_error", json_number_of(tensor, "nm_error"),
                      json_text_of(tensor, "nm"));
}

void write_probe_text(const json_t *tensors, buffer_t *out) {
    size_t i;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        buffer_printf(out, "%s", i ? "\n" : "");
        buffer_one_line(out, json_text_of(tensor, "name"));
        buffer_printf(out, ": %.0f x %.0f\n", json_number_of(tensor, "rows"),
                      json_number_of(tensor, "cols"));
        write_measurements(tensor, out);
        buffer_printf(out, "\n");
        write_format_choice_text(tensor, out);
        buffer_printf(out, "  hint, by a rule of thumb that the choice does not use: %s\n",
                      json_text_of(tensor, "hint"));
        if (*json_text_of(tensor, "hint_difference"))
            buffer_printf(out, "  why the two differ: %s\n",
                          json_text_of(tensor, "hint_difference"));
        if (json_object_get(tensor, "nominees"))
            write_format_candidates_text(tensor, out);
    }
}

void write_probe_table_text(const json_t *tensors, buffer_t *out) {
    buffer_printf(out, "%-10s %7s %7s %7s %7s %7s %8s %8s  %-9s %s\n", "matrix", "st.rank", "int4",
                  "int8", "2:4", "ternary", "distinct", "outliers", "hint", "format");
    size_t i;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        buffer_printf(
            out, "%-10s %7.1f %7.4f %7.4f %7.4f %7.4f %8.0f %8.0f  %-9s %s%s\n",
            json_text_of(tensor, "name"), json_number_of(tensor, "stable_rank"),
            json_number_of(tensor, "int4_channel_error"),
            json_number_of(tensor, "int8_channel_error"), json_number_of(tensor, "sparse24_error"),
            json_number_of(tensor, "ternary_error"), json_number_of(tensor, "cardinality"),
            json_number_of(tensor, "outlier_channels"), json_text_of(tensor, "hint"),
            json_text_of(tensor, "format"),
            json_is_true(json_object_get(tensor, "exact")) ? " (exact)" : "");
    }
}
