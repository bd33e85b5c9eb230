/* Reads calibration data. */
#include "probes/select/calibration.h"

#include <string.h>

#include "base/random.h"

enum { MAX_TOKENS = 512, MAX_EXTREME_TOKENS = 32, DEFAULT_TOKENS = 32, OUTLIER_SPACING = 512 };
static const float outlier_gain = 30;

static status_t find_tensor(const tensor_file_t *file, const char *name,
                            const stored_tensor_t **tensor) {
    *tensor = file->count == 1 ? file->tensors : tensor_file_find(file, name);
    if (*tensor)
        return OK;
    return FAIL(BAD_INPUT,
                "it has no tensor called '%s'; store each layer's inputs under the name "
                "of its weights",
                name);
}

/* Statistics of one input channel. */
typedef struct {
    double sum_squares;
    double sum_token_fractions; /* x^2 over its token's squared norm, summed */
    float absmax;
    size_t absmax_token;
} channel_statistics_t;

static status_t measure_channels(const row_reader_t *x, channel_statistics_t *channels) {
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = x};
    for (size_t token = 0; token < x->rows; token++) {
        const float *values;
        TRY(row_cursor_get(&cursor, token, &values));
        const double token_squared_norm = dot_product(values, values, x->cols);
        for (size_t col = 0; token_squared_norm > 0 && col < x->cols; col++) {
            const double square = (double)values[col] * values[col];
            channel_statistics_t *channel = &channels[col];
            channel->sum_squares += square;
            channel->sum_token_fractions += square / token_squared_norm;
            channel->absmax_token =
                fabsf(values[col]) > channel->absmax ? token : channel->absmax_token;
            channel->absmax = fmaxf(channel->absmax, fabsf(values[col]));
        }
    }
    return OK;
}

/* A channel's importance is half its fraction of the total sum of squares, which the largest tokens
 * dominate, and half its fraction of the typical token's.
 *
 * A typical channel's importance is then added to each, like GPTQ's damping. A channel that is
 * quiet in the data may be huge on a token that the data lacks, such as a sequence's first, so none
 * may be sacrificed for the others. The cap keeps column scales within a factor of 32. */
static status_t measure_importance(const channel_statistics_t *channels, size_t cols,
                                   float *importance) {
    double sum_squares = 0, sum_token_fractions = 0, log_sum = 0, nonzero_count = 0;
    for (size_t col = 0; col < cols; col++) {
        sum_squares += channels[col].sum_squares;
        sum_token_fractions += channels[col].sum_token_fractions;
    }
    if (sum_squares == 0)
        return FAIL(BAD_INPUT, "it holds nothing but zeros; record the layer's real inputs");
    for (size_t col = 0; col < cols; col++) {
        importance[col] = (float)(channels[col].sum_squares / sum_squares +
                                  channels[col].sum_token_fractions / sum_token_fractions);
        log_sum += importance[col] > 0 ? log((double)importance[col]) : 0;
        nonzero_count += importance[col] > 0;
    }
    const double typical = exp(log_sum / nonzero_count);
    for (size_t col = 0; col < cols; col++)
        importance[col] = (float)fmin((importance[col] / typical + 1) / 2, 1e4);
    return OK;
}

static int compare_absmax(const void *left, const void *right) {
    const channel_statistics_t *a = left, *b = right;
    const int order = compare_floats(&b->absmax, &a->absmax);
    return order ? order
                 : (a->absmax_token > b->absmax_token) - (a->absmax_token < b->absmax_token);
}

/* Extreme tokens are too rare for an even sample to include, so the tokens at which the largest
 * channels have their absmax are taken first. Sorts `channels`. */
static status_t sample_tokens(const row_reader_t *x, channel_statistics_t *channels,
                              matrix_t *out) {
    AUTO_FREE bool *is_taken = NULL;
    TRY(ALLOCATE(is_taken, x->rows));
    qsort(channels, x->cols, sizeof *channels, compare_absmax);
    size_t extreme_count = 0;
    for (size_t i = 0; i < min_size(x->cols, MAX_EXTREME_TOKENS); i++) {
        extreme_count += !is_taken[channels[i].absmax_token];
        is_taken[channels[i].absmax_token] = true;
    }
    TRY(matrix_create(min_size(x->rows, MAX_TOKENS), x->cols, out));
    const size_t others = x->rows - extreme_count, even_count = out->rows - extreme_count;
    for (size_t token = 0, seen = 0, count = 0; token < x->rows; token++) {
        if (!is_taken[token] && seen++ * even_count % others >= even_count)
            continue;
        TRY(rows_copy(x, token, token + 1, out->owned + count++ * x->cols));
    }
    return OK;
}

status_t calibration_load(const tensor_file_t *file, const char *tensor_name, size_t cols,
                          calibration_t *out) {
    const stored_tensor_t *stored;
    TRY(find_tensor(file, tensor_name, &stored));
    row_reader_t all;
    TRY(tensor_rows(stored, &all));
    if (all.cols != cols || all.rows == 0)
        return FAIL(BAD_INPUT,
                    "it is %zu x %zu, but the weights need one or more rows of %zu inputs",
                    all.rows, all.cols, cols);
    TRY(rows_require_finite(&all));
    AUTO_FREE channel_statistics_t *channels = NULL;
    TRY(ALLOCATE(channels, cols));
    TRY(ALLOCATE(out->importance, cols));
    TRY(measure_channels(&all, channels));
    TRY(measure_importance(channels, cols, out->importance));
    return sample_tokens(&all, channels, &out->x);
}

void calibration_free(calibration_t *calibration) {
    matrix_free(&calibration->x);
    free(calibration->importance);
    *calibration = (calibration_t){0};
}

status_t default_activations(size_t cols, matrix_t *out) {
    TRY(matrix_create(DEFAULT_TOKENS, cols, out));
    rng_t rng = {1};
    random_fill_gaussian(&rng, out->owned, DEFAULT_TOKENS * cols);
    const size_t channels = max_size(cols / OUTLIER_SPACING, 1);
    for (size_t i = 0; i < channels; i++) {
        const size_t col =
            i * OUTLIER_SPACING + random_below(&rng, min_size(cols, OUTLIER_SPACING));
        for (size_t token = 0; token < DEFAULT_TOKENS; token++)
            out->owned[token * cols + col] *= outlier_gain;
    }
    return OK;
}
