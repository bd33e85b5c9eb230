/* Applies a candidate's tiling to each part of a format. The templates assert that the shared
 * memory counted here is enough. */
#include "gen/cuda/kernel.h"

#include <string.h>

#include "gen/cuda/k_tile_cost.h"
#include "gen/parts.h"

enum { BANK_LINE_BYTES = 128, SWIZZLE_PERIOD = 1024, COUNTER_BYTES = 128 };
enum { SCHEDULER_REGISTERS = 512, MAX_REGISTERS = 255, MAX_BLOCKS = 16 };
enum { CONSUMER_REGISTERS = 240 }; /* of two warpgroups, once they have taken the producer's */

size_t cuda_untiled_kernels(const problem_t *problem, cuda_kernel_t out[MAX_PARTS]) {
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(problem, parts);
    for (size_t i = 0; i < count; i++)
        out[i] = (cuda_kernel_t){.shape = parts[i].shape,
                                 .layout = fragment_layout_of(&parts[i].shape),
                                 .activations = needed_activations(&parts[i]),
                                 .x_type = parts[i].x_type,
                                 .output_type = parts[i].output_type,
                                 .arch = problem->arch,
                                 .multiprocessors = problem->multiprocessors
                                                        ? problem->multiprocessors
                                                        : problem->arch->gpu->multiprocessors};
    return count;
}

bool uses_pair_lut(const cuda_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const cuda_operands_t *operands = &kernel->operands;
    return encoding->map == MAP_TABLE && !encoding->per_channel_tables && encoding->bits <= 4 &&
           operands->instruction != CUDA_CORES && operands->w_terms <= 2 &&
           operands->w_terms + operands->x_terms <= 4;
}

bool needs_x_sums(const cuda_kernel_t *kernel) {
    const unsigned offsets = kernel->shape.encoding.offsets;
    return offsets == OFFSETS_FLOAT || (offsets && kernel->operands.instruction == MMA_S8);
}

