/* How one of ggml's blocks is described, for the code that unpacks it and the code that packs it. A
 * ggml_type_t is the first member of its block_layout_t. */
#ifndef WEIGHTS_FORMATS_GGML_LAYOUT_H
#define WEIGHTS_FORMATS_GGML_LAYOUT_H

#include "base/simd.h"
#include "weights/formats/ggml_blocks.h"
#include "weights/formats/half.h"

/* Numbers of `bits` bits, from byte `at` of a block. A run of `run` bytes holds `run` numbers in
 * its lowest bits, as many in the bits above those, and so on; then the next run begins. */
typedef struct {
    uint8_t at, bits, run;
} bit_field_t;

typedef enum { BIT_FIELDS, SIX_BIT_SCALES, TRITS } number_scheme_t;

/* With bit fields, a number may have its low bits in one field and its high bits in another. */
typedef struct {
    bit_field_t low, high;
    number_scheme_t scheme;
} packed_numbers_t;

typedef struct {
    ggml_type_t type;
    const float *table;
    uint8_t scale_at, offset_at; /* with two levels, the super-block's factors; 0 is no offset */
    uint8_t fp8_scales;          /* if not 0, a block begins with this many, in place of an f16 */
    uint8_t groups;              /* in a block of two levels */
    packed_numbers_t codes;
    /* The groups' scales, then any offsets; alone, they are biased. */
    packed_numbers_t group_scales;
} block_layout_t;

/* TQ1_0's runs. Each byte is a fraction of 256, whose digits in base 3 are dealt out as a field's
 * bits are. */
static const struct {
    uint8_t bytes, digits;
} trit_runs[] = {{32, 5}, {16, 5}, {4, 4}};

enum { MAX_GROUP_FACTORS = 32 };

INLINE uint8_t field_mask(bit_field_t field) {
    return (uint8_t)((1u << field.bits) - 1);
}

/* Signed bytes are biased, as all narrower numbers are stored. */
INLINE uint8_t field_bias(bit_field_t field) {
    return field.bits == 8 ? 0x80 : 0;
}

INLINE size_t group_factor_count(const block_layout_t *layout) {
    return layout->offset_at ? 2u * layout->groups : layout->groups;
}

INLINE int group_scale_bits(const block_layout_t *layout) {
    return layout->group_scales.low.bits + layout->group_scales.high.bits;
}

INLINE int group_scale_bias(const block_layout_t *layout) {
    return layout->offset_at ? 0 : 1 << group_scale_bits(layout) >> 1;
}

/* Half of an E4M3, whose bits are an f16's but for the bias. ggml ignores the sign, and reads the
 * NaN that has none as 0. */
INLINE float read_fp8_scale(uint8_t byte) {
    return byte == 0x7f ? 0 : 128 * f16_to_float((uint16_t)((byte & 0x7f) << 7));
}

#endif
