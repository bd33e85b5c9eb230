/* Scales rows as they are read. */
#include "weights/import/rescale.h"

#include <math.h>

#include "weights/import/module.h"

status_t scaled_rows_create(const row_reader_t *stored, float multiplier, scaled_rows_t *out) {
    *out = (scaled_rows_t){.stored = *stored};
    TRY(ALLOCATE(out->row_scales, stored->rows));
    TRY(ALLOCATE(out->col_scales, stored->cols));
    for (size_t row = 0; row < stored->rows; row++)
        out->row_scales[row] = multiplier;
    for (size_t col = 0; col < stored->cols; col++)
        out->col_scales[col] = 1;
    return OK;
}

void scaled_rows_free(scaled_rows_t *rows) {
    free(rows->row_scales);
    free(rows->col_scales);
    *rows = (scaled_rows_t){0};
}

/* Adds each value's square to squares[row * row_pitch + col * col_pitch]. */
static status_t sum_squares(const row_reader_t *reader, size_t row_pitch, size_t col_pitch,
                            double *squares) {
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = reader};
    for (size_t row = 0; row < reader->rows; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        for (size_t col = 0; col < reader->cols; col++)
            squares[row * row_pitch + col * col_pitch] += (double)values[col] * values[col];
    }
    return OK;
}

status_t scaled_rows_normalize(scaled_rows_t *rows, const stored_tensor_t *magnitudes,
                               bool is_transposed) {
    const size_t count = tensor_element_count(magnitudes);
    const bool is_by_column = count > 1 && (magnitudes->shape[0] == count) == is_transposed;
    AUTO_FREE double *squares = NULL;
    TRY(ALLOCATE(squares, count));
    TRY(sum_squares(&rows->stored, count > 1 && !is_by_column, is_by_column, squares));
    float *scales = is_by_column ? rows->col_scales : rows->row_scales;
    for (size_t i = 0; i < (is_by_column ? rows->stored.cols : rows->stored.rows); i++)
        scales[i] *= (float)(tensor_float_at(magnitudes, i % count) / sqrt(squares[i % count]));
    return OK;
}

row_reader_t scaled_rows_reader(scaled_rows_t *rows) {
    rows->view = (scaled_view_t){&rows->stored, rows->row_scales, rows->col_scales};
    return scaled_view_rows(&rows->view);
}
