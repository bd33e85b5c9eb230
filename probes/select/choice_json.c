/* Choices to and from JSON. */
#include "probes/select/choice_json.h"

static json_t *error_parts(const format_choice_t *choice) {
    static const char *const line_names[][AXIS_COUNT] = {{"row", "column"}, {"token", "output"}};
    json_t *parts = json_pack("{s:o}", "whole", json_from_number(choice->error.frobenius));
    for (matrix_axis_t axis = 0; axis < AXIS_COUNT; axis++) {
        const line_errors_t *lines = &choice->error.lines[axis];
        short_name_t typical = {0}, worst = {0};
        name_append(&typical, "typical_%s", line_names[choice->is_calibrated][axis]);
        name_append(&worst, "worst_%s", line_names[choice->is_calibrated][axis]);
        json_object_set_new(parts, typical.text, json_from_number(lines->typical));
        json_object_set_new(parts, worst.text, json_from_number(lines->worst));
    }
    return parts;
}

json_t *choice_to_json(const format_choice_t *choice, size_t rows, size_t cols) {
    json_t *results = json_array();
    for (size_t i = 0; i < choice->result_count; i++) {
        const format_result_t *result = &choice->results[i];
        json_array_append_new(results,
                              json_pack("{s:s, s:o, s:o, s:b, s:s}", "format", result->name,
                                        "bits_per_weight", json_from_number(result->bits), "error",
                                        json_from_number(result->error), "estimated",
                                        result->estimated, "outcome", result->outcome));
    }
    json_t *tokens = choice->is_calibrated
                         ? json_pack("{s:I, s:I}", "fitted", (json_int_t)choice->fitted_tokens,
                                     "held_out", (json_int_t)choice->held_out_tokens)
                         : NULL;
    return json_pack(
        "{s:I, s:I, s:s, s:s, s:f, s:b, s:b, s:o, s:o, s:o, s:o*, s:s, s:s, s:s?, s:s*, s:o}",
        "rows", (json_int_t)rows, "cols", (json_int_t)cols, "format",
        format_name(&choice->format).text, "storage", format_storage_name(&choice->format).text,
        "bits_per_weight", format_bits_per_weight(&choice->format, rows, cols), "exact",
        choice->exact, "kept", choice->kept, "weight_error", json_from_number(choice->weight_error),
        "budgeted_error", json_from_number(budgeted_error(&choice->error)), "error_parts",
        error_parts(choice), "calibration_tokens", tokens, "activations",
        activations_name(&choice->activations).text, "reason", choice->reason, "advice",
        choice->advice[0] ? choice->advice : NULL, "remark",
        choice->remark[0] ? choice->remark : NULL, "nominees", results);
}

bool choice_from_json(const json_t *members, format_choice_t *out) {
    *out = (format_choice_t){.weight_error = json_number_of(members, "weight_error"),
                             .kept = json_is_true(json_object_get(members, "kept"))};
    const json_t *tokens = json_object_get(members, "calibration_tokens");
    out->fitted_tokens = (size_t)json_integer_value(json_object_get(tokens, "fitted"));
    out->held_out_tokens = (size_t)json_integer_value(json_object_get(tokens, "held_out"));
    return format_parse_storage(json_text_of(members, "storage"), &out->format) == OK &&
           activations_parse(json_text_of(members, "activations"), &out->activations) == OK;
}
