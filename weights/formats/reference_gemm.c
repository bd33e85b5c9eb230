/* The reference GEMM, in f64. */
#include "weights/formats/reference_gemm.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/parallel.h"

enum { SAMPLE_ELEMENTS = 1 << 21, SAMPLE_RUN = 8 };

status_t channel_sample_create(size_t n, size_t k, channel_sample_t *out) {
    const size_t runs = max_size(SAMPLE_ELEMENTS / SAMPLE_RUN / k, 16);
    out->count = min_size(n, runs * SAMPLE_RUN);
    TRY(ALLOCATE(out->channels, out->count));
    for (size_t i = 0; i < out->count; i++)
        out->channels[i] = i + (n - out->count) * (i / SAMPLE_RUN) / (runs - 1);
    return OK;
}

status_t channel_sample_all(size_t n, channel_sample_t *out) {
    out->count = n;
    TRY(ALLOCATE(out->channels, n));
    for (size_t i = 0; i < n; i++)
        out->channels[i] = i;
    return OK;
}

void channel_sample_free(channel_sample_t *sample) {
    free(sample->channels);
    *sample = (channel_sample_t){0};
}

/* Adds X times every output channel of `original`, or else some of `part`, to the products. */
typedef struct {
    const row_reader_t *original;
    const part_t *part;
    const matrix_t *x, *x_magnitudes;
    const channel_sample_t *outputs;
    double *products, *magnitudes;
    activations_t rounding;
} gemm_t;

/* Tolerances are multiples of 2^-24 of the magnitudes. So this makes each operand that is not zero
 * uncertain by the smallest normal float, and changes no magnitude above 2^-77. */
static void allow_for_flushing(float *magnitudes, size_t count) {
    for (size_t i = 0; i < count; i++)
        magnitudes[i] += magnitudes[i] > 0 ? 0x1p24f * FLT_MIN : 0;
}

/* A kernel forms scale * code and the float offset apart, and they can cancel. */
static void to_term_magnitudes(const part_t *part, size_t channel, float *weights) {
    const part_shape_t *shape = &part->shape;

    const size_t group = shape->encoding.group ? shape->encoding.group : shape->k;
    for (size_t col = 0; col < shape->k; col++)
        weights[col] = fabsf(weights[col]);
    if (shape->encoding.offsets != OFFSETS_FLOAT)
        return;
    const float *offset = part->offsets + stored_row(part, channel) * groups_per_row(shape);
    for (size_t first = 0; first < shape->k; first += group, offset++)
        for (size_t col = first; col < min_size(first + group, shape->k); col++)
            weights[col] += 2 * fabsf(*offset);
}

/* A kernel's rounding of W to int16 errs in proportion to the largest value that a block holds, or
 * that its table could give. Zero stays zero. */
static void allow_for_int16(const part_t *part, size_t channel, size_t block, float *magnitudes) {
    const part_shape_t *shape = &part->shape;
    const encoding_t *encoding = &shape->encoding;
    const float largest_entry =
        has_int16_table(encoding) ? value_absmax(part->tables, (size_t)1 << encoding->bits) : 0;
    const float *scales = part->scales + stored_row(part, channel) * groups_per_row(shape);
    for (size_t first = 0; first < shape->k; first += block) {
        const size_t count = min_size(block, shape->k - first);
        const float scale = scales[encoding->group ? first / encoding->group : 0];
        const float largest =
            fmaxf(value_absmax(magnitudes + first, count), largest_entry * fabsf(scale));
        for (size_t col = first; col < first + count; col++)
            magnitudes[col] = magnitudes[col] > 0 ? largest : 0;
    }
}

typedef struct {
    const gemm_t *gemm;
    f64_rows_t x, x_magnitudes;
} f64_inputs_t;

static void f64_inputs_free(f64_inputs_t *inputs) {
    f64_rows_free(&inputs->x);
    f64_rows_free(&inputs->x_magnitudes);
}

