/* Measures the error that the budget bounds: the weight error, or with calibration data the error
 * of the layer's outputs. */
#ifndef PROBES_SELECT_ERROR_METRIC_H
#define PROBES_SELECT_ERROR_METRIC_H

#include <math.h>

#include "probes/select/calibration.h"
#include "weights/formats/reference_gemm.h"
#include "weights/quantize/weight_error.h"

/* What an estimated output error is relative to. A few channels may hold most of the real outputs,
 * so a sample of rows gives the second, for white noise as large as the inputs, far more surely. */
typedef enum { REAL_OUTPUTS, OUTPUTS_OF_WHITE_NOISE } output_unit_t;

typedef struct {
    quant_source_t *source;
    const calibration_t *calibration; /* may be NULL */
    channel_sample_t output_channels;
    matrix_t reference_outputs; /* of the original weights: a row for each token */
    balance_t output_balance;
    output_unit_t unit;
    double output_gain; /* NaN until an estimate needs it */
} error_metric_t;

status_t error_metric_create(quant_source_t *source, const calibration_t *calibration,
                             error_metric_t *out);
/* One that can only estimate, and need not be freed. */
static inline error_metric_t error_metric_for_estimates(quant_source_t *source,
                                                        const calibration_t *calibration,
                                                        output_unit_t unit) {
    return (error_metric_t){source, calibration, .unit = unit,
                            .output_gain = calibration ? NAN : 1};
}
void error_metric_free(error_metric_t *metric);

/* Measures the error that the budget bounds, and the weight error. `activations` counts only with
 * calibration data. */
status_t error_metric_measure(const error_metric_t *metric, const encoded_t *tensor,
                              const activations_t *activations, quantization_error_t *parts,
                              weight_error_t *weight_error);

/* The output error alone. The metric must have calibration data. */
status_t error_metric_measure_outputs(const error_metric_t *metric, const encoded_t *tensor,
                                      const activations_t *activations,
                                      quantization_error_t *error);

typedef struct {
    double error;
    double lower_bound; /* the true error is very unlikely to be below this */
    double frobenius;   /* the error in the Frobenius norm alone */
} error_estimate_t;

/* The budgeted error with float activations, estimated by quantizing a sample of rows. A sample
 * does not show the worst row or column, so the true error may be far larger. */
status_t error_metric_estimate(error_metric_t *metric, const format_t *format,
                               error_estimate_t *out);
/* The same, from a far smaller sample if that shows the error to be well over or under `budget`. */
status_t error_metric_screen(error_metric_t *metric, const format_t *format, double budget,
                             error_estimate_t *out);

#endif
