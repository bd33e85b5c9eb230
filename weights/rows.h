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

/* Gives rows first to last - 1, borrowed where they can be. */
status rows_read(const row_reader *reader, size_t first, size_t last, matrix *out);
/* The same for all of them, on every CPU. */
status rows_read_all(const row_reader *reader, matrix *out);

/* Names the first NaN or infinity. */
status rows_require_finite(const row_reader *reader);

#endif
