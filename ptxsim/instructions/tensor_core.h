/* The arithmetic that mma and wgmma share: one warp's 16 rows of A by 8 columns of B. */
#ifndef PTXSIM_INSTRUCTIONS_TENSOR_CORE_H
#define PTXSIM_INSTRUCTIONS_TENSOR_CORE_H

#include "ptxsim/instructions/packed.h"
#include "ptxsim/parse/decode.h"

enum { MMA_M = 16, MMA_N = 8, MAX_STORED_K = 32, MAX_K = 64, FRAGMENT_WORDS = 4 };

/* Elements as they were widened: registers' as widen_reg() leaves them, word after word. */
typedef struct {
    float values[FRAGMENT_WORDS * BYTES_PER_REG];
} fragment_t;

/* With 2:4, only the stored values. */
typedef struct {
    double values[MMA_M][MAX_STORED_K];
    int32_t exponents[MMA_M][MAX_STORED_K];
    uint8_t b_rows[MMA_M][MAX_STORED_K]; /* that each meets */
} matrix_a_t;

typedef struct {
    _Alignas(64) double values[MAX_K][MMA_N];
    int32_t exponents[MAX_K][MMA_N];
} matrix_b_t;

/* Where an operand's elements come from: a warp's registers, or consecutive rows of A or columns of
 * B. */
typedef enum { FROM_REGISTERS, FROM_MEMORY } element_order_t;

/* The K of A as it is stored, and of B. */
INLINE unsigned stored_k(const instruction_t *insn) {
    return insn->matrix.a.bits == 8 ? 32 : 16;
}

INLINE unsigned dense_k(const instruction_t *insn) {
    return stored_k(insn) << insn->matrix.sparse;
}

/* Takes the types of D, A and B. */
void decode_matrix_types(parser_t *parser);
/* Sets how the device at hand adds products of those types. */
void decode_tensor_core(parser_t *parser, bool is_wgmma);
/* The metadata of 2:4, and its selector. */
void parse_metadata(parser_t *parser);

/* These act for the warp's current instruction. */
void require_whole_warp(const warp_t *warp);
void widen_operands(const warp_t *warp, unsigned first_operand, unsigned word_count,
                    value_type_t type, fragment_t *out);
/* `metadata` is read only for 2:4. */
void arrange_a(const warp_t *warp, const fragment_t *elements, element_order_t order,
               const warp_reg_t *metadata, matrix_a_t *out);
void arrange_b(const warp_t *warp, const fragment_t *elements, element_order_t order,
               matrix_b_t *out);
/* Adds A B to a fragment of accumulators. */
void multiply_and_add(const warp_t *warp, const matrix_a_t *a, const matrix_b_t *b,
                      warp_reg_t accumulators[FRAGMENT_WORDS]);

#endif
