/* Measures and estimates errors. */
#include "probes/select/error_metric.h"

#include <math.h>

#include "weights/quantize/quantize.h"

/* Quantization noise reaches the output column by column, but the signal also gains or loses by the
 * correlations between columns. This ratio turns a column-weighted error into an output error. */
static status_t measure_signal_ratio(error_metric_t *metric) {
    const matrix_t *x = &metric->calibration->x;
    const double *output_squared_norms =
        metric->output_balance.squared_norms.of[ROWS_AXIS][AS_STORED];
    const balance_t *balance;
    TRY(quant_source_balance(metric->source, &balance));
    const double *column_squared_norms = balance->squared_norms.of[COLUMNS_AXIS][AS_STORED];
    double uncorrelated = 0, actual = 0;
    for (size_t row = 0; row < x->rows; row++) {
        const float *token = matrix_row(x, row);
        const double squared_norm = dot_product(token, token, x->cols);
        for (size_t col = 0; squared_norm > 0 && col < x->cols; col++)
            uncorrelated +=
                (double)token[col] * token[col] / squared_norm * column_squared_norms[col];
        actual += squared_norm > 0 ? output_squared_norms[row] / squared_norm : 0;
    }
    metric->signal_ratio = actual > 0 ? sqrt(uncorrelated / actual) : 1;
    return OK;
}

/* X W^T for the calibration tokens. W is `tensor`, or the original weights if that is NULL. */
static status_t compute_outputs(const error_metric_t *metric, const encoded_t *tensor,
                                const activations_t *activations, matrix_t *out) {
    enum { MAX_OUTPUTS = 1 << 22 }; /* at a time */
    const matrix_t *x = &metric->calibration->x;
    const size_t n = metric->output_channels.count, tokens_per_step = divide_up(MAX_OUTPUTS, n);
    TRY(matrix_create(x->rows, n, out));
    for (size_t row = 0; row < x->rows; row += tokens_per_step) {
        const matrix_t tokens = {min_size(tokens_per_step, x->rows - row), x->cols,
                                 matrix_row(x, row), NULL};
        AUTO_FREE double *products = NULL;
        TRY(tensor ? ALLOCATE(products, tokens.rows * n)
                   : reference_gemm_original(&metric->source->weights, &tokens, &products));
        if (tensor)
            TRY(reference_gemm_encoded(tensor, activations, &tokens, &metric->output_channels,
                                       products, NULL));
        for (size_t i = 0; i < tokens.rows * n; i++)
            out->owned[row * n + i] = (float)products[i];
    }
    return OK;
}

status_t error_metric_create(quant_source_t *source, const calibration_t *calibration,
                             error_metric_t *out) {
    *out = (error_metric_t){.source = source, .calibration = calibration, .signal_ratio = 1};
    if (!calibration)
        return OK;
    TRY(channel_sample_all(source->weights.rows, &out->output_channels));
    TRY(compute_outputs(out, NULL, NULL, &out->reference_outputs));
    const row_reader_t products = matrix_rows(&out->reference_outputs);
    TRY(balance_create(&products, &out->output_balance));
    return measure_signal_ratio(out);
}

void error_metric_free(error_metric_t *metric) {
    channel_sample_free(&metric->output_channels);
    matrix_free(&metric->reference_outputs);
    balance_free(&metric->output_balance);
    *metric = (error_metric_t){0};
}

status_t error_metric_measure_outputs(const error_metric_t *metric, const encoded_t *tensor,
                                      const activations_t *activations,
                                      quantization_error_t *error) {
    SCOPED(matrix_free) matrix_t differences = {0};
    TRY(compute_outputs(metric, tensor, activations, &differences));
    for (size_t i = 0; i < differences.rows * differences.cols; i++)
        differences.owned[i] -= metric->reference_outputs.values[i];
    const row_reader_t reader = matrix_rows(&differences);
    TRY(measure_quantization_error(&reader, &metric->output_balance, error));
    if (budgeted_error(error) < 0x1p-23) /* no more than storing them as f32 */
        *error = (quantization_error_t){0};
    return OK;
}

status_t error_metric_measure(const error_metric_t *metric, const encoded_t *tensor,
                              const activations_t *activations, quantization_error_t *parts,
                              weight_error_t *weight_error) {
    if (!metric->calibration)
        return measure_budgeted_weight_error(metric->source, tensor, parts, weight_error);
    TRY(measure_weight_error(metric->source, tensor, weight_error));
    return error_metric_measure_outputs(metric, tensor, activations, parts);
}

status_t error_metric_estimate(const error_metric_t *metric, const format_t *format,
                               error_estimate_t *out) {
    quant_source_t *sample;
    TRY(quant_source_sample(metric->source, &sample));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(quantize(sample, format, &tensor));
    weight_error_t weight_error;
    quantization_error_t sample_error = {0};
    TRY(metric->calibration
            ? measure_weight_error(sample, &tensor, &weight_error)
            : measure_budgeted_weight_error(sample, &tensor, &sample_error, &weight_error));
    const bool is_unsampled = sample == metric->source;
    out->frobenius =
        metric->signal_ratio * (is_unsampled ? weight_error.weighted : weight_error.extrapolated);
    out->error = out->frobenius;
    /* The slack is for rows that the sample missed, and for what the signal ratio leaves out. */
    out->lower_bound = (metric->calibration ? 0.75 : 0.96) * out->error -
                       (is_unsampled ? 0 : 3 * metric->signal_ratio * weight_error.standard_error);
    if (metric->calibration)
        return OK;
    const double line_error =
        is_unsampled ? budgeted_error(&sample_error) : sample_error.lines[ROWS_AXIS].typical;
    out->error = fmax(out->error, line_error);
    out->lower_bound = fmax(out->lower_bound, (is_unsampled ? 0.96 : 0.5) * line_error);
    return OK;
}
