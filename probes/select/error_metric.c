/* Measures and estimates errors. */
#include "probes/select/error_metric.h"

#include <math.h>

#include "weights/formats/names.h"
#include "weights/quantize/error_feedback.h"
#include "weights/quantize/scalar_quantize.h"

/* Every token counts alike. */
static status_t typical_output_error(const quant_source_t *source, const encoded_t *tensor,
                                     const matrix_t *x, output_unit_t unit, double *error) {
    AUTO_FREE double *exact = NULL;
    AUTO_FREE double *rounded = NULL;
    const row_reader_t dequantized = encoded_rows(tensor);
    TRY(reference_gemm_original(&source->weights, x, &exact));
    TRY(reference_gemm_original(&dequantized, x, &rounded));
    double squared_error = 0, squared_norm = 0;
    for (size_t token = 0, i = 0; token < x->rows; token++) {
        const double weight = 1 / dot_product(matrix_row(x, token), matrix_row(x, token), x->cols);
        for (size_t row = 0; row < tensor->rows; row++, i++) {
            squared_error += weight * (rounded[i] - exact[i]) * (rounded[i] - exact[i]);
            squared_norm += weight * exact[i] * exact[i];
        }
    }
    if (unit == OUTPUTS_OF_WHITE_NOISE)
        squared_norm = (double)x->rows * source->squared_norm / (double)x->cols;
    *error = relative_error(squared_error, squared_norm);
    return OK;
}

/* The output error for a unit of weight error, where that is weighted by importance and has had no
 * error feedback. It is much the same for every format, so one is tried, on a sample of rows. */
static status_t measure_output_gain(quant_source_t *source, const calibration_t *calibration,
                                    output_unit_t unit, double *gain) {
    quant_source_t *sample;
    TRY(quant_source_sample(source, &sample));
    format_t typical;
    TRY(format_parse("int4-g32", &typical));
    typical.base.column_scaled = true;
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(scalar_quantize(sample, &typical, &tensor));
    weight_error_t before;
    TRY(measure_weight_error(sample, &tensor, &before));
    if (can_feed_back_errors(source->hessian, &tensor.format))
        TRY(feed_back_errors(&sample->weights, source->hessian, &tensor));
    double after;
    TRY(typical_output_error(sample, &tensor, &calibration->x, unit, &after));
    *gain = after > 0 && isfinite(after / before.weighted) ? after / before.weighted : 1;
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
    *out = error_metric_for_estimates(source, calibration, REAL_OUTPUTS);
    if (!calibration)
        return OK;
    TRY(channel_sample_all(source->weights.rows, &out->output_channels));
    TRY(compute_outputs(out, NULL, NULL, &out->reference_outputs));
    const row_reader_t products = matrix_rows(&out->reference_outputs);
    return balance_create(&products, &out->output_balance);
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

/* An error that is surely over `limit` in the Frobenius norm is not looked into further. */
static status_t estimate_from(error_metric_t *metric, quant_source_t *sample,
                              const format_t *format, double limit, error_estimate_t *out) {
    if (isnan(metric->output_gain))
        TRY(measure_output_gain(metric->source, metric->calibration, metric->unit,
                                &metric->output_gain));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(scalar_quantize(sample, format, &tensor));
    weight_error_t weight_error;
    TRY(measure_weight_error(sample, &tensor, &weight_error));
    const bool is_unsampled = sample == metric->source;
    out->frobenius =
        metric->output_gain * (is_unsampled ? weight_error.weighted : weight_error.extrapolated);
    out->error = out->frobenius;
    /* The slack is for rows that the sample missed, and for what the output gain leaves out. */
    out->lower_bound = (metric->calibration ? 0.75 : 0.96) * out->error -
                       (is_unsampled ? 0 : 3 * metric->output_gain * weight_error.standard_error);
    if (metric->calibration || out->lower_bound > limit)
        return OK;
    quantization_error_t sample_error;
    TRY(measure_budgeted_weight_error(sample, &tensor, &sample_error, NULL));
    const double line_error =
        is_unsampled ? budgeted_error(&sample_error) : sample_error.lines[ROWS_AXIS].typical;
    out->error = fmax(out->error, line_error);
    out->lower_bound = fmax(out->lower_bound, (is_unsampled ? 0.96 : 0.5) * line_error);
    return OK;
}

status_t error_metric_estimate(error_metric_t *metric, const format_t *format,
                               error_estimate_t *out) {
    quant_source_t *sample;
    TRY(quant_source_sample(metric->source, &sample));
    return estimate_from(metric, sample, format, INFINITY, out);
}

status_t error_metric_screen(error_metric_t *metric, const format_t *format, double budget,
                             error_estimate_t *out) {
    static const double margin = 1.15;
    quant_source_t *sample;
    TRY(quant_source_small_sample(metric->source, &sample));
    TRY(estimate_from(metric, sample, format, margin * budget, out));
    const bool is_clear = out->lower_bound > margin * budget || margin * out->error < budget;
    return is_clear ? OK : error_metric_estimate(metric, format, out);
}
