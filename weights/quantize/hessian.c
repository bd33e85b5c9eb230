/* Sums X^T X, damps it, orders its columns and factors it, all within one K x K array. */
#include "weights/quantize/hessian.h"

#include <math.h>

#include "base/parallel.h"
#include "weights/matrix.h"

enum { PENDING_TOKENS = 256 };

/* Other inputs will not be correlated quite as these are, and fewer tokens show more correlations
 * by chance. So the diagonal is raised by this share of itself, and by this much for each column to
 * a token. */
static const double base_damping = 0.04, damping_for_few_tokens = 0.3;
/* A column that is quiet or dead in the data may be huge on a token that the data lacks, so none
 * may be sacrificed for the others. Each gets this share of a typical column's diagonal, and more
 * if there are only a few tokens. */
static const double added_share = 0.3, added_share_for_one_token = 8;
/* Nor may its large weights be clipped for their sake. */
static const double min_importance = 0.8, max_importance = 1e4;

static status_t f64_matrix_create(size_t rows, size_t cols, f64_matrix_t *out) {
    *out = (f64_matrix_t){NULL, rows, cols, cols};
    return ALLOCATE(out->values, rows * cols);
}

status_t hessian_create(size_t cols, bool is_diagonal, hessian_t *out) {
    *out = (hessian_t){.cols = cols};
    TRY(ALLOCATE(out->diagonal, cols));
    if (is_diagonal || cols > MAX_FEEDBACK_COLS)
        return OK;
    TRY(linear_algebra_prepare());
    TRY(f64_matrix_create(PENDING_TOKENS, cols, &out->pending));
    out->pending.rows = 0;
    return f64_matrix_create(cols, cols, &out->matrix);
}

void hessian_free(hessian_t *hessian) {
    free(hessian->diagonal);
    free(hessian->pending.values);
    free(hessian->matrix.values);
    free(hessian->order);
    free(hessian->importance);
    *hessian = (hessian_t){0};
}

static status_t add_pending(hessian_t *hessian) {
    const f64_matrix_t tokens = hessian->pending;
    hessian->pending.rows = 0;
    return tokens.rows ? add_gram_matrix(tokens, 1, hessian->matrix) : OK;
}

/* A token counts in proportion to its norm. By the square of it, a language model's first tokens
 * would drown the rest; and if all counted alike, those first tokens would come out as noise. */
status_t hessian_add(hessian_t *hessian, const float *token) {
    const double squared_norm = dot_product(token, token, hessian->cols);
    if (squared_norm == 0)
        return OK;
    hessian->token_count++;
    const double weight = 1 / sqrt(sqrt(squared_norm));
    for (size_t col = 0; col < hessian->cols; col++)
        hessian->diagonal[col] += (token[col] * weight) * (token[col] * weight);
    if (!hessian->matrix.values)
        return OK;
    double *weighted = hessian->pending.values + hessian->pending.rows++ * hessian->cols;
    for (size_t col = 0; col < hessian->cols; col++)
        weighted[col] = token[col] * weight;
    return hessian->pending.rows == PENDING_TOKENS ? add_pending(hessian) : OK;
}

static status_t median_of_positive(const double *values, size_t count, double *median) {
    AUTO_FREE double *positive = NULL;
    TRY(ALLOCATE(positive, count));
    size_t positive_count = 0;
    for (size_t i = 0; i < count; i++)
        if (values[i] > 0)
            positive[positive_count++] = values[i];
    *median = select_nth(positive, positive_count, (positive_count - 1) / 2);
    return OK;
}

typedef struct {
    double block_sum, value;
    uint32_t col;
} ranked_column_t;

