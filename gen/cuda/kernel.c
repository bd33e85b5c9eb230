/* Applies a candidate's tiling to each part of a format. The templates assert that the shared
 * memory counted here is enough. */
#include "gen/cuda/kernel.h"

#include <string.h>

#include "gen/parts.h"

enum { BANK_LINE_BYTES = 128 };

size_t cuda_untiled_kernels(const problem_t *problem, cuda_kernel_t out[MAX_PARTS]) {
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(problem, parts);
    for (size_t i = 0; i < count; i++)
        out[i] = (cuda_kernel_t){.shape = parts[i].shape,
                                 .layout = fragment_layout_of(&parts[i].shape),
                                 .activations = needed_activations(&parts[i]),
                                 .x_type = parts[i].x_type,
                                 .output_type = parts[i].output_type,
                                 .arch = problem->arch};
    return count;
}

bool uses_pair_lut(const cuda_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const cuda_operands_t *operands = &kernel->operands;
    return encoding->map == MAP_TABLE && !encoding->per_channel_tables && encoding->bits <= 4 &&
           operands->instruction != CUDA_CORES && operands->w_terms <= 2 &&
           operands->w_terms + operands->x_terms <= 4;
}

static size_t shared_lut_lines(const cuda_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    if (encoding->map != MAP_TABLE || (encoding->per_channel_tables && encoding->bits > 4))
        return 0;
    const size_t entries = (size_t)1 << encoding->bits;
    if (encoding->per_channel_tables)
        return 2 * kernel->block_n_frags * entries;
    return uses_pair_lut(kernel) ? entries * entries : entries;
}

static size_t stage_bytes(const cuda_kernel_t *kernel) {
    const cuda_operands_t *operands = &kernel->operands;
    const size_t tile_k = kernel->layout.tile_k;
    if (operands->instruction == CUDA_CORES)
        return kernel->block_m * tile_k * sizeof(float);
    const size_t token_bytes = tile_k * operands->x_terms * operand_bytes(operands->x_type) +
                               (kernel->activations.block ? tile_k / X_SCALE_K * sizeof(float) : 0);
    return round_up(kernel->block_m * token_bytes +
                        kernel->block_n_frags * kernel->layout.tile_bytes,
                    BANK_LINE_BYTES);
}

static x_packing_t x_packing_of(const cuda_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    if (kernel->activations.kind != ACTIVATIONS_FLOAT || encoding->gathered ||
        encoding->column_scaled || kernel->operands.x_type != (operand_type_t)kernel->x_type)
        return X_CONVERTED;
    return kernel->operands.instruction == CUDA_CORES ? X_IN_PLACE : X_REALIGNED;
}

void cuda_apply_tiling(cuda_kernel_t *kernel, const unsigned parameters[CUDA_PARAMETER_COUNT],
                       unsigned failed_selftests) {
    const encoding_t *encoding = &kernel->shape.encoding;
    failed_selftests |= parameters[UPCAST_FP8] << MMA_FP8;
    memcpy(kernel->parameters, parameters, sizeof kernel->parameters);
    kernel->operands = parameters[STAGES]
                           ? tensor_core_operands(encoding, &kernel->activations, kernel->x_type,
                                                  kernel->arch, failed_selftests)
                           : simt_operands(encoding, &kernel->activations, kernel->x_type);
    kernel->x_packing = x_packing_of(kernel);
    const size_t slice_k = parameters[SLICE_K], warps_n = parameters[WARPS_N],
                 warps_m = parameters[WARPS_M];
    kernel->block_n_frags = warps_n * parameters[WARP_N_FRAGS];
    kernel->block_m = warps_m * parameters[WARP_M];
    kernel->block_threads = slice_k * warps_n * warps_m * WARP_SIZE;
    kernel->lut_bytes = shared_lut_lines(kernel) * BANK_LINE_BYTES;
    kernel->stage_bytes = stage_bytes(kernel);
    const size_t epilogue_floats =
        slice_k * kernel->block_m * (kernel->block_n_frags * FRAGMENT_N + 4);
    kernel->shared_bytes = max_size(kernel->lut_bytes + slice_k * max_size(parameters[STAGES], 1) *
                                                            kernel->stage_bytes,
                                    epilogue_floats * sizeof(float));
}

size_t cuda_kernels(const problem_t *problem, const candidate_t *candidate,
                    cuda_kernel_t out[MAX_PARTS]) {
    const size_t count = cuda_untiled_kernels(problem, out);
    for (size_t i = 0; i < count; i++)
        cuda_apply_tiling(&out[i], candidate->parameters + i * CUDA_PARAMETER_COUNT,
                          problem->failed_selftests);
    return count;
}
