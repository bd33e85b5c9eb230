/* A report's tensors taken together, as JSON and as the table that closes a model's run. */
#ifndef REPORT_TOTALS_H
#define REPORT_TOTALS_H

#include "base/json.h"
#include "report/numbers.h"

typedef struct {
    const json_t *first;
    double tensors, weights, source_bytes, bytes;
    double weight_error, output_error; /* the largest */
    double microseconds;               /* of each tensor's first kernel that was timed */
} tally_t;

/* Of anything with "rows" and "cols". */
short_name_t shape_of(const json_t *tensor);

tally_t tally_of_all(const json_t *tensors);

/* Sums the tensors of each shape, source and format, largest first. `lines` is zeroed, with room
 * for every tensor. Returns how many it filled. */
size_t tally_alike(const json_t *tensors, tally_t *lines);

/* Adds the report's "total". */
void add_totals(json_t *report);

/* A line for each shape and format, the totals, and the time of a pass through every tensor. */
void summarize_model(const json_t *report, buffer_t *out);

#endif
