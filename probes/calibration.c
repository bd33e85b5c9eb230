/* Reads calibration data. */
#include "probes/calibration.h"

#include <string.h>

#include "base/random.h"

enum { MOST_ROWS = 512, DEFAULT_ROWS = 32, OUTLIER_SPACING = 512 };
static const float outlier_gain = 30;

static status find_tensor(const tensor_file *file, const char *name, const stored_tensor **found) {
    *found = file->count == 1 ? file->tensors : tensor_file_find(file, name);
    if (*found)
        return OK;
    return FAIL(BAD_INPUT,
                "it has no tensor called '%s'; store each layer's inputs under the name "
                "of its weights",
                name);
}

/* The limits keep a dead channel from being ignored, and column scales within a factor of 32. */
static status measure_importance(const row_reader *x, float *importance) {
    AUTO_FREE double *squares = NULL;
    TRY(ALLOCATE(squares, x->cols));
    SCOPED(row_cursor_free) row_cursor cursor = {.reader = x};
    for (size_t row = 0; row < x->rows; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        for (size_t col = 0; col < x->cols; col++)
            squares[col] += (double)values[col] * values[col];
    }
    double log_sum = 0, live = 0;
    for (size_t col = 0; col < x->cols; col++) {
        log_sum += squares[col] > 0 ? log(squares[col]) : 0;
        live += squares[col] > 0;
    }
    if (live == 0)
        return FAIL(BAD_INPUT, "it holds nothing but zeros; record the layer's real inputs");
    for (size_t col = 0; col < x->cols; col++)
        importance[col] = (float)fmin(fmax(squares[col] / exp(log_sum / live), 1e-4), 1e4);
    return OK;
}

status calibration_load(const tensor_file *file, const char *tensor_name, size_t cols,
                        calibration *out) {
    const stored_tensor *stored;
    TRY(find_tensor(file, tensor_name, &stored));
    row_reader all;
    TRY(tensor_rows(stored, &all));
    if (all.cols != cols || all.rows == 0)
        return FAIL(BAD_INPUT,
                    "it is %zu x %zu, but the weights need one or more rows of %zu inputs",
                    all.rows, all.cols, cols);
    TRY(rows_require_finite(&all));
    TRY(ALLOCATE(out->importance, cols));
    TRY(measure_importance(&all, out->importance));

    const size_t count = min_size(all.rows, MOST_ROWS);
    TRY(matrix_create(count, cols, &out->x));
    for (size_t i = 0; i < count; i++) {
        const size_t row = i * all.rows / count;
        TRY(rows_copy(&all, row, row + 1, out->x.owned + i * cols));
    }
    return OK;
}

void calibration_free(calibration *subject) {
    matrix_free(&subject->x);
    free(subject->importance);
    *subject = (calibration){0};
}

status default_activations(size_t cols, matrix *out) {
    TRY(matrix_create(DEFAULT_ROWS, cols, out));
    random_source random = {1};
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
