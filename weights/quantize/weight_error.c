/* Measures the error of a quantized tensor against its source. */
#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"
#include "weights/quantize/source.h"

typedef struct {
    double error, weighted_error, weighted_squared_norm;
    bool exact;
} row_error_t;

typedef struct {
    const quant_source_t *source;
    const encoded_t *tensor;
    row_error_t *rows;
} comparison_t;

/* Turns `dequantized` into the differences. */
VECTORIZED static bool subtract(const float *original, float *dequantized, size_t count,
                                exact_tolerance_t precision) {
    int is_inexact = 0;
    for (size_t i = 0; i < count; i++) {
        dequantized[i] -= original[i];
        is_inexact |= !(fabsf(dequantized[i]) <= tolerance_at(precision, original[i]));
    }
    return !is_inexact;
}

static double weighted_squared_norm(const float *values, const float *importance, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i] * importance[i];
    return sum;
}

static status_t compare_rows(void *context, size_t first, size_t last) {
    const comparison_t *comparison = context;
    const quant_source_t *source = comparison->source;
    const size_t cols = source->weights.cols;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&source->weights, first, last, &block));
    AUTO_FREE float *dequantized = NULL;
    TRY(ALLOCATE(dequantized, (last - first) * cols));
    TRY(encoded_dequantize_rows(comparison->tensor, first, last, dequantized));
    for (size_t row = first; row < last; row++) {
        const float *original = matrix_row(&block, row - first);
        float *difference = dequantized + (row - first) * cols;
        row_error_t *out = &comparison->rows[row];
        out->exact = subtract(original, difference, cols, source->precision);
        out->error = out->weighted_error = dot_product(difference, difference, cols);
        out->weighted_squared_norm = source->row_squared_norms[row];
        if (source->importance) {
            out->weighted_error = weighted_squared_norm(difference, source->importance, cols);
            out->weighted_squared_norm = weighted_squared_norm(original, source->importance, cols);
        }
    }
    return OK;
}

status_t measure_weight_error(const quant_source_t *source, const encoded_t *tensor,
                              weight_error_t *out) {
    AUTO_FREE row_error_t *rows = NULL;
    TRY(ALLOCATE(rows, tensor->rows));
    comparison_t comparison = {source, tensor, rows};
    const size_t grain = max_size(encoded_rows_per_task(tensor), rows_per_block(&source->weights));
    TRY(parallel_ranges(tensor->rows, grain, compare_rows, &comparison));

    row_error_t sum = {.exact = true};
    double sampled_error = 0, sampled_squares = 0, sampled_norm = 0;
    for (size_t row = 0; row < tensor->rows; row++) {
        sum.error += rows[row].error;
        sum.weighted_error += rows[row].weighted_error;
        sum.weighted_squared_norm += rows[row].weighted_squared_norm;
        sum.exact &= rows[row].exact;
        if (source->row_squared_norms[row] > 0) { /* dividing undoes the sampling bias */
            const double ratio = rows[row].weighted_error / source->row_squared_norms[row];
            sampled_error += ratio;
            sampled_squares += ratio * ratio;
            sampled_norm += rows[row].weighted_squared_norm / source->row_squared_norms[row];
        }
    }
    const double estimate = relative_error(sampled_error, sampled_norm);
    const double deviation =
        sqrt(fmax(sampled_squares - sampled_error * sampled_error / (double)tensor->rows, 0));
    *out = (weight_error_t){relative_error(sum.error, source->squared_norm),
                            relative_error(sum.weighted_error, sum.weighted_squared_norm), estimate,
                            relative_error(sampled_error + deviation, sampled_norm) - estimate,
                            sum.exact};
    return OK;
}

static status_t read_differences(const row_reader_t *reader, size_t first, size_t last,
                                 float *values) {
    const comparison_t *comparison = reader->context;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&comparison->source->weights, first, last, &block));
    TRY(encoded_dequantize_rows(comparison->tensor, first, last, values));
    subtract(block.values, values, block.rows * block.cols, comparison->source->precision);
    return OK;
}

status_t source_error(quant_source_t *source, const encoded_t *tensor, quantization_error_t *out) {
    const balance_t *balance;
    TRY(quant_source_balance(source, &balance));
    const comparison_t comparison = {source, tensor, NULL};
    const row_reader_t differences = {tensor->rows, tensor->cols, .read = read_differences,
                                      .context = &comparison};
    return measure_quantization_error(&differences, balance, out);
}
