/* What opscope-probe finds in a matrix, as JSON and as text. */
#ifndef REPORT_TEXT_PROBE_H
#define REPORT_TEXT_PROBE_H

#include "base/json.h"
#include "probes/probes.h"
#include "probes/select/choice.h"

typedef struct {
    choice_options_t choice;
    sparsity_pattern_t pattern; /* another to probe, unless its run is 0 */
    bool explain;
} probe_options_t;

/* Probes the matrix, chooses its format, and appends an entry to `tensors`. `imported` is as in a
 * source. */
status_t add_probe_results(const char *name, const matrix_t *weights, const encoded_t *imported,
                           const probe_options_t *options, json_t *tensors);

/* A block of lines for each tensor, or one line each. */
void write_probe_text(const json_t *tensors, buffer_t *out);
void write_probe_table_text(const json_t *tensors, buffer_t *out);

#endif
