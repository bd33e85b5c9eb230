/* Which instruction multiplies a part, and in what types. No operand is ever rounded to fit it. */
#ifndef GEN_CUDA_OPERANDS_H
#define GEN_CUDA_OPERANDS_H

#include "gen/generator.h"

/* As in templates/cuda/ptx.cuh. The first three are opscope_type's. */
typedef enum { TYPE_F32, TYPE_F16, TYPE_BF16, TYPE_S8, TYPE_E4M3, TYPE_E5M2 } operand_type_t;

/* Each matrix instruction has the gate of its number. */
typedef enum {
    MMA_F16,
    MMA_BF16,
    MMA_SPARSE_F16,
    MMA_SPARSE_BF16,
    MMA_S8,
    MMA_FP8,
    CUDA_CORES
} cuda_instruction_t;

typedef struct {
    cuda_instruction_t instruction;
    operand_type_t w_type, x_type;
    operand_type_t dequantize_type; /* what small codes are decoded in */
    unsigned w_terms, x_terms;      /* a wide value goes in as a sum of this many */
} cuda_operands_t;

cuda_operands_t simt_operands(const encoding_t *axes, const activations_t *rounding,
                              opscope_type x_type);

/* CUDA_CORES if no instruction fits, or none that the architecture has and no gate has barred. */
cuda_operands_t tensor_core_operands(const encoding_t *axes, const activations_t *rounding,
                                     opscope_type x_type, const architecture_t *arch,
                                     unsigned failed_gates);

bool has_instruction(const architecture_t *arch, cuda_instruction_t which);

/* Elsewhere ptxas makes f16 instructions of the fp8 one. */
static inline bool has_native_fp8(const architecture_t *arch) {
    return arch->features == 89 || arch->features == 120;
}

/* Whether both sides are fp8, and so could use that instruction. */
bool is_fp8_product(const encoding_t *axes, const activations_t *rounding);

const char *instruction_name(cuda_instruction_t which);
const char *element_name(operand_type_t type);

static inline size_t element_bytes(operand_type_t type) {
    return type == TYPE_F32 ? 4 : type <= TYPE_BF16 ? 2 : 1;
}

#endif
