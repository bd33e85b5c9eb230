/* Takes one tensor from its values to its format and its codes. */
#ifndef PIPELINE_CONVERT_H
#define PIPELINE_CONVERT_H

#include "pipeline/state.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    size_t index;
    const char *name;
    calibration data;
    opened_layer opened; /* its rows are the original weights */
    choice chosen;
    encoded tensor;
    json_t *entry; /* for the report, with no kernels yet */
} conversion;

status convert(job *state, size_t index, conversion *out);
void conversion_free(conversion *subject);

/* The record of its weights for one target. */
packed_tensor conversion_record(const job *state, const conversion *subject, const target *wanted);

#endif
