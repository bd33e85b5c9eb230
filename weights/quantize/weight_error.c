/* Measures how far an encoding is from its source. */
#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"
#include "weights/quantize/source.h"

typedef struct {
    double error, weighted_error, weighted_energy;
    bool exact;
} row_fidelity_t;

typedef struct {
    const quant_source_t *subject;
    const encoded_t *tensor;
    row_fidelity_t *rows;
} comparison_t;

/* Turns `decoded` into the differences. */
VECTORIZED static bool subtract(const float *original, float *decoded, size_t count,
                                exact_tolerance_t allowed) {
    int strays = 0;
    for (size_t i = 0; i < count; i++) {
        decoded[i] -= original[i];
        strays |= !(fabsf(decoded[i]) <= tolerance_at(allowed, original[i]));
    }
    return !strays;
}

static double weighted_energy(const float *values, const float *importance, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i] * importance[i];
    return sum;
}

static status_t compare_rows(void *context, size_t first, size_t last) {
    const comparison_t *job = context;
    const quant_source_t *subject = job->subject;
    const size_t cols = subject->weights.cols;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&subject->weights, first, last, &block));
    AUTO_FREE float *decoded = NULL;
    TRY(ALLOCATE(decoded, (last - first) * cols));
    TRY(encoded_dequantize_rows(job->tensor, first, last, decoded));
    for (size_t row = first; row < last; row++) {
        const float *original = matrix_row(&block, row - first);
        float *difference = decoded + (row - first) * cols;
        row_fidelity_t *out = &job->rows[row];
        out->exact = subtract(original, difference, cols, subject->precision);
        out->error = out->weighted_error = dot_product(difference, difference, cols);
        out->weighted_energy = subject->row_squared_norms[row];
        if (subject->importance) {
            out->weighted_error = weighted_energy(difference, subject->importance, cols);
            out->weighted_energy = weighted_energy(original, subject->importance, cols);
        }
    }
    return OK;
}

status_t measure_weight_error(const quant_source_t *subject, const encoded_t *tensor,
                              weight_error_t *out) {
    AUTO_FREE row_fidelity_t *rows = NULL;
    TRY(ALLOCATE(rows, tensor->rows));
    comparison_t job = {subject, tensor, rows};
    const size_t grain = max_size(encoded_rows_per_task(tensor), rows_per_block(&subject->weights));
    TRY(parallel_ranges(tensor->rows, grain, compare_rows, &job));

    row_fidelity_t sum = {.exact = true};
    double drawn_error = 0, drawn_squares = 0, drawn_energy = 0;
    for (size_t row = 0; row < tensor->rows; row++) {
        sum.error += rows[row].error;
        sum.weighted_error += rows[row].weighted_error;
        sum.weighted_energy += rows[row].weighted_energy;
        sum.exact &= rows[row].exact;
        if (subject->row_squared_norms[row] > 0) { /* dividing undoes the bias of the draw */
            const double share = rows[row].weighted_error / subject->row_squared_norms[row];
            drawn_error += share;
            drawn_squares += share * share;
            drawn_energy += rows[row].weighted_energy / subject->row_squared_norms[row];
        }
    }
    const double estimate = relative_error(drawn_error, drawn_energy);
    const double deviation =
        sqrt(fmax(drawn_squares - drawn_error * drawn_error / (double)tensor->rows, 0));
    *out = (weight_error_t){relative_error(sum.error, subject->squared_norm),
                            relative_error(sum.weighted_error, sum.weighted_energy), estimate,
                            relative_error(drawn_error + deviation, drawn_energy) - estimate,
                            sum.exact};
    return OK;
}

static status_t read_differences(const row_reader_t *self, size_t first, size_t last,
                                 float *values) {
    const comparison_t *job = self->context;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&job->subject->weights, first, last, &block));
    TRY(encoded_dequantize_rows(job->tensor, first, last, values));
    subtract(block.values, values, block.rows * block.cols, job->subject->precision);
    return OK;
}

status_t source_error(quant_source_t *from, const encoded_t *tensor, quantization_error_t *out) {
    const balance_t *sizes;
    TRY(quant_source_balance(from, &sizes));
    const comparison_t job = {from, tensor, NULL};
    const row_reader_t differences = {tensor->rows, tensor->cols, .read = read_differences,
                                      .context = &job};
    return measure_quantization_error(&differences, sizes, out);
}
