/* The probes that are sums over rows, fused so that each row is read while it is in cache. */
#include "probes/probes.h"

#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"
#include "probes/cardinality.h"
#include "probes/spectrum.h"

const unsigned channel_widths[CHANNEL_WIDTHS] = {3, 4, 6, 8};

typedef struct {
    double squared_norm, abs_sum; /* the sums of w^2 and of |w| */
    float absmax;
    double tensor_error, channel_errors[CHANNEL_WIDTHS], sparse_error;
    double large_count, large_abs_sum; /* of values above the ternary threshold */
} row_sums_t;

typedef struct probe_pass probe_pass_t;
/* `scratch` has room for a row. */
typedef void row_probe_t(const probe_pass_t *pass, const float *values, float *scratch,
                         row_sums_t *out);

struct probe_pass {
    const matrix_t *weights;
    row_probe_t *probe;
    row_sums_t *rows;
    sparsity_pattern_t pattern;
    float absmax, threshold;
};

/* The squared error of symmetric rounding, with ties away from zero. `scratch` holds a row. */
VECTORIZED static double rounding_error(const float *values, size_t count, float absmax,
                                        unsigned bits, float *scratch) {
    const float max_code = (float)((1 << (bits - 1)) - 1), scale = absmax / max_code;
    if (scale == 0)
        return dot_product(values, values, count);
    for (size_t i = 0; i < count; i++)
        scratch[i] = fabsf(values[i]) - scale * (float)(int)(fabsf(values[i]) / scale + 0.5f);
    return dot_product(scratch, scratch, count);
}

/* Puts the values that pruning drops in `scratch`, and zeros elsewhere. */
INLINE void drop_smallest(const float *values, size_t group, size_t kept, float *scratch) {
    for (size_t i = 0; i < group; i++) {
        size_t larger_count = 0;
        for (size_t j = 0; j < group; j++)
            larger_count +=
                j < i ? fabsf(values[j]) >= fabsf(values[i]) : fabsf(values[j]) > fabsf(values[i]);
        scratch[i] = values[i] * (float)(larger_count >= kept);
    }
}

VECTORIZED static double pruning_error(const float *values, size_t count,
                                       sparsity_pattern_t pattern, float *scratch) {
    size_t first = 0;
    for (; pattern.group == 4 && first + 4 <= count; first += 4) /* a constant size unrolls */
        drop_smallest(values + first, 4, pattern.kept, scratch + first);
    for (; first < count; first += pattern.group)
        drop_smallest(values + first, min_size(pattern.group, count - first), pattern.kept,
                      scratch + first);
    return dot_product(scratch, scratch, count);
}

/* The sum of the magnitudes above `threshold`, and how many there are. */
VECTORIZED static double sum_above(const float *values, size_t count, float threshold,
                                   float *scratch, double *count_above) {
    for (size_t i = 0; i < count; i++)
        scratch[i] = fabsf(values[i]) > threshold ? copysignf(1, values[i]) : 0;
    *count_above = dot_product(scratch, scratch, count);
    return dot_product(scratch, values, count);
}

static void first_pass(const probe_pass_t *pass, const float *values, float *scratch,
                       row_sums_t *out) {
    const size_t cols = pass->weights->cols;
    double non_zeros;
    out->absmax = value_absmax(values, cols);
    out->squared_norm = dot_product(values, values, cols);
    out->abs_sum = sum_above(values, cols, 0, scratch, &non_zeros);
    out->sparse_error = pruning_error(values, cols, pass->pattern, scratch);
    for (size_t i = 0; i < CHANNEL_WIDTHS; i++)
        out->channel_errors[i] =
            rounding_error(values, cols, out->absmax, channel_widths[i], scratch);
}

/* These need the whole tensor's absmax and mean magnitude. */
static void second_pass(const probe_pass_t *pass, const float *values, float *scratch,
                        row_sums_t *out) {
    const size_t cols = pass->weights->cols;
    out->tensor_error = rounding_error(values, cols, pass->absmax, 4, scratch);
    out->large_abs_sum = sum_above(values, cols, pass->threshold, scratch, &out->large_count);
}

