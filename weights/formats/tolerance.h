/* What "exact" means for a tensor: each value dequantizes to within 1 ulp of the coarsest 16-bit
 * type that holds the whole tensor, or else within 4 ulp of f32. Other tools divide where we
 * multiply, or work in f64, so bit equality would miss most of what they quantized. */
#ifndef WEIGHTS_FORMATS_TOLERANCE_H
#define WEIGHTS_FORMATS_TOLERANCE_H

#include "weights/formats/half.h"
#include "weights/matrix.h"

typedef struct {
    float relative; /* the tolerance of values from 1 to 2 */
    float absolute; /* the tolerance of subnormals */
} exact_tolerance_t;

#define F32_TOLERANCE ((exact_tolerance_t){0x1p-21f, 0x1p-147f})

/* A set of the 16-bit types. */
enum { FITS_BF16 = 1, FITS_F16 = 2, FITS_BOTH = 3 };

/* Those of `types` that hold every one of `count` finite values. */
unsigned lossless_half_types(unsigned types, const float *values, size_t count);

/* Of a tensor that those types hold. */
exact_tolerance_t tolerance_for_types(unsigned types);

static inline float tolerance_at(exact_tolerance_t allowed, float value) {
    const float scaled = float_binade(value) * allowed.relative;
    return scaled > allowed.absolute ? scaled : allowed.absolute;
}

#endif
