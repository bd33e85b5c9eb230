/* Applies a candidate's tiling to each part of a format. */
#include "gen/vulkan/kernel.h"

#include <string.h>

#include "gen/parts.h"
#include "weights/formats/minifloat.h"

enum { MAX_SHARED_LUT_BYTES = 4096, MAX_COOPMAT_SIDE = 16 };

bool vulkan_has_instruction(const architecture_t *arch, vulkan_instruction_t instruction) {
    static const uint64_t features[] = {[SUBGROUP_SHUFFLE] = OPSCOPE_VULKAN_SUBGROUPS,
                                        [PACKED_DOT] = OPSCOPE_VULKAN_DOT,
                                        [COOPMAT_F16] = OPSCOPE_VULKAN_F16_MATRICES,
                                        [COOPMAT_INT8] = OPSCOPE_VULKAN_INT8_MATRICES};
    return arch->features & features[instruction];
}

size_t vulkan_untiled_kernels(const problem_t *problem, vulkan_kernel_t out[MAX_PARTS]) {
    unsigned present = 0;
    for (unsigned i = 0; i < VULKAN_INSTRUCTION_COUNT; i++)
        present |= (unsigned)vulkan_has_instruction(problem->arch, (vulkan_instruction_t)i) << i;
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(problem, parts);
    for (size_t i = 0; i < count; i++)
        out[i] = (vulkan_kernel_t){.shape = parts[i].shape,
                                   .layout = strip_layout_of(&parts[i].shape),
                                   .activations = needed_activations(&parts[i]),
                                   .x_type = parts[i].x_type,
                                   .output_type = parts[i].output_type,
                                   .usable_instructions = present & ~problem->failed_selftests};
    return count;
}

static bool can_use(const vulkan_kernel_t *kernel, vulkan_instruction_t instruction) {
    return kernel->usable_instructions >> instruction & 1;
}

static bool is_exact_in_f16(const vulkan_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const activations_t *activations = &kernel->activations;
    const bool holds_weights = encoding->map == MAP_AFFINE  ? encoding->offsets != OFFSETS_FLOAT
                               : encoding->map == MAP_TABLE ? encoding->table_bytes == 1
                                                            : float_fits_f16(encoding);
    if (activations->kind == ACTIVATIONS_FLOAT)
        return holds_weights && kernel->x_type == OPSCOPE_F16 && !encoding->column_scaled;
    return holds_weights && has_x_scales(activations) &&
           (activations->kind == ACTIVATIONS_INT8 || float_fits_f16(&activations->type));
}

bool vulkan_can_multiply(const vulkan_kernel_t *kernel, vulkan_mainloop_t mainloop,
                         vulkan_operands_t operands, unsigned block_k) {
    const encoding_t *encoding = &kernel->shape.encoding;
    if (encoding->group % block_k)
        return false;
    if (operands == OPERANDS_F32)
        return mainloop != MAINLOOP_COOPMAT;
    if (operands == OPERANDS_F16)
        return mainloop == MAINLOOP_COOPMAT && can_use(kernel, COOPMAT_F16) &&
               is_exact_in_f16(kernel);
    if (kernel->activations.kind != ACTIVATIONS_INT8 || !is_integer_valued(encoding))
        return false;
    if (mainloop != MAINLOOP_COOPMAT)
        return can_use(kernel, PACKED_DOT);
    /* Some devices have only K = 32 for int8, and this mainloop does not compute the sums of X that
     * offsets need. */
    return can_use(kernel, COOPMAT_INT8) && block_k == 32 &&
           (!encoding->offsets || encoding->sparse);
}

static void choose_packed_x(vulkan_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const unsigned operands = kernel->parameters[VULKAN_OPERANDS];
    const bool is_quantized = has_x_scales(&kernel->activations);
    const bool keeps_values =
        kernel->activations.kind == ACTIVATIONS_FLOAT && !encoding->column_scaled;
    kernel->packed_x_is_quantized = is_quantized && operands != OPERANDS_F32;
    kernel->packed_x_type = operands == OPERANDS_INT8  ? TYPE_INT8
                            : operands == OPERANDS_F16 ? OPSCOPE_F16
                            : keeps_values             ? kernel->x_type
                                                       : OPSCOPE_F32;
    kernel->packing_only_realigns =
        keeps_values && !encoding->gathered && kernel->shape.k % kernel->layout.code_block_k == 0;
}

static size_t count_shared_luts(const vulkan_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const size_t block_n = VEC_N * kernel->block_n_vecs;
    if (encoding->map != MAP_TABLE || !encoding->per_channel_tables)
        return encoding->map == MAP_TABLE;
    return (block_n * sizeof(float) << encoding->bits) <= MAX_SHARED_LUT_BYTES ? block_n : 0;
}

/* The most that the mainloop declares, for any subgroup size and matrix shape. */
static size_t mainloop_shared_bytes(const vulkan_kernel_t *kernel) {
    const unsigned *parameters = kernel->parameters;
    const size_t block_n = VEC_N * kernel->block_n_vecs, block_m = kernel->block_m;
    const size_t block_k = parameters[VULKAN_BLOCK_K],
                 scales = (2 * block_n + block_m) * sizeof(float);
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV)
        return kernel->subtiles * block_m * VEC_N * sizeof(float);
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return (block_n + block_m) * (block_k * vulkan_packed_x_size(kernel) + 16) + scales +
               kernel->subtiles * MAX_COOPMAT_SIDE * MAX_COOPMAT_SIDE * sizeof(float);
    if (parameters[VULKAN_OPERANDS] == OPERANDS_INT8)
        return (block_n + block_m + 4) * block_k + scales;
    return (block_n + block_m + 1) * block_k * sizeof(float);
}

void vulkan_apply_tiling(vulkan_kernel_t *kernel,
                         const unsigned parameters[VULKAN_PARAMETER_COUNT]) {
    memcpy(kernel->parameters, parameters, sizeof kernel->parameters);
    const bool is_gemv = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV;
    const size_t subtiles_n = parameters[SUBTILES_N], subtiles_m = parameters[SUBTILES_M];
    choose_packed_x(kernel);
    kernel->uses_shuffles =
        is_gemv && parameters[GEMV_SLICE_K] > 1 && can_use(kernel, SUBGROUP_SHUFFLE);
    kernel->block_n_vecs = subtiles_n * parameters[SUBTILE_N_VECS];
    kernel->block_m = (is_gemv ? 1 : subtiles_m) * parameters[SUBTILE_M];
    kernel->subtiles = subtiles_n * subtiles_m;
    kernel->shared_luts = count_shared_luts(kernel);
    kernel->shared_bytes = mainloop_shared_bytes(kernel);
    if (kernel->shared_luts)
        kernel->shared_bytes += kernel->shared_luts * sizeof(float) << kernel->shape.encoding.bits;
}
