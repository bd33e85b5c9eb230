/* Reads blocks of rows. */
#include "weights/rows.h"

#include <math.h>

#include "base/parallel.h"

/* A tensor that is stored by columns is read a cache line of each at a time. */
static size_t block_rows(const row_reader *reader) {
    return max_size(grain_for(reader->cols), 32);
}

row_reader matrix_rows(const matrix *subject) {
    return (row_reader){subject->rows, subject->cols, .values = subject->values};
}

status rows_read(const row_reader *reader, size_t first, size_t last, matrix *out) {
    if (reader->values) {
        *out = (matrix){last - first, reader->cols, reader->values + first * reader->cols, NULL};
        return OK;
    }
    TRY(matrix_create(last - first, reader->cols, out));
    return reader->read(reader, first, last, out->owned);
}

typedef struct {
    const row_reader *reader;
    float *values;
} reading;

static status read_range(void *context, size_t first, size_t last) {
    const reading *job = context;
    return job->reader->read(job->reader, first, last, job->values + first * job->reader->cols);
}

status rows_read_all(const row_reader *reader, matrix *out) {
    if (reader->values)
        return rows_read(reader, 0, reader->rows, out);
    TRY(matrix_create(reader->rows, reader->cols, out));
    return parallel_ranges(reader->rows, block_rows(reader), read_range,
                           &(reading){reader, out->owned});
}

static status check_range(void *context, size_t first, size_t last) {
    SCOPED(matrix_free) matrix block = {0};
    TRY(rows_read(context, first, last, &block));
    for (size_t row = 0; row < block.rows; row++) {
        const float *values = matrix_row(&block, row);
        if (isfinite(dot_product(values, values, block.cols)))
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

status rows_require_finite(const row_reader *reader) {
    const size_t block = block_rows(reader);
    status outcome = parallel_ranges(reader->rows, block, check_range, (void *)reader);
    if (outcome != BAD_INPUT)
        return outcome;
    /* Threads may have met any of several, and the message should not depend on them. */
    for (size_t first = 0; first < reader->rows; first += block)
        TRY(check_range((void *)reader, first, min_size(first + block, reader->rows)));
    return outcome;
}
