/* Dense parts. */
#include "weights/fit/dense.h"

#include <math.h>

#include "base/parallel.h"
#include "weights/formats/half.h"

typedef struct {
    const matrix *weights;
    part *out;
} rounding;

/* A power of two, which costs no precision, that brings the row's peak to between 1 and 2. */
static float row_scale(const float *values, size_t count) {
    return fmaxf(float_binade(value_peak(values, count)), 0x1p-126f);
}

static float clamp(float value, float limit) {
    const float capped = value < limit ? value : limit;
    return capped > -limit ? capped : -limit;
}

static status round_rows(void *context, size_t first, size_t last) {
    const rounding *job = context;
    const encoding *axes = &job->out->shape.encoding;
    const size_t cols = job->weights->cols;
    for (size_t row = first; row < last; row++) {
        const float *values = matrix_row(job->weights, row);
        void *codes = job->out->codes + row * cols * code_bytes(axes);
        uint16_t *halves = codes;
        if (axes->scaling == SCALE_ROW)
            job->out->scales[row] = row_scale(values, cols);
        const float inverse = 1 / job->out->scales[row];
        if (axes->bits == 32)
            memcpy(codes, values, cols * sizeof *values);
        else if (axes->exponent_bits == 5)
            for (size_t col = 0; col < cols; col++)
                halves[col] = f16_from_float(clamp(values[col] * inverse, F16_LARGEST));
        else
            for (size_t col = 0; col < cols; col++)
                halves[col] = bf16_from_float(clamp(values[col] * inverse, BF16_LARGEST));
    }
    return OK;
}

status fit_dense(const matrix *weights, part *out) {
    rounding job = {weights, out};
    return parallel_ranges(weights->rows, grain_for(weights->cols), round_rows, &job);
}
