/* Takes a band of rows through the Hessian's blocks, from the last to the first. A GEMM brings the
 * errors so far into the next block, which block_rounding.h then rounds row by row. */
#include "weights/quantize/error_feedback.h"

#include "base/parallel.h"
#include "weights/quantize/block_rounding.h"
#include "weights/quantize/wide_float.h"

enum { BAND_ROWS = 96 };

bool benefits_from_feedback(const format_t *format) {
    return format->structure != STRUCTURE_LOW_RANK &&
           (format->base.sparse || !is_wide_float(&format->base));
}

bool can_feed_back_errors(const hessian_t *hessian, const format_t *format) {
    return hessian && hessian->matrix.values && benefits_from_feedback(format);
}

typedef struct {
    const row_reader_t *weights;
    const hessian_t *hessian;
    encoded_t *tensor;
} feedback_t;

typedef struct {
    size_t first_row;
    matrix_t weights;
    f64_matrix_t errors;            /* each weight less its rounded value, in the Hessian's order */
    matrix_t wide_values, outliers; /* which are stored once their rows are whole */
} band_t;

static void band_free(band_t *band) {
    matrix_free(&band->weights);
    free(band->errors.values);
    matrix_free(&band->wide_values);
    matrix_free(&band->outliers);
}

static status_t band_create(const feedback_t *feedback, size_t first, size_t last, band_t *out) {
    const encoded_t *tensor = feedback->tensor;
    const size_t rows = last - first;
    *out = (band_t){first, .errors = {NULL, rows, tensor->cols, tensor->cols}};
    TRY(rows_read(feedback->weights, first, last, &out->weights));
    TRY(ALLOCATE(out->errors.values, rows * tensor->cols));
    if (is_wide_float(&tensor->format.base))
        TRY(matrix_create(rows, stored_cols(&tensor->parts[0].shape), &out->wide_values));
    return tensor->format.inner_dim ? matrix_create(rows, tensor->format.inner_dim, &out->outliers)
                                    : OK;
}

/* The block that ends at position `end` of the Hessian's order. */
static void describe_block(const feedback_t *feedback, size_t end, feedback_block_t *out) {
    const hessian_t *hessian = feedback->hessian;
    const encoded_t *tensor = feedback->tensor;
    const float *column_scales = tensor->parts[0].column_scales;
    out->first_col = (size_t)hessian->order[end - 1] / FEEDBACK_BLOCK * FEEDBACK_BLOCK;
    out->count = min_size(FEEDBACK_BLOCK, tensor->cols - out->first_col);
    for (size_t i = 0; i < out->count; i++) {
        const size_t position = end - 1 - i, col = hessian->order[position];
        const double *factors = hessian->matrix.values + position * hessian->cols;
        block_column_t *column = &out->columns[i];
        *column = (block_column_t){.col = col,
                                   .importance = hessian->importance[col],
                                   .scale = column_scales ? column_scales[col] : 1,
                                   .outlier_index = NOT_AN_OUTLIER};
        for (size_t j = 0; j < i; j++)
            column->feedback[j] = (float)factors[end - 1 - j];
        for (size_t j = 0; j < tensor->format.inner_dim; j++)
            if (tensor->parts[1].gather_indices[j] == col)
                column->outlier_index = j;
    }
}

static void round_band_block(const feedback_t *feedback, const feedback_block_t *block, size_t end,
                             band_t *band) {
    const size_t rows = band->weights.rows, cols = band->weights.cols, start = end - block->count;
    const f64_matrix_t errors = submatrix(band->errors, 0, start, rows, block->count);
    /* Until they are rounded, the block's errors hold what the earlier ones feed into it. */
    if (end < cols)
        add_product_with_transpose(
            submatrix(band->errors, 0, end, rows, cols - end),
            submatrix(feedback->hessian->matrix, start, end, block->count, cols - end), errors);
    for (size_t row = 0; row < rows; row++) {
        double *last_error = errors.values + row * errors.stride + block->count - 1;
        block_row_t values = {.row = band->first_row + row};
        if (band->wide_values.owned)
            values.wide_values = band->wide_values.owned + row * band->wide_values.cols;
        if (band->outliers.owned)
            values.outliers = band->outliers.owned + row * band->outliers.cols;
        for (size_t i = 0; i < block->count; i++) {
            values.weights[i] = matrix_row(&band->weights, row)[block->columns[i].col];
            values.corrections[i] = (float)*(last_error - i);
        }
        round_block(block, &values, &feedback->tensor->parts[0]);
        for (size_t i = 0; i < block->count; i++)
            *(last_error - i) = values.weights[i] - values.rounded[i];
    }
}

static status_t round_band(void *context, size_t first, size_t last) {
    const feedback_t *feedback = context;
    SCOPED(band_free) band_t band = {0};
    TRY(band_create(feedback, first, last, &band));
    feedback_block_t block;
    for (size_t end = feedback->tensor->cols; end > 0; end -= block.count) {
        describe_block(feedback, end, &block);
        round_band_block(feedback, &block, end, &band);
    }
    round_rows_to_wide_float(&band.wide_values, first, &feedback->tensor->parts[0]);
    round_rows_to_wide_float(&band.outliers, first, &feedback->tensor->parts[1]);
    return OK;
}

status_t feed_back_errors(const row_reader_t *weights, const hessian_t *hessian,
                          encoded_t *tensor) {
    return parallel_ranges(tensor->rows, BAND_ROWS, round_band,
                           &(feedback_t){weights, hessian, tensor});
}
