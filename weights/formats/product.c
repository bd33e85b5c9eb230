/* The oracle. */
#include "weights/formats/product.h"

#include <math.h>
#include <string.h>

#include "base/parallel.h"

enum { STRIPE_ELEMENTS = 1 << 21, STRIPE_RUN = 8 };

status stripe_create(size_t rows, size_t cols, stripe *out) {
    const size_t runs = max_size(STRIPE_ELEMENTS / STRIPE_RUN / cols, 16);
    out->count = min_size(rows, runs * STRIPE_RUN);
    TRY(ALLOCATE(out->rows, out->count));
    for (size_t i = 0; i < out->count; i++)
        out->rows[i] = i + (rows - out->count) * (i / STRIPE_RUN) / (runs - 1);
    return OK;
}

status stripe_of_all(size_t rows, stripe *out) {
    out->count = rows;
    TRY(ALLOCATE(out->rows, rows));
    for (size_t i = 0; i < rows; i++)
        out->rows[i] = i;
    return OK;
}

void stripe_free(stripe *subject) {
    free(subject->rows);
    *subject = (stripe){0};
}

/* Adds X times every row of `original`, or else some rows of `coded`, to the products. */
typedef struct {
    const row_reader *original;
    const part *coded;
    const matrix *x, *x_magnitudes;
    const stripe *outputs;
    double *products, *magnitudes;
} multiplication;

/* A kernel forms scale * code and the float offset apart, and they can cancel. */
static void take_magnitudes(const part *coded, size_t row, float *weights) {
    const part_shape *shape = &coded->shape;

    const size_t group = shape->encoding.group ? shape->encoding.group : shape->cols;
    for (size_t col = 0; col < shape->cols; col++)
        weights[col] = fabsf(weights[col]);
    if (shape->encoding.offsets != OFFSETS_FLOAT)
        return;
    const float *offset = coded->offsets + held_row(coded, row) * groups_per_row(shape);
    for (size_t first = 0; first < shape->cols; first += group, offset++)
        for (size_t col = first; col < min_size(first + group, shape->cols); col++)
            weights[col] += 2 * fabsf(*offset);
}

typedef struct {
    const multiplication *job;
    wide_rows x, x_magnitudes;
} widened;

static void widened_free(widened *subject) {
    wide_rows_free(&subject->x);
    wide_rows_free(&subject->x_magnitudes);
}

static status multiply_range(void *context, size_t first, size_t last) {
    const widened *inputs = context;
    const multiplication *job = inputs->job;
    const size_t cols = job->x->cols, count = last - first, *rows = job->outputs->rows + first;
    SCOPED(matrix_free) matrix block = {0};
    TRY(job->coded ? matrix_create(count, cols, &block)
                   : rows_read(job->original, first, last, &block));
    float *weights = block.owned;
    for (size_t j = 0; job->coded && j < count; j++)
        part_decode_row(job->coded, rows[j], weights + j * cols);
    TRY(add_dot_products(&inputs->x, &block, job->products + first, job->outputs->count));
    if (!job->magnitudes || !job->coded)
        return OK;
    for (size_t j = 0; j < count; j++)
        take_magnitudes(job->coded, rows[j], weights + j * cols);
    return add_dot_products(&inputs->x_magnitudes, &block, job->magnitudes + first,
                            job->outputs->count);
}

static status multiply(multiplication job) {
    SCOPED(widened_free) widened inputs = {.job = &job};
    TRY(wide_rows_create(job.x, &inputs.x));
    if (job.magnitudes)
        TRY(wide_rows_create(job.x_magnitudes, &inputs.x_magnitudes));
    const size_t grain = job.original ? rows_per_block(job.original) : grain_for(job.x->cols);
    return parallel_ranges(job.outputs->count, round_up(grain, 16), multiply_range, &inputs);
}

status product_of_original(const row_reader *weights, const matrix *x, double **products) {
    SCOPED(stripe_free) stripe all = {0};
    TRY(stripe_of_all(weights->rows, &all));
    TRY(ALLOCATE(*products, x->rows * weights->rows));
    return multiply(
        (multiplication){.original = weights, .x = x, .outputs = &all, .products = *products});
}

/* Gathers, scales and rounds X for one part, then adds that part's product. */
static status add_part(const part *coded, activations rounding, const matrix *x,
                       const stripe *outputs, double *products, double *magnitudes) {
    const size_t cols = coded->shape.cols;
    SCOPED(matrix_free) matrix rounded = {0};
    SCOPED(matrix_free) matrix absolute = {0};
    TRY(matrix_create(x->rows, cols, &rounded));
    TRY(matrix_create(x->rows, cols, &absolute));
    for (size_t i = 0; i < x->rows; i++) {
        float *row = rounded.owned + i * cols;
        for (size_t col = 0; col < cols; col++)
            row[col] = matrix_row(x, i)[coded->columns ? coded->columns[col] : col] *
                       (coded->column_scales ? coded->column_scales[col] : 1);
        activations_round(&rounding, row, cols);
        for (size_t col = 0; col < cols; col++)
            absolute.owned[i * cols + col] = fabsf(row[col]);
    }
    return multiply(
        (multiplication){NULL, coded, &rounded, &absolute, outputs, products, magnitudes});
}

static status add_factors(const encoded *tensor, activations rounding, const matrix *x,
                          const stripe *outputs, double *products, double *magnitudes) {
    const size_t rank = tensor->format.inner, count = x->rows * rank;
    SCOPED(stripe_free) stripe all = {0};
    TRY(stripe_of_all(rank, &all));
    AUTO_FREE double *inner = NULL;
    TRY(ALLOCATE(inner, 2 * count));
    TRY(add_part(&tensor->parts[0], rounding, x, &all, inner, inner + count));

    AUTO_FREE float *narrow = NULL;
    TRY(ALLOCATE(narrow, 2 * count));
    for (size_t i = 0; i < 2 * count; i++)
        narrow[i] = (float)inner[i];
    const matrix values = {x->rows, rank, narrow, NULL};
    const matrix bounds = {x->rows, rank, narrow + count, NULL};
    return multiply(
        (multiplication){NULL, &tensor->parts[1], &values, &bounds, outputs, products, magnitudes});
}

status product_of_encoded(const encoded *tensor, const activations *rounding, const matrix *x,
                          const stripe *outputs, double *products, double *magnitudes) {
    memset(products, 0, x->rows * outputs->count * sizeof *products);
    if (magnitudes)
        memset(magnitudes, 0, x->rows * outputs->count * sizeof *magnitudes);
    if (tensor->format.structure == LOW_RANK)
        return add_factors(tensor, *rounding, x, outputs, products, magnitudes);
    for (size_t i = 0; i < tensor->part_count; i++)
        TRY(add_part(&tensor->parts[i], activations_of_part(rounding, i), x, outputs, products,
                     magnitudes));
    return OK;
}

double outputs_error(const double *wanted, const float *got, size_t count) {
    output_gap apart = {0};
    for (size_t i = 0; i < count; i++)
        output_gap_add(&apart, wanted[i], got[i]);
    return relative_error(apart.error, apart.norm);
}