static int compare_columns(const void *left, const void *right) {
    const ranked_column_t *a = left, *b = right;
    if (a->block_sum != b->block_sum)
        return a->block_sum < b->block_sum ? -1 : 1;
    if (a->col / FEEDBACK_BLOCK == b->col / FEEDBACK_BLOCK && a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return a->col < b->col ? -1 : 1;
}

/* The columns with the largest inputs are rounded first, when most others are left to make up for
 * them. This is GPTQ's activation order, applied to whole blocks and then within each. */
static status_t order_columns(hessian_t *hessian) {
    const size_t cols = hessian->cols;
    AUTO_FREE ranked_column_t *ranked = NULL;
    TRY(ALLOCATE(ranked, cols));
    TRY(ALLOCATE(hessian->order, cols));
    for (size_t first = 0; first < cols; first += FEEDBACK_BLOCK) {
        const size_t last = min_size(first + FEEDBACK_BLOCK, cols);
        double sum = 0;
        for (size_t col = first; col < last; col++)
            sum += hessian->diagonal[col];
        for (size_t col = first; col < last; col++)
            ranked[col] = (ranked_column_t){sum, hessian->diagonal[col], (uint32_t)col};
    }
    qsort(ranked, cols, sizeof *ranked, compare_columns);
    for (size_t i = 0; i < cols; i++)
        hessian->order[i] = ranked[i].col;
    return OK;
}

/* These two reorder the upper triangle in place, by way of the lower one. */
static status_t gather_into_lower(void *context, size_t first, size_t last) {
    const hessian_t *hessian = context;
    double *matrix = hessian->matrix.values;
    for (size_t i = first; i < last; i++)
        for (size_t j = 0; j < i; j++) {
            const size_t a = hessian->order[i], b = hessian->order[j];
            matrix[i * hessian->cols + j] = matrix[min_size(a, b) * hessian->cols + max_size(a, b)];
        }
    return OK;
}

static status_t mirror_into_upper(void *context, size_t first, size_t last) {
    const hessian_t *hessian = context;
    double *matrix = hessian->matrix.values;
    for (size_t j = first; j < hessian->cols; j++)
        for (size_t i = first; i < min_size(last, j); i++)
            matrix[i * hessian->cols + j] = matrix[j * hessian->cols + i];
    return OK;
}

/* Leaves R[i][i]^2 in `diagonal`. Rounding to f32 removes what differs between CPUs. */
static status_t normalize_rows(void *context, size_t first, size_t last) {
    hessian_t *hessian = context;
    for (size_t i = first; i < last; i++) {
        double *row = hessian->matrix.values + i * hessian->cols;
        for (size_t j = i + 1; j < hessian->cols; j++)
            row[j] = (float)(row[j] / row[i]);
        hessian->diagonal[hessian->order[i]] = row[i] * row[i];
    }
    return OK;
}

static status_t factor_matrix(hessian_t *hessian) {
    enum { GRAIN = 32 };
    const size_t cols = hessian->cols;
    TRY(add_pending(hessian));
    free(hessian->pending.values);
    hessian->pending.values = NULL;
    TRY(order_columns(hessian));
    TRY(parallel_ranges(cols, GRAIN, gather_into_lower, hessian));
    TRY(parallel_ranges(cols, GRAIN, mirror_into_upper, hessian));
    const double damping =
        base_damping + damping_for_few_tokens * (double)cols / (double)hessian->token_count;
    for (size_t i = 0; i < cols; i++)
        hessian->matrix.values[i * cols + i] = (1 + damping) * hessian->diagonal[hessian->order[i]];
    TRY(cholesky_factor(hessian->matrix));
    return parallel_ranges(cols, GRAIN, normalize_rows, hessian);
}

status_t hessian_factor(hessian_t *hessian) {
    const size_t cols = hessian->cols;
    double typical;
    TRY(median_of_positive(hessian->diagonal, cols, &typical));
    const double share = added_share + added_share_for_one_token / (double)hessian->token_count;
    for (size_t col = 0; col < cols; col++)
        hessian->diagonal[col] += share * typical;
    if (hessian->matrix.values)
        TRY(factor_matrix(hessian));
    TRY(median_of_positive(hessian->diagonal, cols, &typical));
    TRY(ALLOCATE(hessian->importance, cols));
    for (size_t col = 0; col < cols; col++)
        hessian->importance[col] =
            (float)fmin(fmax(hessian->diagonal[col] / typical, min_importance), max_importance);
    return OK;
}
