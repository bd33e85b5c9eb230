/* A report's tensors taken together, for the JSON report and for the renderers' tables. */
#ifndef REPORT_TOTALS_H
#define REPORT_TOTALS_H

#include "base/json.h"
#include "report/numbers.h"

typedef struct {
    const json_t *first;
    double tensors, weights, source_bytes, bytes;
    double weight_error, output_error; /* the largest */
    double microseconds;               /* of each tensor's first kernel that was timed */
} tensor_totals_t;

/* "N x K", for any entry with "rows" and "cols". */
short_name_t shape_text(const json_t *tensor);

/* Its first kernel if none was timed, and NULL if it has none. */
const json_t *first_timed_kernel(const json_t *tensor);

tensor_totals_t sum_all_tensors(const json_t *tensors);

/* Sums the tensors of each shape, source and format, largest first. `lines` is zeroed, with room
 * for every tensor. Returns how many it filled. */
size_t sum_tensors_by_shape_and_format(const json_t *tensors, tensor_totals_t *lines);

/* Adds the report's "total". */
void add_totals(json_t *report);

#endif
