/* Reads calibration data. */
#include "probes/select/calibration.h"

#include <string.h>

#include "base/random.h"

enum { MAX_ROWS = 512, MAX_EXTREME_ROWS = 32, DEFAULT_ROWS = 32, OUTLIER_SPACING = 512 };
static const float outlier_gain = 30;

static status_t find_tensor(const tensor_file_t *file, const char *name,
                            const stored_tensor_t **found) {
    *found = file->count == 1 ? file->tensors : tensor_file_find(file, name);
    if (*found)
        return OK;
    return FAIL(BAD_INPUT,
                "it has no tensor called '%s'; store each layer's inputs under the name "
                "of its weights",
                name);
}

/* What one column of X held. */
typedef struct {
    double energy;
    double shares; /* of each token's own energy, summed */
    float peak;
    size_t peak_row;
} channel_t;

static status_t survey_channels(const row_reader_t *x, channel_t *channels) {
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = x};
    for (size_t row = 0; row < x->rows; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        const double token_energy = dot_product(values, values, x->cols);
        for (size_t col = 0; token_energy > 0 && col < x->cols; col++) {
            const double square = (double)values[col] * values[col];
            channel_t *own = &channels[col];
            own->energy += square;
            own->shares += square / token_energy;
            own->peak_row = fabsf(values[col]) > own->peak ? row : own->peak_row;
            own->peak = fmaxf(own->peak, fabsf(values[col]));
        }
    }
    return OK;
}

/* Half is a channel's share of all the energy, which the largest tokens decide, and half its share
 * of the typical token's.
 *
 * A typical channel's importance is then added to each. One that is quiet in the data may be huge
 * on a token that the data lacks, as on a sequence's first, so none may be given up for the others.
 * The cap keeps column scales within a factor of 32. */
static status_t measure_importance(const channel_t *channels, size_t cols, float *importance) {
    double energy = 0, shares = 0, log_sum = 0, live = 0;
    for (size_t col = 0; col < cols; col++) {
        energy += channels[col].energy;
        shares += channels[col].shares;
    }
    if (energy == 0)
        return FAIL(BAD_INPUT, "it holds nothing but zeros; record the layer's real inputs");
    for (size_t col = 0; col < cols; col++) {
        importance[col] = (float)(channels[col].energy / energy + channels[col].shares / shares);
        log_sum += importance[col] > 0 ? log((double)importance[col]) : 0;
        live += importance[col] > 0;
    }
    const double typical = exp(log_sum / live);
    for (size_t col = 0; col < cols; col++)
        importance[col] = (float)fmin((importance[col] / typical + 1) / 2, 1e4);
    return OK;
}

static int compare_peaks(const void *left, const void *right) {
    const channel_t *a = left, *b = right;
    const int order = compare_floats(&b->peak, &a->peak);
    return order ? order : (a->peak_row > b->peak_row) - (a->peak_row < b->peak_row);
}

/* Extreme tokens are too rare for an even sample to meet, so the rows in which the largest channels
 * peak are taken first. Sorts `channels`. */
static status_t sample_rows(const row_reader_t *x, channel_t *channels, matrix_t *out) {
    AUTO_FREE bool *is_taken = NULL;
    TRY(ALLOCATE(is_taken, x->rows));
    qsort(channels, x->cols, sizeof *channels, compare_peaks);
    size_t extreme = 0;
    for (size_t i = 0; i < min_size(x->cols, MAX_EXTREME_ROWS); i++) {
        extreme += !is_taken[channels[i].peak_row];
        is_taken[channels[i].peak_row] = true;
    }
    TRY(matrix_create(min_size(x->rows, MAX_ROWS), x->cols, out));
    const size_t others = x->rows - extreme, wanted = out->rows - extreme;
    for (size_t row = 0, passed = 0, count = 0; row < x->rows; row++) {
        if (!is_taken[row] && passed++ * wanted % others >= wanted)
            continue;
        TRY(rows_copy(x, row, row + 1, out->owned + count++ * x->cols));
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
    AUTO_FREE channel_t *channels = NULL;
    TRY(ALLOCATE(channels, cols));
    TRY(ALLOCATE(out->importance, cols));
    TRY(survey_channels(&all, channels));
    TRY(measure_importance(channels, cols, out->importance));
    return sample_rows(&all, channels, &out->x);
}

void calibration_free(calibration_t *subject) {
    matrix_free(&subject->x);
    free(subject->importance);
    *subject = (calibration_t){0};
}

status_t default_activations(size_t cols, matrix_t *out) {
    TRY(matrix_create(DEFAULT_ROWS, cols, out));
    rng_t random = {1};
    random_fill_gaussian(&random, out->owned, DEFAULT_ROWS * cols);
    const size_t channels = max_size(cols / OUTLIER_SPACING, 1);
    for (size_t i = 0; i < channels; i++) {
        const size_t col =
            i * OUTLIER_SPACING + random_below(&random, min_size(cols, OUTLIER_SPACING));
        for (size_t row = 0; row < DEFAULT_ROWS; row++)
            out->owned[row * cols + col] *= outlier_gain;
    }
    return OK;
}
