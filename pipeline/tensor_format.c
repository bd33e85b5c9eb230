/* Writes and reads a chosen format. */
#include "pipeline/tensor_format.h"

#include <stdio.h>

#include "probes/select/choice_json.h"

#define READ_TEXT(array, object, member) \
    snprintf(array, sizeof(array), "%s", json_text_of(object, member))

json_t *tensor_format_to_json(const tensor_format_t *format, size_t n, size_t k,
                              const char *io_type) {
    json_auto_t *entry = choice_to_json(&format->choice, n, k);
    /* The error is kept whole: from its parts, as JSON rounds them, its last digit could change. */
    json_auto_t *rest =
        json_pack("{s:o, s:o, s:s*}", "budgeted_error", json_from_number(format->budgeted_error),
                  "sketch", sketch_to_json(&format->sketch), "io_type", io_type);
    return json_object_update(entry, rest) == 0 ? json_incref(entry) : NULL;
}

static line_errors_t read_line_errors(const json_t *parts, const char *line) {
    short_name_t typical = {0}, worst = {0};
    name_append(&typical, "typical_%s", line);
    name_append(&worst, "worst_%s", line);
    return (line_errors_t){json_number_of(parts, typical.text), json_number_of(parts, worst.text)};
}

static void read_errors(const json_t *parts, format_choice_t *choice) {
    const bool is_calibrated = json_object_get(parts, "typical_token");
    choice->is_calibrated = is_calibrated;
    choice->error =
        (quantization_error_t){json_number_of(parts, "whole"),
                               {read_line_errors(parts, is_calibrated ? "token" : "row"),
                                read_line_errors(parts, is_calibrated ? "output" : "column")}};
}

static status_t read_candidates(const json_t *candidates, format_choice_t *choice) {
    TRY(ALLOCATE(choice->results, json_array_size(candidates)));
    choice->result_count = json_array_size(candidates);
    for (size_t i = 0; i < choice->result_count; i++) {
        const json_t *candidate = json_array_get(candidates, i);
        format_result_t *result = &choice->results[i];
        READ_TEXT(result->name, candidate, "format");
        READ_TEXT(result->outcome, candidate, "outcome");
        result->bits = json_number_of(candidate, "bits_per_weight");
        result->error = json_number_of(candidate, "error");
        result->estimated = json_is_true(json_object_get(candidate, "estimated"));
    }
    return OK;
}

status_t tensor_format_from_json(const json_t *entry, tensor_format_t *format) {
    format_choice_t *choice = &format->choice;
    format->is_known = entry && choice_from_json(entry, choice) &&
                       sketch_from_json(json_object_get(entry, "sketch"), &format->sketch);
    if (!format->is_known)
        return OK;
    format->budgeted_error = json_number_of(entry, "budgeted_error");
    choice->exact = json_is_true(json_object_get(entry, "exact"));
    READ_TEXT(choice->reason, entry, "reason");
    READ_TEXT(choice->advice, entry, "advice");
    READ_TEXT(choice->remark, entry, "remark");
    read_errors(json_object_get(entry, "error_parts"), choice);
    return format->keeps_candidates ? read_candidates(json_object_get(entry, "nominees"), choice)
                                    : OK;
}
