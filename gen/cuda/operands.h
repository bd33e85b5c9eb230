/* Chooses the instruction that multiplies a part, and its operand types. No operand is ever rounded
 * to fit an instruction. */
#ifndef GEN_CUDA_OPERANDS_H
#define GEN_CUDA_OPERANDS_H

#include "gen/generator.h"
#include "runtime/cuda_driver.h"

/* As in templates/cuda/ptx.cuh. The first three are opscope_type's. */
typedef enum { TYPE_F32, TYPE_F16, TYPE_BF16, TYPE_S8, TYPE_E4M3, TYPE_E5M2 } operand_type_t;

/* Each but the last exists as mma, and as wgmma. */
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
    operand_type_t dequantize_type; /* the 16-bit type that narrow codes dequantize to */
    unsigned w_terms, x_terms;      /* a wider value is split into a sum of this many */
    bool is_wgmma;
} cuda_operands_t;

static inline unsigned selftest_index(cuda_instruction_t instruction, bool is_wgmma) {
    return instruction + (is_wgmma ? CUDA_CORES : 0);
}

/* The 90 of sm_90 and of sm_90a. */
static inline unsigned cuda_sm(const architecture_t *arch) {
    return (unsigned)opscope_cuda_sm(arch->features);
}

static inline bool has_wgmma(const architecture_t *arch) {
    return arch->features == (90 | OPSCOPE_CUDA_EXACT_SM);
}

/* The matrix instructions to choose among. */
typedef struct {
    const architecture_t *arch;
    bool is_wgmma;
    unsigned failed_selftests;
} tensor_cores_t;

cuda_operands_t simt_operands(const encoding_t *encoding, const activations_t *activations,
                              opscope_type x_type);

/* Falls back to simt_operands() if no mma fits the format, exists on the architecture and has
 * passed its self-test. */
cuda_operands_t tensor_core_operands(const encoding_t *encoding, const activations_t *activations,
                                     opscope_type x_type, tensor_cores_t cores);

bool has_instruction(const architecture_t *arch, cuda_instruction_t instruction);

/* Elsewhere, ptxas lowers fp8 mma to f16. */
static inline bool has_native_fp8(const architecture_t *arch, bool is_wgmma) {
    return is_wgmma || cuda_sm(arch) == 89 || cuda_sm(arch) == 120;
}

/* Whether W and X are both fp8, and so could use fp8 mma. */
bool is_fp8_product(const encoding_t *encoding, const activations_t *activations);

const char *instruction_name(cuda_instruction_t instruction, bool is_wgmma);
const char *operand_type_name(operand_type_t type);

static inline size_t operand_bytes(operand_type_t type) {
    return type == TYPE_F32 ? 4 : type <= TYPE_BF16 ? 2 : 1;
}

#endif
