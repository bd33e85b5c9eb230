/* Measures and estimates errors. */
#include "probes/select/error_metric.h"

#include <math.h>

#include "weights/quantize/quantize.h"

/* Rounding noise reaches the output column by column, but the signal also gains or loses by the
 * correlations between columns. This ratio turns a column-weighted error into an output error. */
static status_t measure_signal_ratio(error_metric_t *subject) {
    const matrix_t *x = &subject->calibration->x;
    const double *output_energies = subject->output_balance.squared_norms.of[ROWS_AXIS][AS_STORED];
    const balance_t *sizes;
    TRY(quant_source_balance(subject->source, &sizes));
    const double *column_energies = sizes->squared_norms.of[COLUMNS_AXIS][AS_STORED];
    double uncorrelated = 0, real = 0;
    for (size_t row = 0; row < x->rows; row++) {
        const float *token = matrix_row(x, row);
        const double energy = dot_product(token, token, x->cols);
        for (size_t col = 0; energy > 0 && col < x->cols; col++)
            uncorrelated += (double)token[col] * token[col] / energy * column_energies[col];
        real += energy > 0 ? output_energies[row] / energy : 0;
    }
    subject->signal_ratio = real > 0 ? sqrt(uncorrelated / real) : 1;
    return OK;
}

/* Of `tensor`, or with none of the original weights. */
static status_t multiply_tokens(const error_metric_t *subject, const encoded_t *tensor,
                                const activations_t *rounding, matrix_t *out) {
    enum { MAX_PRODUCTS = 1 << 22 }; /* at a time */
    const matrix_t *x = &subject->calibration->x;
    const size_t width = subject->output_channels.count, height = divide_up(MAX_PRODUCTS, width);
    TRY(matrix_create(x->rows, width, out));
    for (size_t row = 0; row < x->rows; row += height) {
        const matrix_t some = {min_size(height, x->rows - row), x->cols, matrix_row(x, row), NULL};
        AUTO_FREE double *products = NULL;
        TRY(tensor ? ALLOCATE(products, some.rows * width)
                   : reference_gemm_original(&subject->source->weights, &some, &products));
        if (tensor)
            TRY(reference_gemm_encoded(tensor, rounding, &some, &subject->output_channels, products,
                                       NULL));
        for (size_t i = 0; i < some.rows * width; i++)
            out->owned[row * width + i] = (float)products[i];
    }
    return OK;
}

status_t error_metric_create(quant_source_t *from, const calibration_t *data, error_metric_t *out) {
    *out = (error_metric_t){.source = from, .calibration = data, .signal_ratio = 1};
    if (!data)
        return OK;
    TRY(channel_sample_all(from->weights.rows, &out->output_channels));
    TRY(multiply_tokens(out, NULL, NULL, &out->reference_outputs));
    const row_reader_t products = matrix_rows(&out->reference_outputs);
    TRY(balance_create(&products, &out->output_balance));
    return measure_signal_ratio(out);
}

void error_metric_free(error_metric_t *subject) {
    channel_sample_free(&subject->output_channels);
    matrix_free(&subject->reference_outputs);
    balance_free(&subject->output_balance);
    *subject = (error_metric_t){0};
}

status_t error_metric_measure(const error_metric_t *subject, const encoded_t *tensor,
                              const activations_t *rounding, quantization_error_t *error) {
    if (!subject->calibration)
        return source_error(subject->source, tensor, error);
    SCOPED(matrix_free) matrix_t differences = {0};
    TRY(multiply_tokens(subject, tensor, rounding, &differences));
    for (size_t i = 0; i < differences.rows * differences.cols; i++)
        differences.owned[i] -= subject->reference_outputs.values[i];
    const row_reader_t reader = matrix_rows(&differences);
    TRY(measure_quantization_error(&reader, &subject->output_balance, error));
    if (budgeted_error(error) < 0x1p-23) /* no more than storing them as f32 */
        *error = (quantization_error_t){0};
    return OK;
}

status_t error_metric_estimate(const error_metric_t *subject, const format_t *wanted,
                               error_estimate_t *out) {
    quant_source_t *sample;
    TRY(quant_source_sample(subject->source, &sample));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(quantize(sample, wanted, &tensor));
    weight_error_t result;
    TRY(measure_weight_error(sample, &tensor, &result));
    const bool is_whole = sample == subject->source;
    out->frobenius = subject->signal_ratio * (is_whole ? result.weighted : result.extrapolated);
    out->error = out->frobenius;
    /* The slack is for rows that no draw met, and for what the signal ratio leaves out. */
    out->lower_bound = (subject->calibration ? 0.75 : 0.96) * out->error -
                       (is_whole ? 0 : 3 * subject->signal_ratio * result.standard_error);
    if (subject->calibration)
        return OK;
    quantization_error_t drawn;
    TRY(source_error(sample, &tensor, &drawn));
    const double lines = is_whole ? budgeted_error(&drawn) : drawn.lines[ROWS_AXIS].typical;
    out->error = fmax(out->error, lines);
    out->lower_bound = fmax(out->lower_bound, (is_whole ? 0.96 : 0.5) * lines);
    return OK;
}
