/* What "exact" means for a tensor: each value decodes to within 1 ulp of the coarsest 16-bit type
 * that holds the whole tensor, or else within 4 ulp of f32. Other tools divide where we multiply,
 * or work in f64, so bit equality would miss most of what they quantized. */
#ifndef WEIGHTS_FORMATS_PRECISION_H
#define WEIGHTS_FORMATS_PRECISION_H

#include "weights/formats/half.h"
#include "weights/matrix.h"

typedef struct {
    float relative; /* the tolerance of values from 1 to 2 */
    float absolute; /* the tolerance of subnormals */
} precision;

#define F32_PRECISION ((precision){0x1p-21f, 0x1p-147f})

precision precision_of(const matrix *weights);

static inline float tolerance_of(precision allowed, float value) {
    const float scaled = float_binade(value) * allowed.relative;
    return scaled > allowed.absolute ? scaled : allowed.absolute;
}

#endif
