/* How X is rounded before the product. Each block of a token has its own scale, so tokens never
 * affect one another. With `peak` the block's largest magnitude, and all arithmetic in f32:
 *
 *     int8   scale = peak / 127                   x becomes scale * nearest_even(x / scale)
 *     int16  scale = binade(peak) / 1024          likewise, saturating at 2047
 *     fp8    scale = peak / the largest fp8       x becomes scale * fp8(x / scale)
 *     MX     scale = OCP's power of two           likewise, saturating
 *
 * A block that holds a NaN or an infinity becomes all NaN.
 *
 * bf16 has no blocks or scales: x becomes the nearest bf16, ties to even. A kernel may then count
 * any subnormal of X or W as zero, as vdpbf16ps does.
 *
 * With int16 a kernel may round W to 16 bits too. Each weight then moves by at most 2^-15 of the
 * largest in its block of 32, or with has_int16_table() of the largest that the table could give.
 */
#ifndef WEIGHTS_FORMATS_ACTIVATIONS_H
#define WEIGHTS_FORMATS_ACTIVATIONS_H

#include "weights/formats/names.h"

typedef enum {
    ACTIVATIONS_FLOAT,
    ACTIVATIONS_INT8,
    ACTIVATIONS_MINIFLOAT,
    ACTIVATIONS_BF16,
    ACTIVATIONS_INT16
} activation_kind_t;

/* A block of 32 such codes times 16-bit weights fits a 32-bit sum. */
enum { INT16_MAX_CODE = 2047 };

typedef struct {
    activation_kind_t kind;
    unsigned block;  /* values that share a scale; 0 for the whole token */
    encoding_t type; /* of a minifloat */
} activations_t;

status_t activations_parse(const char *name, activations_t *out);
short_name_t activations_name(const activations_t *activations);
bool same_activations(const activations_t *a, const activations_t *b);

static inline bool has_x_scales(const activations_t *activations) {
    return activations->kind != ACTIVATIONS_FLOAT && activations->kind != ACTIVATIONS_BF16;
}

/* Only a format's first part gets rounded activations; the second exists to keep precision. */
static inline activations_t activations_of_part(const activations_t *activations,
                                                size_t part_index) {
    return part_index == 0 ? *activations : (activations_t){0};
}

void activations_round(const activations_t *activations, float *row, size_t count);

#endif
