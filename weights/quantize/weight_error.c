/* Dequantizes a block of rows at a time, and sums the differences row by row. */
#include "weights/quantize/weight_error.h"

#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"

typedef struct {
    double error, weighted_error, weighted_squared_norm;
    bool exact;
} row_error_t;

typedef struct {
    const quant_source_t *source;
    const encoded_t *tensor;
    row_error_t *rows; /* may be NULL */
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

static row_error_t measure_row(const quant_source_t *source, size_t row, const float *original,
                               const float *difference, bool exact) {
    const size_t cols = source->weights.cols;
    const double error = dot_product(difference, difference, cols);
    if (!source->importance)
        return (row_error_t){error, error, source->row_squared_norms[row], exact};
    return (row_error_t){error, weighted_squared_norm(difference, source->importance, cols),
                         weighted_squared_norm(original, source->importance, cols), exact};
}

/* A row reader of the differences, which also records each row's error as it is read. */
static status_t read_differences(const row_reader_t *reader, size_t first, size_t last,
                                 float *values) {
    const comparison_t *comparison = reader->context;
    const quant_source_t *source = comparison->source;
    const size_t cols = reader->cols;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&source->weights, first, last, &block));
    TRY(encoded_dequantize_rows(comparison->tensor, first, last, values));
    for (size_t row = first; row < last; row++) {
        const float *original = matrix_row(&block, row - first);
        float *difference = values + (row - first) * cols;
        const bool exact = subtract(original, difference, cols, source->precision);
        if (comparison->rows)
            comparison->rows[row] = measure_row(source, row, original, difference, exact);
    }
    return OK;
}

static row_reader_t difference_rows(const comparison_t *comparison) {
    return (row_reader_t){comparison->tensor->rows, comparison->tensor->cols,
                          .read = read_differences, .context = comparison};
}

static weight_error_t sum_rows(const quant_source_t *source, const row_error_t *rows) {
    const size_t row_count = source->weights.rows;
    row_error_t sum = {.exact = true};
    double sampled_error = 0, sampled_squares = 0, sampled_norm = 0;
    for (size_t row = 0; row < row_count; row++) {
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
        sqrt(fmax(sampled_squares - sampled_error * sampled_error / (double)row_count, 0));
    return (weight_error_t){relative_error(sum.error, source->squared_norm),
                            relative_error(sum.weighted_error, sum.weighted_squared_norm), estimate,
                            relative_error(sampled_error + deviation, sampled_norm) - estimate,
                            sum.exact};
}

static status_t compare_rows(void *context, size_t first, size_t last) {
    SCOPED(matrix_free) matrix_t differences = {0};
    return rows_read(context, first, last, &differences);
}

status_t measure_weight_error(const quant_source_t *source, const encoded_t *tensor,
                              weight_error_t *out) {
    AUTO_FREE row_error_t *rows = NULL;
    TRY(ALLOCATE(rows, tensor->rows));
    const comparison_t comparison = {source, tensor, rows};
    row_reader_t differences = difference_rows(&comparison);
    const size_t grain = max_size(encoded_rows_per_task(tensor), rows_per_block(&source->weights));
    TRY(parallel_ranges(tensor->rows, grain, compare_rows, &differences));
    *out = sum_rows(source, rows);
    return OK;
}

status_t measure_budgeted_weight_error(quant_source_t *source, const encoded_t *tensor,
                                       quantization_error_t *parts, weight_error_t *weight_error) {
    const balance_t *balance;
    TRY(quant_source_balance(source, &balance));
    AUTO_FREE row_error_t *rows = NULL;
    if (weight_error)
        TRY(ALLOCATE(rows, tensor->rows));
    const comparison_t comparison = {source, tensor, rows};
    const row_reader_t differences = difference_rows(&comparison);
    TRY(measure_quantization_error(&differences, balance, parts));
    if (weight_error)
        *weight_error = sum_rows(source, rows);
    return OK;
}
