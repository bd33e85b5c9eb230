/* Converts blocks of rows to f16, bf16 or f32. */
#include "weights/quantize/wide_float.h"

#include <math.h>

#include "weights/formats/half.h"

/* A power of two, which costs no precision, that brings the row's absmax to between 1 and 2. */
static float row_scale(const float *values, size_t count) {
    return fmaxf(float_binade(value_absmax(values, count)), 0x1p-126f);
}

static float clamp(float value, float limit) {
    const float capped = value < limit ? value : limit;
    return capped > -limit ? capped : -limit;
}

void round_rows_to_wide_float(const matrix_t *block, size_t first, part_t *out) {
    const encoding_t *encoding = &out->shape.encoding;
    const size_t cols = block->cols;
    for (size_t row = first; row < first + block->rows; row++) {
        const float *values = matrix_row(block, row - first);
        void *codes = out->codes + row * cols * code_bytes(encoding);
        uint16_t *halves = codes;
        if (encoding->scaling == SCALE_PER_CHANNEL)
            out->scales[row] = row_scale(values, cols);
        const float inverse = 1 / out->scales[row];
        if (encoding->bits == 32)
            memcpy(codes, values, cols * sizeof *values);
        else if (encoding->exponent_bits == 5)
            for (size_t col = 0; col < cols; col++)
                halves[col] = f16_from_float(clamp(values[col] * inverse, F16_MAX));
        else
            for (size_t col = 0; col < cols; col++)
                halves[col] = bf16_from_float(clamp(values[col] * inverse, BF16_MAX));
    }
}

static status_t convert_block(void *out, size_t first, const matrix_t *block) {
    round_rows_to_wide_float(block, first, out);
    return OK;
}

status_t round_to_wide_float(const row_reader_t *weights, part_t *out) {
    return rows_for_each_block(weights, convert_block, out);
}
