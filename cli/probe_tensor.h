/* What opscope-probe does with each matrix. */
#ifndef CLI_PROBE_TENSOR_H
#define CLI_PROBE_TENSOR_H

#include "base/json.h"
#include "probes/probes.h"
#include "probes/select/choice.h"

typedef struct {
    choice_options_t choice;
    sparsity_pattern_t pattern; /* --nm's; its group is 0 if that was not given */
    bool explain;
} probe_options_t;

/* Probes the matrix, chooses its format, and appends an entry to `tensors`. `imported` is the
 * checkpoint's own quantized form of it, or NULL. */
status_t add_probe_results(const char *name, const matrix_t *weights, const encoded_t *imported,
                           const probe_options_t *options, json_t *tensors);

#endif
