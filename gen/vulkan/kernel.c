/* Fits a candidate's parameters to each part of a format. */
#include "gen/vulkan/kernel.h"

#include <string.h>

#include "gen/parts.h"
#include "weights/formats/minifloat.h"

enum { MAX_TABLE_BYTES = 4096, LARGEST_MATRIX_SIDE = 16 };

bool vulkan_has_instruction(const architecture_t *arch, vulkan_instruction_t instruction) {
    static const uint64_t features[] = {[SUBGROUP_SHUFFLE] = OPSCOPE_VULKAN_SUBGROUPS,
                                        [PACKED_DOT] = OPSCOPE_VULKAN_DOT,
                                        [COOPMAT_F16] = OPSCOPE_VULKAN_F16_MATRICES,
                                        [COOPMAT_INT8] = OPSCOPE_VULKAN_INT8_MATRICES};
    return arch->features & features[instruction];
}

size_t vulkan_untiled_kernels(const problem_t *subject, vulkan_kernel_t out[MAX_PARTS]) {
    unsigned present = 0;
    for (unsigned i = 0; i < VULKAN_INSTRUCTION_COUNT; i++)
        present |= (unsigned)vulkan_has_instruction(subject->arch, (vulkan_instruction_t)i) << i;
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(subject, parts);
    for (size_t i = 0; i < count; i++)
        out[i] = (vulkan_kernel_t){.shape = parts[i].shape,
                                   .layout = strip_layout_of(&parts[i].shape),
                                   .activations = parts[i].activations,
                                   .x_type = parts[i].x_type,
                                   .output_type = parts[i].output_type,
                                   .usable_instructions = present & ~subject->failed_selftests};
    return count;
}

static bool can_use(const vulkan_kernel_t *subject, vulkan_instruction_t instruction) {
    return subject->usable_instructions >> instruction & 1;
}

static bool is_exact_in_f16(const vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const activations_t *rounding = &subject->activations;
    const bool holds_weights = axes->map == MAP_AFFINE  ? axes->offsets != OFFSETS_FLOAT
                               : axes->map == MAP_TABLE ? axes->table_bytes == 1
                                                        : float_fits_f16(axes);
    if (rounding->kind == ACTIVATIONS_FLOAT)
        return holds_weights && subject->x_type == OPSCOPE_F16 && !axes->column_scaled;
    return holds_weights && (rounding->kind == ACTIVATIONS_INT8 || float_fits_f16(&rounding->type));
}

bool vulkan_can_multiply(const vulkan_kernel_t *subject, vulkan_mainloop_t loop,
                         vulkan_operands_t operands, unsigned span_cols) {
    const encoding_t *axes = &subject->shape.encoding;
    if (axes->group % span_cols)
        return false;
    if (operands == OPERANDS_F32)
        return loop != MAINLOOP_COOPMAT;
    if (operands == OPERANDS_F16)
        return loop == MAINLOOP_COOPMAT && can_use(subject, COOPMAT_F16) &&
               is_exact_in_f16(subject);
    if (subject->activations.kind != ACTIVATIONS_INT8 || !is_integer_valued(axes))
        return false;
    if (loop != MAINLOOP_COOPMAT)
        return can_use(subject, PACKED_DOT);
    /* Some devices have only matrices 32 deep, and none has a place for the sums of X. */
    return can_use(subject, COOPMAT_INT8) && span_cols == 32 && (!axes->offsets || axes->sparse);
}

static void choose_input(vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const unsigned operands = subject->parameters[VULKAN_OPERANDS];
    const bool is_rounded = subject->activations.kind != ACTIVATIONS_FLOAT;
    const bool keeps_values = !is_rounded && !axes->column_scaled;
    subject->packed_x_is_quantized = is_rounded && operands != OPERANDS_F32;
    subject->packed_x_type = operands == OPERANDS_INT8  ? TYPE_INT8
                             : operands == OPERANDS_F16 ? OPSCOPE_F16
                             : keeps_values             ? subject->x_type
                                                        : OPSCOPE_F32;
    subject->packing_only_realigns =
        keeps_values && !axes->gathered && subject->shape.k % subject->layout.code_block_k == 0;
}

static size_t count_shared_tables(const vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const size_t rows = VEC_N * subject->block_n_vecs;
    if (axes->map != MAP_TABLE || !axes->per_channel_tables)
        return axes->map == MAP_TABLE;
    return (rows * sizeof(float) << axes->bits) <= MAX_TABLE_BYTES ? rows : 0;
}

/* The most that any subgroup size and matrix shape make the loop declare. */
static size_t loop_shared_bytes(const vulkan_kernel_t *subject) {
    const unsigned *parameters = subject->parameters;
    const size_t rows = VEC_N * subject->block_n_vecs, tokens = subject->block_m;
    const size_t span = parameters[VULKAN_BLOCK_K], scales = (2 * rows + tokens) * sizeof(float);
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV)
        return subject->subtiles * tokens * VEC_N * sizeof(float);
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return (rows + tokens) * (span * vulkan_packed_x_size(subject) + 16) + scales +
               subject->subtiles * LARGEST_MATRIX_SIDE * LARGEST_MATRIX_SIDE * sizeof(float);
    if (parameters[VULKAN_OPERANDS] == OPERANDS_INT8)
        return (rows + tokens + 4) * span + scales;
    return (rows + tokens + 1) * span * sizeof(float);
}

void vulkan_apply_tiling(vulkan_kernel_t *subject,
                         const unsigned parameters[VULKAN_PARAMETER_COUNT]) {
    memcpy(subject->parameters, parameters, sizeof subject->parameters);
    const bool streams = parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV;
    const size_t down = parameters[SUBTILES_N], across = parameters[SUBTILES_M];
    choose_input(subject);
    subject->uses_shuffles = streams && across > 1 && can_use(subject, SUBGROUP_SHUFFLE);
    subject->block_n_vecs = down * parameters[SUBTILE_N_VECS];
    subject->block_m = (streams ? 1 : across) * parameters[SUBTILE_M];
    subject->subtiles = down * across;
    subject->shared_luts = count_shared_tables(subject);
    subject->shared_bytes = loop_shared_bytes(subject);
    if (subject->shared_luts)
        subject->shared_bytes += subject->shared_luts * sizeof(float)
                                 << subject->shape.encoding.bits;
}