static status_t probe_rows(void *context, size_t first, size_t last) {
    const probe_pass_t *pass = context;
    AUTO_FREE float *scratch = NULL;
    TRY(ALLOCATE(scratch, pass->weights->cols));
    for (size_t row = first; row < last; row++)
        pass->probe(pass, matrix_row(pass->weights, row), scratch, &pass->rows[row]);
    return OK;
}

static status_t run_pass(probe_pass_t *pass, row_probe_t *probe, row_sums_t *total) {
    pass->probe = probe;
    TRY(parallel_ranges(pass->weights->rows, grain_for(pass->weights->cols), probe_rows, pass));
    *total = (row_sums_t){0};
    for (const row_sums_t *row = pass->rows; row < pass->rows + pass->weights->rows; row++) {
        total->absmax = fmaxf(total->absmax, row->absmax);
        total->squared_norm += row->squared_norm;
        total->abs_sum += row->abs_sum;
        total->tensor_error += row->tensor_error;
        total->sparse_error += row->sparse_error;
        total->large_count += row->large_count;
        total->large_abs_sum += row->large_abs_sum;
        for (size_t i = 0; i < CHANNEL_WIDTHS; i++)
            total->channel_errors[i] += row->channel_errors[i];
    }
    return OK;
}

status_t probe_matrix(const matrix_t *weights, double budget, probe_results_t *out) {
    AUTO_FREE row_sums_t *rows = NULL;
    TRY(ALLOCATE(rows, weights->rows));
    probe_pass_t pass = {.weights = weights, .rows = rows, .pattern = {2, 4}};
    row_sums_t total;
    TRY(run_pass(&pass, first_pass, &total));
    pass.absmax = total.absmax;
    pass.threshold = (float)(0.7 * total.abs_sum / (double)(weights->rows * weights->cols));
    TRY(run_pass(&pass, second_pass, &total));

    /* With the large values at their mean magnitude, the error is the part of the squared norm that
     * they leave unexplained. */
    const double explained =
        total.large_count > 0 ? total.large_abs_sum * total.large_abs_sum / total.large_count : 0;
    *out = (probe_results_t){
        .frobenius = sqrt(total.squared_norm),
        .int4_tensor_error = relative_error(total.tensor_error, total.squared_norm),
        .sparse24_error = relative_error(total.sparse_error, total.squared_norm),
        .ternary_error =
            relative_error(fmax(total.squared_norm - explained, 0), total.squared_norm)};
    for (size_t i = CHANNEL_WIDTHS; i-- > 0;) {
        out->channel_errors[i] = relative_error(total.channel_errors[i], total.squared_norm);
        if (out->channel_errors[i] < budget)
            out->best_bits = channel_widths[i];
    }
    TRY(largest_singular_value(weights, &out->sigma_max));
    out->stable_rank =
        out->sigma_max > 0 ? total.squared_norm / (out->sigma_max * out->sigma_max) : 0;
    TRY(count_distinct(weights, 1000, MAX_DISTINCT, &out->cardinality));
    TRY(count_distinct(weights, 0, MAX_DISTINCT, &out->exact_cardinality));
    const row_reader_t reader = matrix_rows(weights);
    AUTO_FREE float *column_absmax = NULL;
    TRY(rows_column_absmax(&reader, &column_absmax));
    return summarize_outliers(&reader, column_absmax, NULL, &out->outliers);
}

status_t probe_sparsity(const matrix_t *weights, sparsity_pattern_t pattern, double *error) {
    AUTO_FREE row_sums_t *rows = NULL;
    TRY(ALLOCATE(rows, weights->rows));
    probe_pass_t pass = {.weights = weights, .rows = rows, .pattern = pattern};
    row_sums_t total;
    TRY(run_pass(&pass, first_pass, &total));
    *error = relative_error(total.sparse_error, total.squared_norm);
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
