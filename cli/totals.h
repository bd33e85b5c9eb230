/* A report's tensors taken together, as JSON and as the table that closes a model's run. */
#ifndef CLI_TOTALS_H
#define CLI_TOTALS_H

#include "base/json.h"

/* Adds the report's "total". */
void add_totals(json_t *report);

/* A line for each shape and format, the totals, and the time of a pass through every tensor. */
void summarize_model(const json_t *report, buffer *out);

#endif
