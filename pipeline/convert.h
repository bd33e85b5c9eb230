/* Takes one tensor from its values to its format and its codes. */
#ifndef PIPELINE_CONVERT_H
#define PIPELINE_CONVERT_H

#include "pipeline/state.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    size_t index;
    const char *name;
    calibration_t data;
    opened_layer_t opened; /* its rows are the original weights */
    format_choice_t chosen;
    encoded_t tensor;
    json_t *entry; /* for the report, with no kernels yet */
} conversion_t;

status_t convert(job_t *state, size_t index, conversion_t *out);
void conversion_free(conversion_t *subject);

/* The record of its weights for one target. */
packed_tensor_t conversion_record(const job_t *state, const conversion_t *subject,
                                  const target_t *wanted);

#endif
