/* Builds and renders opscope-probe's report. */
#include "report/text_probe.h"

#include "base/text.h"
#include "probes/hint.h"
#include "probes/select/choice_json.h"
#include "report/text.h"

static json_t *measurements_to_json(const probe_results_t *probes) {
    json_t *members = json_pack("{s:f, s:f, s:f, s:f}", "frobenius", probes->frobenius, "sigma_max",
                                probes->sigma_max, "stable_rank", probes->stable_rank,
                                "int4_tensor_error", probes->int4_tensor_error);
    for (size_t i = 0; i < CHANNEL_WIDTHS; i++) {
        short_name_t key = {0};
        name_append(&key, "int%u_channel_error", channel_widths[i]);
        json_object_set_new(members, key.text, json_from_number(probes->channel_errors[i]));
    }
    json_object_update_new(
        members,
        json_pack("{s:o, s:f, s:f, s:I, s:I, s:I, s:f}", "best_bits",
                  probes->best_bits ? json_integer(probes->best_bits) : json_null(),
                  "sparse24_error", probes->sparse24_error, "ternary_error", probes->ternary_error,
                  "cardinality", (json_int_t)probes->cardinality, "exact_cardinality",
                  (json_int_t)probes->exact_cardinality, "outlier_channels",
                  (json_int_t)probes->outliers.count, "outlier_ratio", probes->outliers.ratio));
    return members;
}

static status_t add_pattern(const matrix_t *weights, sparsity_pattern_t pattern, json_t *entry) {
    double error;
    TRY(probe_sparsity(weights, pattern, &error));
    json_object_set_new(entry, "nm", json_sprintf("%zu:%zu", pattern.kept, pattern.group));
    json_object_set_new(entry, "nm_error", json_from_number(error));
    return OK;
}

status_t add_probe_results(const char *name, const matrix_t *weights, const encoded_t *imported,
                           const probe_options_t *options, json_t *tensors) {
    probe_results_t probes;
    TRY(probe_matrix(weights, error_budget_of(&options->choice), &probes));
    SCOPED(quant_source_free) quant_source_t source = {0};
    SCOPED(choice_free) format_choice_t choice = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    const row_reader_t reader = matrix_rows(weights);
    TRY(quant_source_open(&reader, NULL, &source));
    source.prequantized = imported;
    TRY(choose_format(&source, NULL, &options->choice, &choice, &tensor));
    const format_hint_t hint = format_hint_for(&probes, weights->cols, &choice);

    json_t *entry = json_pack("{s:o}", "name", json_from_text(name));
    if (json_array_append_new(tensors, entry) != 0 ||
        json_object_update_new(entry, choice_to_json(&choice, weights->rows, weights->cols)) != 0 ||
        json_object_update_new(entry, measurements_to_json(&probes)) != 0 ||
        json_object_update_new(entry,
                               json_pack("{s:s, s:s?}", "hint", hint.name.text, "hint_difference",
                                         hint.difference[0] ? hint.difference : NULL)) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    if (!options->explain)
        json_object_del(entry, "nominees");
    return options->pattern.group ? add_pattern(weights, options->pattern, entry) : OK;
}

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
