/* Choices to and from JSON. */
#include "probes/select/choice_json.h"

static json_t *error_parts(const format_choice_t *chosen) {
    static const char *const line_names[][AXIS_COUNT] = {{"row", "column"}, {"token", "output"}};
    json_t *parts = json_pack("{s:o}", "whole", json_from_number(chosen->error.frobenius));
    for (matrix_axis_t axis = 0; axis < AXIS_COUNT; axis++) {
        const line_errors_t *lines = &chosen->error.lines[axis];
        short_name_t typical = {0}, worst = {0};
        name_append(&typical, "typical_%s", line_names[chosen->is_calibrated][axis]);
        name_append(&worst, "worst_%s", line_names[chosen->is_calibrated][axis]);
        json_object_set_new(parts, typical.text, json_from_number(lines->typical));
        json_object_set_new(parts, worst.text, json_from_number(lines->worst));
    }
    return parts;
}

json_t *choice_to_json(const format_choice_t *subject, size_t rows, size_t cols) {
    json_t *nominees = json_array();
    for (size_t i = 0; i < subject->result_count; i++) {
        const format_result_t *each = &subject->results[i];
        json_array_append_new(nominees,
                              json_pack("{s:s, s:o, s:o, s:b, s:s}", "format", each->name,
                                        "bits_per_weight", json_from_number(each->bits), "error",
                                        json_from_number(each->error), "estimated", each->estimated,
                                        "outcome", each->outcome));
    }
    return json_pack(
        "{s:I, s:I, s:s, s:s, s:f, s:b, s:b, s:o, s:o, s:o, s:s, s:s, s:s?, s:s*, s:o}", "rows",
        (json_int_t)rows, "cols", (json_int_t)cols, "format", format_name(&subject->format).text,
        "storage", format_storage_name(&subject->format).text, "bits_per_weight",
        format_bits_per_weight(&subject->format, rows, cols), "exact", subject->exact, "kept",
        subject->kept, "weight_error", json_from_number(subject->weight_error), "budgeted_error",
        json_from_number(budgeted_error(&subject->error)), "error_parts", error_parts(subject),
        "activations", activations_name(&subject->activations).text, "reason", subject->reason,
        "advice", subject->advice[0] ? subject->advice : NULL, "remark",
        subject->remark[0] ? subject->remark : NULL, "nominees", nominees);
}

bool choice_from_json(const json_t *members, format_choice_t *out) {
    *out = (format_choice_t){.weight_error = json_number_of(members, "weight_error"),
                             .kept = json_is_true(json_object_get(members, "kept"))};
    return format_parse_storage(json_text_of(members, "storage"), &out->format) == OK &&
           activations_parse(json_text_of(members, "activations"), &out->activations) == OK;
}
