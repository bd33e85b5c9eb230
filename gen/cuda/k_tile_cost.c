/* Counts the instructions, cycles and registers of each mainloop. */
#include "gen/cuda/k_tile_cost.h"

#include <math.h>

/* Of an SM, in f16. 8-bit operands go twice as fast. */
static const double wgmma_macs_per_cycle = 2048, wgmma_wait_cycles = 120, min_wgmma_cycles = 16;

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
    const size_t scale_block_k = greatest_common_divisor(
        greatest_common_divisor(kernel->layout.group_k, kernel->activations.block),
        kernel->operands.x_terms == 3 ? 64 : 0);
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
    k_tile_counts_t out = {.n_frags = kernel->parameters[WARP_N_FRAGS],
                           .m_frags = (double)divide_up(kernel->parameters[WARP_M], 8),
                           .steps = (double)(kernel->layout.lane_quads * x_size) / 4,
                           .scale_blocks = scale_blocks(kernel),
                           .w_words = (double)kernel->layout.lane_words,
                           .x_words =
                               (double)(kernel->layout.tile_k * x_size * operands->x_terms) / 16,
                           .copies = (double)kernel->stage_bytes / 16 / (double)slice_threads,
                           .is_lowered = operands->instruction == MMA_FP8 &&
                                         !has_native_fp8(kernel->arch, operands->is_wgmma)};
    out.mmas =
        out.n_frags * out.m_frags * out.steps * fmin(operands->w_terms * operands->x_terms, 6);
    return out;
}

static double mma_instructions(const cuda_kernel_t *kernel, const k_tile_counts_t *counts) {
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
static double mma_registers(const cuda_kernel_t *kernel, const k_tile_counts_t *counts) {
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

static double w_tile_wavefronts(const cuda_kernel_t *kernel, const k_tile_counts_t *counts) {
    const double lookups_per_quad = !kernel->lut_bytes      ? 0
                                    : uses_pair_lut(kernel) ? 2 * kernel->operands.w_terms
                                                            : 4;
    return counts->w_words + counts->scale_blocks +
           (double)kernel->layout.lane_quads * lookups_per_quad;
}

static k_tile_cost_t mma_cost(const cuda_kernel_t *kernel) {
    const k_tile_counts_t counts = count_k_tile(kernel);
    const gpu_traits_t *gpu = (kernel->arch->base ? kernel->arch->base : kernel->arch)->gpu;
    const cuda_instruction_t instruction = kernel->operands.instruction;
    const double cycles = instruction == MMA_S8    ? 4096.0 / gpu->int8_macs_per_cycle
                          : instruction == MMA_FP8 ? 4096.0 / gpu->fp8_macs_per_cycle
                                                   : 2048.0 / gpu->f16_macs_per_cycle;
    return (k_tile_cost_t){.instructions = mma_instructions(kernel, &counts),
                           .mma_cycles = counts.mmas * cycles * WARP_SCHEDULERS,
                           .wavefronts = counts.n_frags * w_tile_wavefronts(kernel, &counts) +
                                         counts.m_frags * counts.x_words + 4 * counts.copies,
                           .registers = mma_registers(kernel, &counts)};
}

/* Without scale blocks, every fragment of a k-tile stays in registers until its one wait. With
 * several, ptxas takes more registers than it needs, by about what is added here. */
static k_tile_cost_t wgmma_cost(const cuda_kernel_t *kernel) {
    const k_tile_counts_t counts = count_k_tile(kernel);
    const bool has_x_sums = needs_x_sums(kernel);
    const double blocks = sums_integers_over_all_k(kernel) ? 0 : counts.scale_blocks;
    const double wgmmas = counts.mmas / counts.m_frags +
                          has_x_sums * counts.n_frags * counts.steps * kernel->operands.x_terms;
    const double sums = 4 * counts.m_frags, b_bytes = 8 * counts.m_frags * 32;
    const double promotion = 1 + has_x_sums + (kernel->activations.block ? 1.5 : 0) +
                             (kernel->operands.instruction == MMA_S8);
    const double per_n_frag = (double)kernel->layout.lane_quads / 2 * dequantize_cost(kernel) +
                              counts.w_words / 4 + blocks * (6 + sums * promotion);
    const double fragments =
        4 * kernel->operands.w_terms * counts.steps * (blocks > 0 ? 1 / blocks : counts.n_frags);
    const double cycles = 16 * 8 * counts.m_frags * 16 * WARP_SCHEDULERS / wgmma_macs_per_cycle;
    return (k_tile_cost_t){
        .instructions = counts.n_frags * per_n_frag + 3 * wgmmas + 20,
        .mma_cycles = wgmmas * fmax(cycles, min_wgmma_cycles),
        .wavefronts = counts.n_frags * w_tile_wavefronts(kernel, &counts) +
                      wgmmas * b_bytes * (1 + kernel->shape.encoding.sparse) / 128 / 4,
        .stall_cycles = wgmma_wait_cycles * fmax(blocks * counts.n_frags, 1),
        .registers = counts.n_frags * sums + (blocks > 0) * sums * (1 + has_x_sums) + fragments +
                     (blocks > 1 ? counts.w_words + 8 * blocks + sums / 2 : 0) + 12 * has_x_sums +
                     (kernel->activations.block || kernel->lut_bytes ? 32
                      : blocks > 0                                   ? 16
                                                                     : 24)};
}

k_tile_cost_t k_tile_cost_of(const cuda_kernel_t *kernel) {
    if (kernel->operands.instruction == CUDA_CORES)
        return simt_cost(kernel);
    return kernel->operands.is_wgmma ? wgmma_cost(kernel) : mma_cost(kernel);
}
