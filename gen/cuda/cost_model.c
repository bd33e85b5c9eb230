/* The analytical cost model: estimates a tiling's time before anything is compiled, to decide which
 * are worth trying. It is a roofline over several limits. The slowest sets the pace, and a little
 * of the others is added, since they never overlap perfectly. */
#include <math.h>

#include "gen/cuda/kernel.h"

enum { REGISTER_FILE = 65536, MAX_REGISTERS = 255, MAX_BLOCKS = 16 };
static const double schedulers = 4, latency_cycles = 700, launch_seconds = 2.5e-6;

/* What one k-tile costs one warp. */
typedef struct {
    double instructions, mma_cycles, wavefronts, registers;
} k_tile_cost_t;

/* Instructions for a lane's 8 codes of a 16 x 16 fragment. */
static double dequantize_cost(const cuda_kernel_t *kernel) {
    const encoding_t *encoding = &kernel->shape.encoding;
    const cuda_operands_t *operands = &kernel->operands;
    const double planes = __builtin_popcount(encoding->bits),
                 splitting = 12.0 * (operands->w_terms - 1);
    if (operand_bytes(operands->w_type) == 1)
        return encoding->bits == 8 ? 1 : 3 * planes;
    if (encoding->map == MAP_TABLE)
        return uses_pair_lut(kernel) ? 12 : 28 + splitting;
    if (is_wide_float(encoding))
        return splitting;
    return (encoding->map == MAP_FLOAT || operands->dequantize_type == TYPE_BF16 ? 14 : 9) +
           8 * (planes - 1);
}

static k_tile_cost_t simt_cost(const cuda_kernel_t *kernel) {
    const double n_frags = (double)kernel->block_n_frags, block_m = (double)kernel->block_m;
    const double steps = (double)kernel->layout.lane_quads / 2,
                 tile_k = (double)kernel->layout.tile_k;
    const double reads = steps * block_m * (kernel->shape.encoding.sparse ? 8 * n_frags : 2);
    const double fmas = 8 * block_m * 128 / kernel->arch->gpu->f32_macs_per_cycle;
    return (k_tile_cost_t){.instructions = n_frags * steps * (dequantize_cost(kernel) + 8 + fmas) +
                                           reads + block_m * tile_k / 8 + 20,
                           .wavefronts = reads + block_m * tile_k / 32,
                           .registers =
                               n_frags * ((double)kernel->layout.lane_words + 6 * block_m) +
                               4 * block_m + 32};
}

/* How many times partial sums are scaled in one k-tile. */
static double scale_blocks(const cuda_kernel_t *kernel) {
    const size_t tile_k = kernel->layout.tile_k;
    const size_t scale_block_k =
        greatest_common_divisor(kernel->layout.group_k, kernel->activations.block);
    if (scale_block_k)
        return (double)divide_up(tile_k, scale_block_k);
    return operand_bytes(kernel->operands.x_type) == 1 ||
           kernel->shape.encoding.offsets == OFFSETS_FLOAT;
}

/* One warp's work on one k-tile. */
typedef struct {
    double n_frags, m_frags, steps, mmas, scale_blocks;
    double w_words, x_words; /* in each lane, for one fragment of W and one of X */
    double copies;
    bool is_lowered; /* fp8 that ptxas converts to f16 before each mma */
} k_tile_counts_t;

static k_tile_counts_t count_k_tile(const cuda_kernel_t *kernel) {
    const cuda_operands_t *operands = &kernel->operands;
    const size_t x_size = operand_bytes(operands->x_type),
                 slice_threads = kernel->block_threads / kernel->parameters[SLICE_K];
    k_tile_counts_t out = {
        .n_frags = kernel->parameters[WARP_N_FRAGS],
        .m_frags = (double)divide_up(kernel->parameters[WARP_M], 8),
        .steps = (double)(kernel->layout.lane_quads * x_size) / 4,
        .scale_blocks = scale_blocks(kernel),
        .w_words = (double)kernel->layout.lane_words,
        .x_words = (double)(kernel->layout.tile_k * x_size * operands->x_terms) / 16,
        .copies = (double)kernel->stage_bytes / 16 / (double)slice_threads,
        .is_lowered = operands->instruction == MMA_FP8 && !has_native_fp8(kernel->arch)};
    out.mmas =
        out.n_frags * out.m_frags * out.steps * fmin(operands->w_terms * operands->x_terms, 6);
    return out;
}

static double tensor_core_instructions(const cuda_kernel_t *kernel, const k_tile_counts_t *counts) {
    const double scaling_cost =
        kernel->activations.block || kernel->operands.instruction == MMA_S8 ? 8 : 4;
    const double per_n_frag = (double)kernel->layout.lane_quads / 2 * dequantize_cost(kernel) +
                              counts->w_words / 4 +
                              counts->scale_blocks * (3 + counts->m_frags * scaling_cost);
    return counts->mmas * (counts->is_lowered ? 12 : 1) + counts->n_frags * per_n_frag +
           counts->m_frags * counts->x_words / 4 + 3 * counts->copies + 20;
}

/* Dequantized fragments stay live until the last fragment of X has used them. So do the codes of
 * the rest of the k-tile. */
static double tensor_core_registers(const cuda_kernel_t *kernel, const k_tile_counts_t *counts) {
    const double loads = counts->x_words / kernel->operands.x_terms / 4;
    const double warp_k_blocks =
        counts->scale_blocks > 0 ? fmin(counts->scale_blocks, loads) : loads;
    const double fragments =
        4 * counts->steps / warp_k_blocks * kernel->operands.w_terms * fmin(counts->m_frags / 4, 1);
    const double codes =
        dequantize_cost(kernel) > 1 ? counts->w_words * (1 - 0.5 / warp_k_blocks) : 0;
    const double accumulators =
        counts->scale_blocks > 0 ? 6 * counts->m_frags + 8 : 4 * counts->m_frags;
    return counts->n_frags * (accumulators + fragments + codes) * (counts->is_lowered ? 1.5 : 1) +
           counts->x_words / warp_k_blocks + 32;
}

