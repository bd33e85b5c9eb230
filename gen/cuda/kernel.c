/* Fits a candidate's parameters to each part of a format. The templates assert that the shared
 * memory counted here is enough. */
#include "gen/cuda/kernel.h"

#include <string.h>

#include "gen/parts.h"

enum { BANK_LINE_BYTES = 128 };

size_t cuda_untiled_kernels(const problem_t *subject, cuda_kernel_t out[MAX_PARTS]) {
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(subject, parts);
    for (size_t i = 0; i < count; i++)
        out[i] = (cuda_kernel_t){.shape = parts[i].shape,
                                 .layout = fragment_layout_of(&parts[i].shape),
                                 .activations = parts[i].activations,
                                 .x_type = parts[i].x_type,
                                 .output_type = parts[i].output_type,
                                 .arch = subject->arch};
    return count;
}

bool uses_pair_lut(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const cuda_operands_t *types = &subject->operands;
    return axes->map == MAP_TABLE && !axes->per_channel_tables && axes->bits <= 4 &&
           types->instruction != CUDA_CORES && types->w_terms <= 2 &&
           types->w_terms + types->x_terms <= 4;
}

static size_t table_lines(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    if (axes->map != MAP_TABLE || (axes->per_channel_tables && axes->bits > 4))
        return 0;
    const size_t entries = (size_t)1 << axes->bits;
    if (axes->per_channel_tables)
        return 2 * subject->block_n_frags * entries;
    return uses_pair_lut(subject) ? entries * entries : entries;
}

static size_t stage_bytes(const cuda_kernel_t *subject) {
    const cuda_operands_t *types = &subject->operands;
    const size_t cols = subject->layout.tile_k;
    if (types->instruction == CUDA_CORES)
        return subject->block_m * cols * sizeof(float);
    const size_t token_bytes = cols * types->x_terms * element_bytes(types->x_type) +
                               (subject->activations.block ? cols / X_SCALE_K * sizeof(float) : 0);
    return round_up(subject->block_m * token_bytes +
                        subject->block_n_frags * subject->layout.tile_bytes,
                    BANK_LINE_BYTES);
}

static x_packing_t preparation_of(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    if (subject->activations.kind != ACTIVATIONS_FLOAT || axes->gathered || axes->column_scaled ||
        subject->operands.x_type != (operand_type_t)subject->x_type)
        return X_CONVERTED;
    return subject->operands.instruction == CUDA_CORES ? X_IN_PLACE : X_REALIGNED;
}

void cuda_apply_tiling(cuda_kernel_t *subject, const unsigned parameters[CUDA_PARAMETER_COUNT],
                       unsigned failed_gates) {
    const encoding_t *axes = &subject->shape.encoding;
    failed_gates |= parameters[UPCAST_FP8] << MMA_FP8;
    memcpy(subject->parameters, parameters, sizeof subject->parameters);
    subject->operands = parameters[STAGES]
                            ? tensor_core_operands(axes, &subject->activations, subject->x_type,
                                                   subject->arch, failed_gates)
                            : simt_operands(axes, &subject->activations, subject->x_type);
    subject->x_packing = preparation_of(subject);
    const size_t teams = parameters[SLICE_K], down = parameters[WARPS_N],
                 across = parameters[WARPS_M];
    subject->block_n_frags = down * parameters[WARP_N_FRAGS];
    subject->block_m = across * parameters[WARP_M];
    subject->block_threads = teams * down * across * WARP_SIZE;
    subject->lut_bytes = table_lines(subject) * BANK_LINE_BYTES;
    subject->stage_bytes = stage_bytes(subject);
    const size_t sums = teams * subject->block_m * (subject->block_n_frags * FRAGMENT_N + 4);
    subject->shared_bytes = max_size(subject->lut_bytes + teams * max_size(parameters[STAGES], 1) *
                                                              subject->stage_bytes,
                                     sums * sizeof(float));
}

size_t cuda_kernels(const problem_t *subject, const candidate_t *point,
                    cuda_kernel_t out[MAX_PARTS]) {
    const size_t count = cuda_untiled_kernels(subject, out);
    for (size_t i = 0; i < count; i++)
        cuda_apply_tiling(&out[i], point->parameters + i * CUDA_PARAMETER_COUNT,
                          subject->failed_selftests);
    return count;
}