bool sums_integers_over_all_k(const cuda_kernel_t *kernel) {
    return kernel->operands.is_wgmma && kernel->operands.instruction == MMA_S8 &&
           !kernel->layout.group_k && !kernel->activations.block && !needs_x_sums(kernel);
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
    const size_t scale_bytes =
        operands->is_wgmma ? WGMMA_SCALE_BYTES : tile_k / X_SCALE_K * sizeof(float);
    const size_t token_bytes = tile_k * operands->x_terms * operand_bytes(operands->x_type) +
                               (kernel->activations.block ? scale_bytes : 0);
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

/* wgmma's epilogue has memory of its own, and its stages have two mbarriers each. The others'
 * epilogue takes the stages' place. */
static size_t shared_bytes(const cuda_kernel_t *kernel) {
    const unsigned *parameters = kernel->parameters;
    const size_t stages = max_size(parameters[STAGES], 1), slice_k = parameters[SLICE_K];
    if (kernel->operands.is_wgmma)
        return round_up(kernel->lut_bytes, SWIZZLE_PERIOD) +
               stages * (kernel->stage_bytes + 2 * sizeof(uint64_t)) +
               parameters[WARPS_N] * min_size(kernel->block_m, 16) *
                   (parameters[WARP_N_FRAGS] * FRAGMENT_N + 4) * sizeof(float);
    return max_size(kernel->lut_bytes + slice_k * stages * kernel->stage_bytes,
                    slice_k * kernel->block_m * (kernel->block_n_frags * FRAGMENT_N + 4) *
                        sizeof(float));
}

/* Each scheduler has its own registers, so the one with most warps decides. */
static size_t blocks_that_fit(const cuda_kernel_t *kernel, size_t registers) {
    const gpu_traits_t *gpu = kernel->arch->gpu;
    const size_t threads = kernel->block_threads + kernel->producer_threads,
                 reserved = cuda_sm(kernel->arch) >= 80 ? 1024 : 0;
    if (registers > MAX_REGISTERS || kernel->shared_bytes > gpu->block_shared_bytes)
        return 0;
    const size_t warps = SCHEDULER_REGISTERS / round_up(registers, 8) * WARP_SCHEDULERS;
    return min_size(min_size(warps * WARP_SIZE / threads,
                             gpu->shared_bytes / max_size(kernel->shared_bytes + reserved, 1)),
                    min_size(gpu->resident_threads / threads, MAX_BLOCKS));
}

/* A persistent grid counts on its blocks being resident, so ptxas is held to that. The estimate of
 * registers is rough, and gets a margin. */
static void set_occupancy(cuda_kernel_t *kernel) {
    const size_t registers = (size_t)k_tile_cost_of(kernel).registers;
    kernel->producer_threads = kernel->operands.is_wgmma ? WARP_SIZE : 0;
    kernel->resident_blocks = blocks_that_fit(kernel, registers);
    kernel->blocks_per_sm = blocks_that_fit(kernel, registers * 5 / 4 + 24);
    if (kernel->operands.is_wgmma && kernel->blocks_per_sm == 0) {
        kernel->producer_threads = WARPGROUP_THREADS;
        kernel->resident_blocks = kernel->block_threads / WARPGROUP_THREADS == 2 &&
                                  registers <= CONSUMER_REGISTERS && blocks_that_fit(kernel, 1);
    }
    kernel->blocks_per_sm = is_persistent(kernel) ? max_size(kernel->blocks_per_sm, 1) : 1;
    if (is_persistent(kernel))
        kernel->resident_blocks = min_size(kernel->resident_blocks, kernel->blocks_per_sm);
}

void cuda_apply_tiling(cuda_kernel_t *kernel, const unsigned parameters[CUDA_PARAMETER_COUNT],
                       unsigned failed_selftests) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const bool wants_wgmma = parameters[MAINLOOP] != MMA_SYNC;
    failed_selftests |= parameters[UPCAST_FP8] << selftest_index(MMA_FP8, wants_wgmma);
    memcpy(kernel->parameters, parameters, sizeof kernel->parameters);
    kernel->operands =
        parameters[STAGES]
            ? tensor_core_operands(encoding, &kernel->activations, kernel->x_type,
                                   (tensor_cores_t){kernel->arch, wants_wgmma, failed_selftests})
            : simt_operands(encoding, &kernel->activations, kernel->x_type);
    kernel->x_packing = x_packing_of(kernel);
    const size_t slice_k = parameters[SLICE_K], warps_n = parameters[WARPS_N],
                 warps_m = parameters[WARPS_M];
    kernel->block_n_frags = warps_n * parameters[WARP_N_FRAGS];
    kernel->block_m = warps_m * parameters[WARP_M];
    kernel->block_threads = slice_k * warps_n * warps_m * WARP_SIZE;
    kernel->lut_bytes = shared_lut_lines(kernel) * BANK_LINE_BYTES;
    kernel->stage_bytes = stage_bytes(kernel);
    kernel->shared_bytes = shared_bytes(kernel);
    set_occupancy(kernel);
}

bool fills_device(const cuda_kernel_t *kernel, size_t m) {
    const size_t blocks = cuda_schedule(kernel, m).blocks;
    return blocks >= kernel->multiprocessors ||
           opscope_is_even_enough(blocks, kernel->multiprocessors);
}

opscope_stream_k cuda_stream_k(const cuda_kernel_t *kernel) {
    const size_t splits = kernel->parameters[SPLIT_K],
                 tile_bytes = kernel->block_m * kernel->block_n_frags * FRAGMENT_N * sizeof(float);
    return (opscope_stream_k){.k_tiles = kernel->layout.k_tiles,
                              .max_splits = splits,
                              .blocks_per_multiprocessor = kernel->blocks_per_sm,
                              .bytes_per_block = splits > 1 ? COUNTER_BYTES + 2 * tile_bytes : 0};
}

opscope_schedule cuda_schedule(const cuda_kernel_t *kernel, size_t m) {
    const opscope_stream_k stream_k = cuda_stream_k(kernel);
    const size_t tiles = cuda_tile_count(kernel, m);
    return is_persistent(kernel) ? opscope_schedule_tiles(&stream_k, tiles, kernel->multiprocessors)
                                 : (opscope_schedule){tiles, 0};
}

size_t cuda_kernels(const problem_t *problem, const candidate_t *candidate,
                    cuda_kernel_t out[MAX_PARTS]) {
    const size_t count = cuda_untiled_kernels(problem, out);
    for (size_t i = 0; i < count; i++)
        cuda_apply_tiling(&out[i], candidate->parameters + i * CUDA_PARAMETER_COUNT,
                          problem->failed_selftests);
    return count;
}