static k_tile_cost_t tensor_core_cost(const cuda_kernel_t *kernel) {
    const k_tile_counts_t counts = count_k_tile(kernel);
    const gpu_traits_t *gpu = kernel->arch->gpu;
    const cuda_instruction_t instruction = kernel->operands.instruction;
    const double cycles = instruction == MMA_S8    ? 4096.0 / gpu->int8_macs_per_cycle
                          : instruction == MMA_FP8 ? 4096.0 / gpu->fp8_macs_per_cycle
                                                   : 2048.0 / gpu->f16_macs_per_cycle;
    const double lookups_per_quad = !kernel->lut_bytes      ? 0
                                    : uses_pair_lut(kernel) ? 2 * kernel->operands.w_terms
                                                            : 4;
    const double per_n_frag =
        counts.w_words + counts.scale_blocks + (double)kernel->layout.lane_quads * lookups_per_quad;
    return (k_tile_cost_t){.instructions = tensor_core_instructions(kernel, &counts),
                           .mma_cycles = counts.mmas * cycles * schedulers,
                           .wavefronts = counts.n_frags * per_n_frag +
                                         counts.m_frags * counts.x_words + 4 * counts.copies,
                           .registers = tensor_core_registers(kernel, &counts)};
}

static double resident_blocks(const cuda_kernel_t *kernel, double registers) {
    const gpu_traits_t *gpu = kernel->arch->gpu;
    const size_t threads = kernel->block_threads,
                 reserved = kernel->arch->features >= 80 ? 1024 : 0;
    if ((size_t)registers > MAX_REGISTERS || kernel->shared_bytes > gpu->block_shared_bytes)
        return 0;
    const size_t by_registers = REGISTER_FILE / (threads * round_up((size_t)registers, 8));
    const size_t by_memory = gpu->shared_bytes / (kernel->shared_bytes + reserved);
    return (double)min_size(min_size(by_registers, by_memory),
                            min_size(gpu->resident_threads / threads, MAX_BLOCKS));
}

static double partly_overlapped(const double *limits, size_t count) {
    double slowest = 0, sum = 0;
    for (size_t i = 0; i < count; i++) {
        slowest = fmax(slowest, limits[i]);
        sum += limits[i];
    }
    return slowest + 0.15 * (sum - slowest);
}

double cuda_cost_model(const cuda_kernel_t *kernel, size_t batch) {
    const gpu_traits_t *gpu = kernel->arch->gpu;
    const unsigned *parameters = kernel->parameters;
    const k_tile_cost_t cost = parameters[STAGES] ? tensor_core_cost(kernel) : simt_cost(kernel);
    const double resident = resident_blocks(kernel, cost.registers);
    if (resident == 0)
        return INFINITY;

    /* All of this is for the busiest SM. */
    const double blocks = (double)divide_up(
        divide_up(batch, kernel->block_m) * blocks_per_m_tile(kernel), gpu->multiprocessors);
    const double waves = ceil(blocks / resident),
                 warps = (double)divide_up(kernel->block_threads, WARP_SIZE);
    const double iterations = (double)divide_up(
        divide_up(kernel->layout.k_tiles, parameters[SPLIT_K]), parameters[SLICE_K]);
    const double warps_per_scheduler = warps * fmin(blocks, resident) / schedulers;
    /* A scheduler with only one warp stalls at every dependency. */
    const double warp_iterations = iterations * blocks * warps / schedulers /
                                   fmin(warps_per_scheduler, 1) *
                                   (1 + 0.4 / fmax(warps_per_scheduler, 1));
    const double fetched_bytes =
        (double)(kernel->block_n_frags * kernel->layout.tile_bytes +
                 min_size(batch, kernel->block_m) * kernel->layout.tile_k *
                     operand_bytes(kernel->operands.x_type) * kernel->operands.x_terms);
    const double limits[] = {warp_iterations * cost.instructions,
                             warp_iterations * cost.mma_cycles,
                             iterations * blocks * warps * cost.wavefronts,
                             iterations * blocks * parameters[SLICE_K] * fetched_bytes *
                                 gpu->multiprocessors * gpu->clock_hertz / gpu->l2_bandwidth,
                             (double)kernel->layout.size * gpu->clock_hertz / gpu->dram_bandwidth,
                             waves * iterations * latency_cycles /
                                 (parameters[STAGES] ? parameters[STAGES] - 1 : 0.5)};

    const double accumulators = (double)(kernel->block_n_frags * FRAGMENT_N *
                                         min_size(batch, kernel->block_m) * parameters[SLICE_K]);
    const double prologue_and_epilogue =
        waves * (2 * latency_cycles + 30 * parameters[STAGES]) +
        blocks * (accumulators / 8 + (double)kernel->lut_bytes / 64 + 20 * warps);
    double seconds =
        (partly_overlapped(limits, COUNT_OF(limits)) + prologue_and_epilogue) / gpu->clock_hertz +
        launch_seconds;
    if (parameters[SPLIT_K] > 1)
        seconds += launch_seconds + 8.0 * parameters[SPLIT_K] * (double)(batch * kernel->shape.n) /
                                        gpu->l2_bandwidth;
    return seconds + (kernel->x_packing == X_CONVERTED ? launch_seconds : 0);
}
