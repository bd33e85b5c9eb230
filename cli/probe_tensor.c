/* Runs the probes and the format search on a matrix, and gives their results as JSON. */
#include "cli/probe_tensor.h"

#include "probes/hint.h"
#include "probes/select/choice_json.h"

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
    choice_options_t choice_options = options->choice;
    choice_options.estimates_all = options->explain;
    TRY(choose_format(&source, NULL, &choice_options, &choice, &tensor));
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
