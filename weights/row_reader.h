/* A matrix that is read a block of rows at a time, so that it need never be in memory as f32. */
#ifndef WEIGHTS_ROW_READER_H
#define WEIGHTS_ROW_READER_H

#include "weights/matrix.h"

typedef struct row_reader row_reader_t;
struct row_reader {
    size_t rows, cols;
    const float *values; /* the whole matrix, if it is in memory as f32; or NULL */
    /* Otherwise this fills `values` with rows first to last - 1. Many threads may call it. */
    status_t (*read)(const row_reader_t *reader, size_t first, size_t last, float *values);
    const void *context; /* must outlive the reader */
};

row_reader_t matrix_rows(const matrix_t *matrix);

/* Another matrix, with each row and each column multiplied by a gain. */
typedef struct {
    const row_reader_t *rows;
    const float *row_gains;    /* may be NULL */
    const float *column_gains; /* may be NULL */
} scaled_view_t;

row_reader_t scaled_view_rows(const scaled_view_t *view);

/* Fills `values` with rows first to last - 1. */
status_t rows_copy(const row_reader_t *reader, size_t first, size_t last, float *values);
/* Gives those rows, without a copy if they are in memory as f32. */
status_t rows_read(const row_reader_t *reader, size_t first, size_t last, matrix_t *out);
/* The same on every CPU, for many rows or for all. */
status_t rows_read_parallel(const row_reader_t *reader, size_t first, size_t last, matrix_t *out);
status_t rows_read_all(const row_reader_t *reader, matrix_t *out);

/* How many rows to read at a time. */
size_t rows_per_block(const row_reader_t *reader);

/* Visits every block, on every CPU and in no order. `first` is the number of its first row. */
typedef status_t block_visitor_t(void *context, size_t first, const matrix_t *block);
status_t rows_for_each_block(const row_reader_t *reader, block_visitor_t *visit, void *context);

/* For sequential access. Initialize it with only its reader set. */
typedef struct {
    const row_reader_t *reader;
    size_t first;
    matrix_t block;
} row_cursor_t;

/* `*values` lasts until the next call. */
status_t row_cursor_get(row_cursor_t *cursor, size_t row, const float **values);
void row_cursor_free(row_cursor_t *cursor);

/* Allocates and fills the largest magnitude of each column. */
status_t rows_column_absmax(const row_reader_t *reader, float **absmax);

/* Fails with the position of the first NaN or infinity. */
status_t rows_require_finite(const row_reader_t *reader);

#endif
