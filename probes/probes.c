/* The probes that are sums over rows, fused so that each row is read while it is in cache. */
#include "probes/probes.h"

#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"
#include "probes/cardinality.h"
#include "probes/spectrum.h"

const unsigned channel_widths[CHANNEL_WIDTHS] = {3, 4, 6, 8};

typedef struct {
    double energy, magnitude; /* the sums of w^2 and of |w| */
    float peak;
    double tensor_error, channel_errors[CHANNEL_WIDTHS], sparse_error;
    double large_count, large_magnitude; /* of values above the ternary threshold */
} row_sums_t;

typedef struct survey survey_t;
/* `work` has room for a row. */
typedef void row_probe_t(const survey_t *job, const float *values, float *work, row_sums_t *out);

struct survey {
    const matrix_t *weights;
    row_probe_t *pass;
    row_sums_t *rows;
    sparsity_pattern_t pattern;
    float peak, threshold;
};

/* The squared error of symmetric rounding, with ties away from zero. `work` holds a row. */
VECTORIZED static double rounding_error(const float *values, size_t count, float peak,
                                        unsigned bits, float *work) {
    const float top = (float)((1 << (bits - 1)) - 1), scale = peak / top;
    if (scale == 0)
        return dot_product(values, values, count);
    for (size_t i = 0; i < count; i++)
        work[i] = fabsf(values[i]) - scale * (float)(int)(fabsf(values[i]) / scale + 0.5f);
    return dot_product(work, work, count);
}

/* Puts the values that pruning drops in `work`, and zeros elsewhere. */
INLINE void drop_smallest(const float *values, size_t run, size_t kept, float *work) {
    for (size_t i = 0; i < run; i++) {
        size_t beaten_by = 0;
        for (size_t j = 0; j < run; j++)
            beaten_by +=
                j < i ? fabsf(values[j]) >= fabsf(values[i]) : fabsf(values[j]) > fabsf(values[i]);
        work[i] = values[i] * (float)(beaten_by >= kept);
    }
}

VECTORIZED static double pruning_error(const float *values, size_t count,
                                       sparsity_pattern_t pattern, float *work) {
    size_t first = 0;
    for (; pattern.group == 4 && first + 4 <= count; first += 4) /* a constant run unrolls */
        drop_smallest(values + first, 4, pattern.kept, work + first);
    for (; first < count; first += pattern.group)
        drop_smallest(values + first, min_size(pattern.group, count - first), pattern.kept,
                      work + first);
    return dot_product(work, work, count);
}

/* The sum of the magnitudes above `threshold`, and how many there are. */
VECTORIZED static double sum_above(const float *values, size_t count, float threshold, float *work,
                                   double *how_many) {
    for (size_t i = 0; i < count; i++)
        work[i] = fabsf(values[i]) > threshold ? copysignf(1, values[i]) : 0;
    *how_many = dot_product(work, work, count);
    return dot_product(work, values, count);
}

static void first_pass(const survey_t *job, const float *values, float *work, row_sums_t *out) {
    const size_t cols = job->weights->cols;
    double non_zeros;
    out->peak = value_absmax(values, cols);
    out->energy = dot_product(values, values, cols);
    out->magnitude = sum_above(values, cols, 0, work, &non_zeros);
    out->sparse_error = pruning_error(values, cols, job->pattern, work);
    for (size_t i = 0; i < CHANNEL_WIDTHS; i++)
        out->channel_errors[i] = rounding_error(values, cols, out->peak, channel_widths[i], work);
}

/* These need the whole tensor's peak and mean magnitude. */
static void second_pass(const survey_t *job, const float *values, float *work, row_sums_t *out) {
    const size_t cols = job->weights->cols;
    out->tensor_error = rounding_error(values, cols, job->peak, 4, work);
    out->large_magnitude = sum_above(values, cols, job->threshold, work, &out->large_count);
}