static status_t multiply_range(void *context, size_t first, size_t last) {
    const f64_inputs_t *inputs = context;
    const gemm_t *job = inputs->gemm;
    const size_t k = job->x->cols, count = last - first, *channels = job->outputs->channels + first;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(job->part ? matrix_create(count, k, &block)
                  : rows_read(job->original, first, last, &block));
    float *weights = block.owned;
    for (size_t j = 0; job->part && j < count; j++)
        part_dequantize_row(job->part, channels[j], weights + j * k);
    TRY(add_dot_products(&inputs->x, &block, job->products + first, job->outputs->count));
    if (!job->magnitudes || !job->part)
        return OK;
    for (size_t j = 0; j < count; j++)
        to_term_magnitudes(job->part, channels[j], weights + j * k);
    for (size_t j = 0; job->rounding.kind == ACTIVATIONS_INT16 && j < count; j++)
        allow_for_int16(job->part, channels[j], job->rounding.block, weights + j * k);
    if (job->rounding.kind == ACTIVATIONS_BF16 || job->rounding.kind == ACTIVATIONS_INT16)
        allow_for_flushing(weights, count * k);
    return add_dot_products(&inputs->x_magnitudes, &block, job->magnitudes + first,
                            job->outputs->count);
}

static status_t multiply(gemm_t job) {
    SCOPED(f64_inputs_free) f64_inputs_t inputs = {.gemm = &job};
    TRY(f64_rows_create(job.x, &inputs.x));
    if (job.magnitudes)
        TRY(f64_rows_create(job.x_magnitudes, &inputs.x_magnitudes));
    const size_t grain = job.original ? rows_per_block(job.original) : grain_for(job.x->cols);
    return parallel_ranges(job.outputs->count, round_up(grain, 16), multiply_range, &inputs);
}

status_t reference_gemm_original(const row_reader_t *weights, const matrix_t *x,
                                 double **products) {
    SCOPED(channel_sample_free) channel_sample_t all_channels = {0};
    TRY(channel_sample_all(weights->rows, &all_channels));
    TRY(ALLOCATE(*products, x->rows * weights->rows));
    return multiply(
        (gemm_t){.original = weights, .x = x, .outputs = &all_channels, .products = *products});
}

/* Gathers, scales and rounds X for one part, then adds that part's product. */
static status_t add_part(const part_t *part, activations_t rounding, const matrix_t *x,
                         const channel_sample_t *outputs, double *products, double *magnitudes) {
    const size_t k = part->shape.k;
    SCOPED(matrix_free) matrix_t rounded = {0};
    SCOPED(matrix_free) matrix_t absolute = {0};
    TRY(matrix_create(x->rows, k, &rounded));
    TRY(matrix_create(x->rows, k, &absolute));
    for (size_t i = 0; i < x->rows; i++) {
        float *token = rounded.owned + i * k;
        for (size_t col = 0; col < k; col++)
            token[col] = matrix_row(x, i)[part->gather_indices ? part->gather_indices[col] : col] *
                         (part->column_scales ? part->column_scales[col] : 1);
        activations_round(&rounding, token, k);
        for (size_t col = 0; col < k; col++)
            absolute.owned[i * k + col] = fabsf(token[col]);
    }
    if (rounding.kind == ACTIVATIONS_BF16)
        allow_for_flushing(absolute.owned, x->rows * k);
    return multiply(
        (gemm_t){NULL, part, &rounded, &absolute, outputs, products, magnitudes, rounding});
}

static status_t add_factors(const encoded_t *tensor, activations_t rounding, const matrix_t *x,
                            const channel_sample_t *outputs, double *products, double *magnitudes) {
    const size_t rank = tensor->format.inner_dim, count = x->rows * rank;
    SCOPED(channel_sample_free) channel_sample_t all_channels = {0};
    TRY(channel_sample_all(rank, &all_channels));
    AUTO_FREE double *inner = NULL;
    TRY(ALLOCATE(inner, 2 * count));
    TRY(add_part(&tensor->parts[0], rounding, x, &all_channels, inner, inner + count));

    AUTO_FREE float *narrow = NULL;
    TRY(ALLOCATE(narrow, 2 * count));
    for (size_t i = 0; i < 2 * count; i++)
        narrow[i] = (float)inner[i];
    const matrix_t values = {x->rows, rank, narrow, NULL};
    const matrix_t bounds = {x->rows, rank, narrow + count, NULL};
    return multiply(
        (gemm_t){NULL, &tensor->parts[1], &values, &bounds, outputs, products, magnitudes, {0}});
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

double relative_output_error(const double *expected, const float *actual, size_t count) {
    error_sums_t sums = {0};
    for (size_t i = 0; i < count; i++)
        error_sums_add(&sums, expected[i], actual[i]);
    return relative_error(sums.error, sums.norm);
}
