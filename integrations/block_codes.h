/* Packs a host's block-quantized integers for the CPU, with no code changed in value.
 *
 * A library need not have their very storage. Wider codes, shorter groups, wider scales and zero
 * points that are all the same each hold the same weights, in a few more bytes. */
#ifndef INTEGRATIONS_BLOCK_CODES_H
#define INTEGRATIONS_BLOCK_CODES_H

#include "integrations/packing.h"

/* A weight is scale * (code - zero point). */
typedef struct {
    size_t rows, cols;
    unsigned bits;            /* 2, 4 or 8 */
    size_t block;             /* columns that share a scale; a multiple of 16 */
    const uint8_t *codes;     /* low bits first; each row is whole blocks */
    const float *scales;      /* rows x blocks */
    const float *zero_points; /* likewise; NULL means 2^(bits - 1) */
} block_codes_t;

/* The coarsest that X may be rounded. int8 has a scale for each block, or for each 32 values. */
typedef enum { ROUND_NEVER, ROUND_TO_BF16, ROUND_TO_INT8 } rounding_t;

/* Value number `index` of such a row. */
static inline uint8_t packed_code(const uint8_t *row, size_t index, unsigned bits) {
    return (uint8_t)((unsigned)row[index * bits / 8] >> (index * bits % 8) & ((1u << bits) - 1));
}

/* Takes the fastest storage that holds them and has a plan worth running here; UNAVAILABLE if there
 * is none. A fractional zero point becomes an offset, which is rounded to f32. BAD_INPUT says that
 * a weight is not finite. The caller frees `out`, even after a failure. */
status_t pack_block_codes_for(const library_list_t *libraries, const block_codes_t *codes,
                              rounding_t rounding, packed_matrix_t *out);

#endif
