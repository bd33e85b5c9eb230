/* Chooses a kernel's instruction and operand types. */
#include "gen/cuda/operands.h"

#include "weights/formats/minifloat.h"

static bool is_fp8(const encoding_t *encoding) {
    return encoding->map == MAP_FLOAT && encoding->bits == 8 &&
           (encoding->exponent_bits == 4 || encoding->exponent_bits == 5);
}

static operand_type_t fp8_type(const encoding_t *encoding) {
    return encoding->exponent_bits == 4 ? TYPE_E4M3 : TYPE_E5M2;
}

static bool is_in_f16_range(const encoding_t *encoding) {
    return encoding->map != MAP_FLOAT || float_fits_f16(encoding);
}

bool is_fp8_product(const encoding_t *encoding, const activations_t *activations) {
    return !encoding->sparse && is_fp8(encoding) && activations->kind == ACTIVATIONS_MINIFLOAT &&
           is_fp8(&activations->type);
}

bool has_instruction(const architecture_t *arch, cuda_instruction_t instruction) {
    const unsigned min_sm = instruction == CUDA_CORES ? 0 : instruction == MMA_FP8 ? 89 : 80;
    return cuda_sm(arch) >= min_sm;
}

cuda_operands_t simt_operands(const encoding_t *encoding, const activations_t *activations,
                              opscope_type x_type) {
    const bool reads_x_in_place =
        activations->kind == ACTIVATIONS_FLOAT && !encoding->gathered && !encoding->column_scaled;
    return (cuda_operands_t){.instruction = CUDA_CORES,
                             .w_type = TYPE_F32,
                             .x_type = reads_x_in_place ? (operand_type_t)x_type : TYPE_F32,
                             .dequantize_type = is_in_f16_range(encoding) ? TYPE_F16 : TYPE_BF16,
                             .w_terms = 1,
                             .x_terms = 1};
}

static unsigned weight_terms(const encoding_t *encoding, operand_type_t type_16bit) {
    if (encoding->map == MAP_TABLE && encoding->table_bytes > 2) /* 16 or 24 significant bits */
        return type_16bit == TYPE_F16 ? 2 : encoding->table_bytes - 1;
    if (encoding->bits == 32)
        return 3;
    return encoding->bits == 16 && encoding->exponent_bits == 5 && type_16bit == TYPE_BF16 ? 2 : 1;
}

/* f16 if that holds X exactly, and otherwise as many bf16 terms as it takes. Quantized X enters as
 * its codes. */
static cuda_operands_t operands_16bit(const encoding_t *encoding, const activations_t *activations,
                                      opscope_type x_type) {
    static const unsigned bf16_terms[] = {[OPSCOPE_F32] = 3, [OPSCOPE_F16] = 2, [OPSCOPE_BF16] = 1};
    const bool is_quantized = has_x_scales(activations);
    if (activations->kind == ACTIVATIONS_BF16)
        x_type = OPSCOPE_BF16;
    else if (encoding->column_scaled)
        x_type = OPSCOPE_F32;
    const bool is_f16 =
        is_in_f16_range(encoding) &&
        (is_quantized ? is_in_f16_range(&activations->type) : x_type == OPSCOPE_F16);
    const operand_type_t type = is_f16 ? TYPE_F16 : TYPE_BF16;
    const cuda_instruction_t dense = is_f16 ? MMA_F16 : MMA_BF16,
                             sparse = is_f16 ? MMA_SPARSE_F16 : MMA_SPARSE_BF16;
    return (cuda_operands_t){.instruction = encoding->sparse ? sparse : dense,
                             .w_type = type,
                             .x_type = type,
                             .dequantize_type = type,
                             .w_terms = weight_terms(encoding, type),
                             .x_terms = is_f16 || is_quantized ? 1 : bf16_terms[x_type]};
}

static bool is_usable(cuda_instruction_t instruction, const encoding_t *encoding,
                      tensor_cores_t cores) {
    const unsigned mma_k = instruction == MMA_F16 || instruction == MMA_BF16
                               ? 16
                               : 32; /* columns that must share a scale */
    return (cores.is_wgmma ? has_wgmma(cores.arch) : has_instruction(cores.arch, instruction)) &&
           !(cores.failed_selftests >> selftest_index(instruction, cores.is_wgmma) & 1) &&
           encoding->group % mma_k == 0;
}

cuda_operands_t tensor_core_operands(const encoding_t *encoding, const activations_t *activations,
                                     opscope_type x_type, tensor_cores_t cores) {
    if (activations->kind == ACTIVATIONS_INT8 && encoding->map == MAP_AFFINE && !encoding->sparse &&
        is_usable(MMA_S8, encoding, cores))
        return (cuda_operands_t){MMA_S8, TYPE_S8, TYPE_S8, TYPE_F16, 1, 1, cores.is_wgmma};
    if (is_fp8_product(encoding, activations) && is_usable(MMA_FP8, encoding, cores))
        return (cuda_operands_t){
            MMA_FP8, fp8_type(encoding), fp8_type(&activations->type), TYPE_F16, 1,
            1,       cores.is_wgmma};
    cuda_operands_t operands = operands_16bit(encoding, activations, x_type);
    operands.is_wgmma = cores.is_wgmma;
    const bool holds_x = activations->kind != ACTIVATIONS_INT16 || operands.x_type == TYPE_F16;
    return holds_x && is_usable(operands.instruction, encoding, cores)
               ? operands
               : simt_operands(encoding, activations, x_type);
}

const char *instruction_name(cuda_instruction_t instruction, bool is_wgmma) {
    static const char *const names[] = {[MMA_F16] = "wgmma.f16",
                                        [MMA_BF16] = "wgmma.bf16",
                                        [MMA_SPARSE_F16] = "wgmma.sp.f16",
                                        [MMA_SPARSE_BF16] = "wgmma.sp.bf16",
                                        [MMA_S8] = "wgmma.s8",
                                        [MMA_FP8] = "wgmma.fp8"};
    if (instruction == CUDA_CORES)
        return "cores";
    return names[instruction] + (is_wgmma ? 0 : sizeof "wg" - 1);
}

const char *operand_type_name(operand_type_t type) {
    static const char *const names[] = {"F32", "F16", "BF16", "S8", "E4M3", "E5M2"};
    return names[type];
}
