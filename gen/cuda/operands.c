/* Chooses operands. */
#include "gen/cuda/operands.h"

#include "weights/formats/minifloat.h"

static bool is_fp8(const encoding_t *axes) {
    return axes->map == MAP_FLOAT && axes->bits == 8 &&
           (axes->exponent_bits == 4 || axes->exponent_bits == 5);
}

static operand_type_t fp8_type(const encoding_t *axes) {
    return axes->exponent_bits == 4 ? TYPE_E4M3 : TYPE_E5M2;
}

static bool is_in_f16_range(const encoding_t *axes) {
    return axes->map != MAP_FLOAT || float_fits_f16(axes);
}

bool is_fp8_product(const encoding_t *axes, const activations_t *rounding) {
    return !axes->sparse && is_fp8(axes) && rounding->kind == ACTIVATIONS_MINIFLOAT &&
           is_fp8(&rounding->type);
}

bool has_instruction(const architecture_t *arch, cuda_instruction_t which) {
    const unsigned first_with_it = which == CUDA_CORES ? 0 : which == MMA_FP8 ? 89 : 80;
    return arch->features >= first_with_it;
}

cuda_operands_t simt_operands(const encoding_t *axes, const activations_t *rounding,
                              opscope_type x_type) {
    const bool reads_x =
        rounding->kind == ACTIVATIONS_FLOAT && !axes->gathered && !axes->column_scaled;
    return (cuda_operands_t){.instruction = CUDA_CORES,
                             .w_type = TYPE_F32,
                             .x_type = reads_x ? (operand_type_t)x_type : TYPE_F32,
                             .dequantize_type = is_in_f16_range(axes) ? TYPE_F16 : TYPE_BF16,
                             .w_terms = 1,
                             .x_terms = 1};
}

static unsigned weight_terms(const encoding_t *axes, operand_type_t half_type) {
    if (axes->map == MAP_TABLE && axes->table_bytes > 2) /* 16 or 24 significant bits */
        return half_type == TYPE_F16 ? 2 : axes->table_bytes - 1;
    if (axes->bits == 32)
        return 3;
    return axes->bits == 16 && axes->exponent_bits == 5 && half_type == TYPE_BF16 ? 2 : 1;
}

/* f16 where it holds X as it is, and otherwise as many bf16 as it takes. Rounded X enters as codes.
 */
static cuda_operands_t half_operands(const encoding_t *axes, const activations_t *rounding,
                                     opscope_type x_type) {
    static const unsigned bf16_terms[] = {[OPSCOPE_F32] = 3, [OPSCOPE_F16] = 2, [OPSCOPE_BF16] = 1};
    const bool is_rounded = rounding->kind != ACTIVATIONS_FLOAT;
    if (axes->column_scaled)
        x_type = OPSCOPE_F32;
    const bool is_f16 = is_in_f16_range(axes) &&
                        (is_rounded ? is_in_f16_range(&rounding->type) : x_type == OPSCOPE_F16);
    const operand_type_t type = is_f16 ? TYPE_F16 : TYPE_BF16;
    const cuda_instruction_t dense = is_f16 ? MMA_F16 : MMA_BF16,
                             sparse = is_f16 ? MMA_SPARSE_F16 : MMA_SPARSE_BF16;
    return (cuda_operands_t){.instruction = axes->sparse ? sparse : dense,
                             .w_type = type,
                             .x_type = type,
                             .dequantize_type = type,
                             .w_terms = weight_terms(axes, type),
                             .x_terms = is_f16 || is_rounded ? 1 : bf16_terms[x_type]};
}

static bool is_usable(cuda_instruction_t which, const encoding_t *axes, const architecture_t *arch,
                      unsigned failed_gates) {
    const unsigned cols =
        which == MMA_F16 || which == MMA_BF16 ? 16 : 32; /* which must share a scale */
    return has_instruction(arch, which) && !(failed_gates >> which & 1) && axes->group % cols == 0;
}

cuda_operands_t tensor_core_operands(const encoding_t *axes, const activations_t *rounding,
                                     opscope_type x_type, const architecture_t *arch,
                                     unsigned failed_gates) {
    if (rounding->kind == ACTIVATIONS_INT8 && axes->map == MAP_AFFINE && !axes->sparse &&
        is_usable(MMA_S8, axes, arch, failed_gates))
        return (cuda_operands_t){MMA_S8, TYPE_S8, TYPE_S8, TYPE_F16, 1, 1};
    if (is_fp8_product(axes, rounding) && is_usable(MMA_FP8, axes, arch, failed_gates))
        return (cuda_operands_t){MMA_FP8, fp8_type(axes), fp8_type(&rounding->type), TYPE_F16, 1,
                                 1};
    const cuda_operands_t halves = half_operands(axes, rounding, x_type);
    return is_usable(halves.instruction, axes, arch, failed_gates)
               ? halves
               : simt_operands(axes, rounding, x_type);
}

const char *instruction_name(cuda_instruction_t which) {
    static const char *const names[] = {[MMA_F16] = "mma.f16",
                                        [MMA_BF16] = "mma.bf16",
                                        [MMA_SPARSE_F16] = "mma.sp.f16",
                                        [MMA_SPARSE_BF16] = "mma.sp.bf16",
                                        [MMA_S8] = "mma.s8",
                                        [MMA_FP8] = "mma.fp8",
                                        [CUDA_CORES] = "cores"};
    return names[which];
}

const char *element_name(operand_type_t type) {
    static const char *const names[] = {"F32", "F16", "BF16", "S8", "E4M3", "E5M2"};
    return names[type];
}