static status_t probe_rows(void *context, size_t first, size_t last) {
    const survey_t *job = context;
    AUTO_FREE float *work = NULL;
    TRY(ALLOCATE(work, job->weights->cols));
    for (size_t row = first; row < last; row++)
        job->pass(job, matrix_row(job->weights, row), work, &job->rows[row]);
    return OK;
}

static status_t run_pass(survey_t *job, row_probe_t *pass, row_sums_t *total) {
    job->pass = pass;
    TRY(parallel_ranges(job->weights->rows, grain_for(job->weights->cols), probe_rows, job));
    *total = (row_sums_t){0};
    for (const row_sums_t *row = job->rows; row < job->rows + job->weights->rows; row++) {
        total->peak = fmaxf(total->peak, row->peak);
        total->energy += row->energy;
        total->magnitude += row->magnitude;
        total->tensor_error += row->tensor_error;
        total->sparse_error += row->sparse_error;
        total->large_count += row->large_count;
        total->large_magnitude += row->large_magnitude;
        for (size_t i = 0; i < CHANNEL_WIDTHS; i++)
            total->channel_errors[i] += row->channel_errors[i];
    }
    return OK;
}

status_t probe_matrix(const matrix_t *weights, double budget, probe_results_t *out) {
    AUTO_FREE row_sums_t *rows = NULL;
    TRY(ALLOCATE(rows, weights->rows));
    survey_t job = {.weights = weights, .rows = rows, .pattern = {2, 4}};
    row_sums_t total;
    TRY(run_pass(&job, first_pass, &total));
    job.peak = total.peak;
    job.threshold = (float)(0.7 * total.magnitude / (double)(weights->rows * weights->cols));
    TRY(run_pass(&job, second_pass, &total));

    /* With the large values at their mean magnitude, the error is the energy left unexplained. */
    const double explained = total.large_count > 0
                                 ? total.large_magnitude * total.large_magnitude / total.large_count
                                 : 0;
    *out = (probe_results_t){.frobenius = sqrt(total.energy),
                             .int4_tensor_error = relative_error(total.tensor_error, total.energy),
                             .sparse24_error = relative_error(total.sparse_error, total.energy),
                             .ternary_error =
                                 relative_error(fmax(total.energy - explained, 0), total.energy)};
    for (size_t i = CHANNEL_WIDTHS; i-- > 0;) {
        out->channel_errors[i] = relative_error(total.channel_errors[i], total.energy);
        if (out->channel_errors[i] < budget)
            out->best_bits = channel_widths[i];
    }
    TRY(largest_singular_value(weights, &out->sigma_max));
    out->stable_rank = out->sigma_max > 0 ? total.energy / (out->sigma_max * out->sigma_max) : 0;
    TRY(count_distinct(weights, 1000, MAX_DISTINCT, &out->cardinality));
    TRY(count_distinct(weights, 0, MAX_DISTINCT, &out->exact_cardinality));
    const row_reader_t reader = matrix_rows(weights);
    return summarize_outliers(&reader, NULL, &out->outliers);
}

status_t probe_sparsity(const matrix_t *weights, sparsity_pattern_t pattern, double *error) {
    AUTO_FREE row_sums_t *rows = NULL;
    TRY(ALLOCATE(rows, weights->rows));
    survey_t job = {.weights = weights, .rows = rows, .pattern = pattern};
    row_sums_t total;
    TRY(run_pass(&job, first_pass, &total));
    *error = relative_error(total.sparse_error, total.energy);
    return OK;
}

status_t probe_identity_gap(const matrix_t *in, const matrix_t *out, double *gap) {
    if (in->rows != out->rows || in->cols != out->cols)
        return FAIL(BAD_INPUT,
                    "the input is %zu x %zu and the output %zu x %zu; give one block's activations "
                    "before and after it",
                    in->rows, in->cols, out->rows, out->cols);
    const size_t count = in->rows * in->cols;
    double change = 0;
    for (size_t i = 0; i < count; i++)
        change += pow((double)out->values[i] - in->values[i], 2);
    *gap = relative_error(change, dot_product(in->values, in->values, count));
    return OK;
}
