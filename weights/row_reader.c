/* Reads blocks of rows. */
#include "weights/row_reader.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/parallel.h"

size_t rows_per_block(const row_reader_t *reader) {
    /* A tensor that is stored by columns is read a cache line of each at a time. */
    enum { CACHE_LINE_ROWS = 32, MAX_BLOCK_ELEMENTS = 1 << 20 };
    const size_t min_rows =
        min_size(CACHE_LINE_ROWS, MAX_BLOCK_ELEMENTS / max_size(reader->cols, 1));
    return max_size(grain_for(reader->cols), reader->values ? 1 : min_rows);
}

row_reader_t matrix_rows(const matrix_t *matrix) {
    return (row_reader_t){matrix->rows, matrix->cols, .values = matrix->values};
}

static status_t read_scaled(const row_reader_t *reader, size_t first, size_t last, float *values) {
    const scaled_view_t *view = reader->context;
    TRY(rows_copy(view->rows, first, last, values));
    for (size_t row = first; row < last; row++, values += reader->cols) {
        for (size_t col = 0; view->row_gains && col < reader->cols; col++)
            values[col] *= view->row_gains[row];
        for (size_t col = 0; view->column_gains && col < reader->cols; col++)
            values[col] *= view->column_gains[col];
    }
    return OK;
}

row_reader_t scaled_view_rows(const scaled_view_t *view) {
    return (row_reader_t){view->rows->rows, view->rows->cols, .read = read_scaled, .context = view};
}

status_t rows_copy(const row_reader_t *reader, size_t first, size_t last, float *values) {
    if (!reader->values)
        return reader->read(reader, first, last, values);
    memcpy(values, reader->values + first * reader->cols,
           (last - first) * reader->cols * sizeof *values);
    return OK;
}

status_t rows_read(const row_reader_t *reader, size_t first, size_t last, matrix_t *out) {
    if (reader->values) {
        *out = (matrix_t){last - first, reader->cols, reader->values + first * reader->cols, NULL};
        return OK;
    }
    TRY(matrix_create(last - first, reader->cols, out));
    return reader->read(reader, first, last, out->owned);
}

typedef struct {
    const row_reader_t *reader;
    size_t first_row;
    float *values;
} parallel_read_t;

static status_t read_range(void *context, size_t first, size_t last) {
    const parallel_read_t *parallel_read = context;
    return rows_copy(parallel_read->reader, parallel_read->first_row + first,
                     parallel_read->first_row + last,
                     parallel_read->values + first * parallel_read->reader->cols);
}

status_t rows_read_parallel(const row_reader_t *reader, size_t first, size_t last, matrix_t *out) {
    if (reader->values)
        return rows_read(reader, first, last, out);
    TRY(matrix_create(last - first, reader->cols, out));
    return parallel_ranges(out->rows, rows_per_block(reader), read_range,
                           &(parallel_read_t){reader, first, out->owned});
}

status_t rows_read_all(const row_reader_t *reader, matrix_t *out) {
    return rows_read_parallel(reader, 0, reader->rows, out);
}

typedef struct {
    const row_reader_t *reader;
    block_visitor_t *visit;
    void *context;
} block_loop_t;

static status_t visit_range(void *context, size_t first, size_t last) {
    const block_loop_t *loop = context;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(loop->reader, first, last, &block));
    return loop->visit(loop->context, first, &block);
}

status_t rows_for_each_block(const row_reader_t *reader, block_visitor_t *visit, void *context) {
    return parallel_ranges(reader->rows, rows_per_block(reader), visit_range,
                           &(block_loop_t){reader, visit, context});
}

status_t row_cursor_get(row_cursor_t *cursor, size_t row, const float **values) {
    const row_reader_t *reader = cursor->reader;
    if (row < cursor->first || row >= cursor->first + cursor->block.rows) {
        matrix_free(&cursor->block);
        cursor->first = row;
        TRY(rows_read(reader, row, min_size(row + rows_per_block(reader), reader->rows),
                      &cursor->block));
    }
    *values = matrix_row(&cursor->block, row - cursor->first);
    return OK;
}

void row_cursor_free(row_cursor_t *cursor) {
    matrix_free(&cursor->block);
}

typedef struct {
    float *absmax;
    pthread_mutex_t lock;
} absmax_search_t;

static status_t merge_block_absmax(void *context, size_t first, const matrix_t *block) {
    (void)first;
    absmax_search_t *search = context;
    AUTO_FREE float *block_absmax = NULL;
    TRY(ALLOCATE(block_absmax, block->cols));
    update_column_absmax(block, block_absmax);
    pthread_mutex_lock(&search->lock);
    update_column_absmax(&(matrix_t){1, block->cols, block_absmax, NULL}, search->absmax);
    pthread_mutex_unlock(&search->lock);
    return OK;
}

status_t rows_column_absmax(const row_reader_t *reader, float **absmax) {
    TRY(ALLOCATE(*absmax, reader->cols));
    return rows_for_each_block(reader, merge_block_absmax,
                               &(absmax_search_t){*absmax, PTHREAD_MUTEX_INITIALIZER});
}

static status_t check_block(void *unused, size_t first, const matrix_t *block) {
    (void)unused;
    for (size_t row = 0; row < block->rows; row++) {
        const float *values = matrix_row(block, row);
        if (isfinite(dot_product(values, values, block->cols)))
            continue;
        size_t col = 0;
        while (isfinite(values[col]))
            col++;
        return FAIL(BAD_INPUT,
                    "row %zu, column %zu is %s; every value must be a finite f32, so repair the "
                    "tensor or export it again",
                    first + row, col, isnan(values[col]) ? "NaN" : "infinite");
    }
    return OK;
}

status_t rows_require_finite(const row_reader_t *reader) {
    const status_t status = rows_for_each_block(reader, check_block, NULL);
    if (status != BAD_INPUT)
        return status;
    /* Threads may have found any of several, so scan again in order for a reproducible message. */
    for (size_t first = 0, block = rows_per_block(reader); first < reader->rows; first += block)
        TRY(visit_range(&(block_loop_t){reader, check_block, NULL}, first,
                        min_size(first + block, reader->rows)));
    return status;
}
