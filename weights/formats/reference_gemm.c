/* The oracle. */
#include "weights/formats/reference_gemm.h"

#include <math.h>
#include <string.h>

#include "base/parallel.h"

enum { STRIPE_ELEMENTS = 1 << 21, STRIPE_RUN = 8 };

status_t channel_sample_create(size_t rows, size_t cols, channel_sample_t *out) {
    const size_t runs = max_size(STRIPE_ELEMENTS / STRIPE_RUN / cols, 16);
    out->count = min_size(rows, runs * STRIPE_RUN);
    TRY(ALLOCATE(out->channels, out->count));
    for (size_t i = 0; i < out->count; i++)
        out->channels[i] = i + (rows - out->count) * (i / STRIPE_RUN) / (runs - 1);
    return OK;
}

status_t channel_sample_all(size_t rows, channel_sample_t *out) {
    out->count = rows;
    TRY(ALLOCATE(out->channels, rows));
    for (size_t i = 0; i < rows; i++)
        out->channels[i] = i;
    return OK;
}

void channel_sample_free(channel_sample_t *subject) {
    free(subject->channels);
    *subject = (channel_sample_t){0};
}

/* Adds X times every row of `original`, or else some rows of `coded`, to the products. */
typedef struct {
    const row_reader_t *original;
    const part_t *coded;
    const matrix_t *x, *x_magnitudes;
    const channel_sample_t *outputs;
    double *products, *magnitudes;
} multiplication_t;

/* A kernel forms scale * code and the float offset apart, and they can cancel. */
static void take_magnitudes(const part_t *coded, size_t row, float *weights) {
    const part_shape_t *shape = &coded->shape;

    const size_t group = shape->encoding.group ? shape->encoding.group : shape->k;
    for (size_t col = 0; col < shape->k; col++)
        weights[col] = fabsf(weights[col]);
    if (shape->encoding.offsets != OFFSETS_FLOAT)
        return;
    const float *offset = coded->offsets + stored_row(coded, row) * groups_per_row(shape);
    for (size_t first = 0; first < shape->k; first += group, offset++)
        for (size_t col = first; col < min_size(first + group, shape->k); col++)
            weights[col] += 2 * fabsf(*offset);
}

typedef struct {
    const multiplication_t *job;
    f64_rows_t x, x_magnitudes;
} widened_t;

static void widened_free(widened_t *subject) {
    f64_rows_free(&subject->x);
    f64_rows_free(&subject->x_magnitudes);
}

static status_t multiply_range(void *context, size_t first, size_t last) {
    const widened_t *inputs = context;
    const multiplication_t *job = inputs->job;
    const size_t cols = job->x->cols, count = last - first, *rows = job->outputs->channels + first;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(job->coded ? matrix_create(count, cols, &block)
                   : rows_read(job->original, first, last, &block));
    float *weights = block.owned;
    for (size_t j = 0; job->coded && j < count; j++)
        part_dequantize_row(job->coded, rows[j], weights + j * cols);
    TRY(add_dot_products(&inputs->x, &block, job->products + first, job->outputs->count));
    if (!job->magnitudes || !job->coded)
        return OK;
    for (size_t j = 0; j < count; j++)
        take_magnitudes(job->coded, rows[j], weights + j * cols);
    return add_dot_products(&inputs->x_magnitudes, &block, job->magnitudes + first,
                            job->outputs->count);
}

static status_t multiply(multiplication_t job) {
    SCOPED(widened_free) widened_t inputs = {.job = &job};
    TRY(f64_rows_create(job.x, &inputs.x));
    if (job.magnitudes)
        TRY(f64_rows_create(job.x_magnitudes, &inputs.x_magnitudes));
    const size_t grain = job.original ? rows_per_block(job.original) : grain_for(job.x->cols);
    return parallel_ranges(job.outputs->count, round_up(grain, 16), multiply_range, &inputs);
}

status_t reference_gemm_original(const row_reader_t *weights, const matrix_t *x,
                                 double **products) {
    SCOPED(channel_sample_free) channel_sample_t all = {0};
    TRY(channel_sample_all(weights->rows, &all));
    TRY(ALLOCATE(*products, x->rows * weights->rows));
    return multiply(
        (multiplication_t){.original = weights, .x = x, .outputs = &all, .products = *products});
}

/* Gathers, scales and rounds X for one part, then adds that part's product. */
static status_t add_part(const part_t *coded, activations_t rounding, const matrix_t *x,
                         const channel_sample_t *outputs, double *products, double *magnitudes) {
    const size_t cols = coded->shape.k;
    SCOPED(matrix_free) matrix_t rounded = {0};
    SCOPED(matrix_free) matrix_t absolute = {0};
    TRY(matrix_create(x->rows, cols, &rounded));
    TRY(matrix_create(x->rows, cols, &absolute));
    for (size_t i = 0; i < x->rows; i++) {
        float *row = rounded.owned + i * cols;
        for (size_t col = 0; col < cols; col++)
            row[col] = matrix_row(x, i)[coded->gather_indices ? coded->gather_indices[col] : col] *
                       (coded->column_scales ? coded->column_scales[col] : 1);
        activations_round(&rounding, row, cols);
        for (size_t col = 0; col < cols; col++)
            absolute.owned[i * cols + col] = fabsf(row[col]);
    }
    return multiply(
        (multiplication_t){NULL, coded, &rounded, &absolute, outputs, products, magnitudes});
}

static status_t add_factors(const encoded_t *tensor, activations_t rounding, const matrix_t *x,
                            const channel_sample_t *outputs, double *products, double *magnitudes) {
    const size_t rank = tensor->format.inner_dim, count = x->rows * rank;
    SCOPED(channel_sample_free) channel_sample_t all = {0};
    TRY(channel_sample_all(rank, &all));
    AUTO_FREE double *inner = NULL;
    TRY(ALLOCATE(inner, 2 * count));
    TRY(add_part(&tensor->parts[0], rounding, x, &all, inner, inner + count));

    AUTO_FREE float *narrow = NULL;
    TRY(ALLOCATE(narrow, 2 * count));
    for (size_t i = 0; i < 2 * count; i++)
        narrow[i] = (float)inner[i];
    const matrix_t values = {x->rows, rank, narrow, NULL};
    const matrix_t bounds = {x->rows, rank, narrow + count, NULL};
    return multiply((multiplication_t){NULL, &tensor->parts[1], &values, &bounds, outputs, products,
                                       magnitudes});
}

status_t reference_gemm_encoded(const encoded_t *tensor, const activations_t *rounding,
                                const matrix_t *x, const channel_sample_t *outputs,
                                double *products, double *magnitudes) {
    memset(products, 0, x->rows * outputs->count * sizeof *products);
    if (magnitudes)
        memset(magnitudes, 0, x->rows * outputs->count * sizeof *magnitudes);
    if (tensor->format.structure == STRUCTURE_LOW_RANK)
        return add_factors(tensor, *rounding, x, outputs, products, magnitudes);
    for (size_t i = 0; i < tensor->part_count; i++)
        TRY(add_part(&tensor->parts[i], activations_of_part(rounding, i), x, outputs, products,
                     magnitudes));
    return OK;
}

double relative_output_error(const double *wanted, const float *got, size_t count) {
    error_sums_t apart = {0};
    for (size_t i = 0; i < count; i++)
        error_sums_add(&apart, wanted[i], got[i]);
    return relative_error(apart.error, apart.norm);
}
