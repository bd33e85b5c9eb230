/* A matrix that is read a block of rows at a time, so that it need never be in memory as f32. */
#ifndef WEIGHTS_ROWS_H
#define WEIGHTS_ROWS_H

#include "weights/matrix.h"

typedef struct row_reader row_reader;
struct row_reader {
    size_t rows, cols;
    const float *values; /* where every row already stands as f32, or NULL */
    /* Otherwise this fills `values` with rows first to last - 1. Many threads may call it. */
    status (*read)(const row_reader *self, size_t first, size_t last, float *values);
    const void *context; /* must outlive the reader */
};

row_reader matrix_rows(const matrix *subject);

/* Another matrix, with each row and each column multiplied by a gain. */
typedef struct {
    const row_reader *rows;
    const float *row_gains;    /* may be NULL */
    const float *column_gains; /* may be NULL */
} scaled_view;

row_reader scaled_view_rows(const scaled_view *view);

/* Fills `values` with rows first to last - 1. */
status rows_copy(const row_reader *reader, size_t first, size_t last, float *values);
/* Gives those rows, borrowed where they can be. */
status rows_read(const row_reader *reader, size_t first, size_t last, matrix *out);
/* The same on every CPU, for many rows or for all. */
status rows_read_widely(const row_reader *reader, size_t first, size_t last, matrix *out);
status rows_read_all(const row_reader *reader, matrix *out);

/* How many rows to read at a time. */
size_t rows_per_block(const row_reader *reader);

/* Visits every block, on every CPU and in no order. `first` is the number of its first row. */
typedef status block_visitor(void *context, size_t first, const matrix *block);
status rows_visit(const row_reader *reader, block_visitor *visit, void *context);

/* For work that must take rows in order. It starts with only its reader set. */
typedef struct {
    const row_reader *reader;
    size_t first;
    matrix block;
} row_cursor;

/* `*values` lasts until the next call. */
status row_cursor_get(row_cursor *cursor, size_t row, const float **values);
void row_cursor_free(row_cursor *cursor);

/* Names the first NaN or infinity. */
status rows_require_finite(const row_reader *reader);

#endif
