/* Guesses a tiling's time before anything is compiled, to say which are worth trying. A block goes
 * at the pace of the slowest of its limits, with a little of the others, since they never overlap
 * perfectly. */
#include <math.h>

#include "gen/cuda/kernel.h"

enum { REGISTER_FILE = 65536, MAX_REGISTERS = 255, MAX_BLOCKS = 16 };
static const double schedulers = 4, latency_cycles = 700, launch_seconds = 2.5e-6;

/* What one warp does for one slab. */
typedef struct {
    double instructions, matrix_cycles, wavefronts, registers;
} slab_work_t;

/* Instructions for the 8 codes that a lane has of 16 x 16. */
static double decode_cost(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const cuda_operands_t *types = &subject->operands;
    const double planes = __builtin_popcount(axes->bits), splitting = 12.0 * (types->w_terms - 1);
    if (element_bytes(types->w_type) == 1)
        return axes->bits == 8 ? 1 : 3 * planes;
    if (axes->map == MAP_TABLE)
        return uses_pair_lut(subject) ? 12 : 28 + splitting;
    if (is_wide_float(axes))
        return splitting;
    return (axes->map == MAP_FLOAT || types->dequantize_type == TYPE_BF16 ? 14 : 9) +
           8 * (planes - 1);
}

static slab_work_t core_work(const cuda_kernel_t *subject) {
    const double tiles = (double)subject->block_n_frags, tokens = (double)subject->block_m;
    const double steps = (double)subject->layout.lane_quads / 2,
                 cols = (double)subject->layout.tile_k;
    const double reads = steps * tokens * (subject->shape.encoding.sparse ? 8 * tiles : 2);
    const double products = 8 * tokens * 128 / subject->arch->gpu->f32_macs_per_cycle;
    return (slab_work_t){
        .instructions =
            tiles * steps * (decode_cost(subject) + 8 + products) + reads + tokens * cols / 8 + 20,
        .wavefronts = reads + tokens * cols / 32,
        .registers = tiles * ((double)subject->layout.lane_words + 6 * tokens) + 4 * tokens + 32};
}

/* How many times a slab's sums are scaled. */
static double segments(const cuda_kernel_t *subject) {
    const size_t cols = subject->layout.tile_k;
    const size_t segment =
        greatest_common_divisor(subject->layout.group_k, subject->activations.block);
    if (segment)
        return (double)divide_up(cols, segment);
    return element_bytes(subject->operands.x_type) == 1 ||
           subject->shape.encoding.offsets == OFFSETS_FLOAT;
}

/* A warp's slab, in the units that its costs come in. */
typedef struct {
    double tiles, octets, steps, products, segments;
    double words, input_words; /* of a tile's codes, and of an octet of X, in each lane */
    double copies;
    bool is_lowered; /* fp8 that ptxas converts before each product */
} slab_counts_t;

static slab_counts_t count_slab(const cuda_kernel_t *subject) {
    const cuda_operands_t *types = &subject->operands;
    const size_t element = element_bytes(types->x_type),
                 team_threads = subject->block_threads / subject->parameters[SLICE_K];
    slab_counts_t out = {
        .tiles = subject->parameters[WARP_N_FRAGS],
        .octets = (double)divide_up(subject->parameters[WARP_M], 8),
        .steps = (double)(subject->layout.lane_quads * element) / 4,
        .segments = segments(subject),
        .words = (double)subject->layout.lane_words,
        .input_words = (double)(subject->layout.tile_k * element * types->x_terms) / 16,
        .copies = (double)subject->stage_bytes / 16 / (double)team_threads,
        .is_lowered = types->instruction == MMA_FP8 && !has_native_fp8(subject->arch)};
    out.products = out.tiles * out.octets * out.steps * fmin(types->w_terms * types->x_terms, 6);
    return out;
}

static double matrix_instructions(const cuda_kernel_t *subject, const slab_counts_t *slab) {
    const double to_scale =
        subject->activations.block || subject->operands.instruction == MMA_S8 ? 8 : 4;
    const double of_tile = (double)subject->layout.lane_quads / 2 * decode_cost(subject) +
                           slab->words / 4 + slab->segments * (3 + slab->octets * to_scale);
    return slab->products * (slab->is_lowered ? 12 : 1) + slab->tiles * of_tile +
           slab->octets * slab->input_words / 4 + 3 * slab->copies + 20;
}

/* A sweep's operands wait for as long as octets are still to meet them, and later sweeps' codes
 * too. */
static double matrix_registers(const cuda_kernel_t *subject, const slab_counts_t *slab) {
    const double loads = slab->input_words / subject->operands.x_terms / 4;
    const double sweeps = slab->segments > 0 ? fmin(slab->segments, loads) : loads;
    const double operands =
        4 * slab->steps / sweeps * subject->operands.w_terms * fmin(slab->octets / 4, 1);
    const double codes = decode_cost(subject) > 1 ? slab->words * (1 - 0.5 / sweeps) : 0;
    const double sums = slab->segments > 0 ? 6 * slab->octets + 8 : 4 * slab->octets;
    return slab->tiles * (sums + operands + codes) * (slab->is_lowered ? 1.5 : 1) +
           slab->input_words / sweeps + 32;
}

static slab_work_t matrix_work(const cuda_kernel_t *subject) {
    const slab_counts_t slab = count_slab(subject);
    const gpu_traits_t *gpu = subject->arch->gpu;
    const cuda_instruction_t used = subject->operands.instruction;
    const double cycles = used == MMA_S8    ? 4096.0 / gpu->int8_macs_per_cycle
                          : used == MMA_FP8 ? 4096.0 / gpu->fp8_macs_per_cycle
                                            : 2048.0 / gpu->f16_macs_per_cycle;
    const double lookups_a_quad = !subject->lut_bytes      ? 0
                                  : uses_pair_lut(subject) ? 2 * subject->operands.w_terms
                                                           : 4;
    const double of_tile =
        slab.words + slab.segments + (double)subject->layout.lane_quads * lookups_a_quad;
    return (slab_work_t){.instructions = matrix_instructions(subject, &slab),
                         .matrix_cycles = slab.products * cycles * schedulers,
                         .wavefronts = slab.tiles * of_tile + slab.octets * slab.input_words +
                                       4 * slab.copies,
                         .registers = matrix_registers(subject, &slab)};
}

static double resident_blocks(const cuda_kernel_t *subject, double registers) {
    const gpu_traits_t *gpu = subject->arch->gpu;
    const size_t threads = subject->block_threads,
                 reserved = subject->arch->features >= 80 ? 1024 : 0;
    if ((size_t)registers > MAX_REGISTERS || subject->shared_bytes > gpu->block_shared_bytes)
        return 0;
    const size_t by_registers = REGISTER_FILE / (threads * round_up((size_t)registers, 8));
    const size_t by_memory = gpu->shared_bytes / (subject->shared_bytes + reserved);
    return (double)min_size(min_size(by_registers, by_memory),
                            min_size(gpu->resident_threads / threads, MAX_BLOCKS));
}

static double slowest_and_a_little(const double *limits, size_t count) {
    double slowest = 0, sum = 0;
    for (size_t i = 0; i < count; i++) {
        slowest = fmax(slowest, limits[i]);
        sum += limits[i];
    }
    return slowest + 0.15 * (sum - slowest);
}

double cuda_cost_model(const cuda_kernel_t *subject, size_t batch) {
    const gpu_traits_t *gpu = subject->arch->gpu;
    const unsigned *parameters = subject->parameters;
    const slab_work_t work = parameters[STAGES] ? matrix_work(subject) : core_work(subject);
    const double resident = resident_blocks(subject, work.registers);
    if (resident == 0)
        return INFINITY;

    /* The busiest multiprocessor. */
    const double blocks = (double)divide_up(
        divide_up(batch, subject->block_m) * column_tasks(subject), gpu->multiprocessors);
    const double waves = ceil(blocks / resident),
                 warps = (double)divide_up(subject->block_threads, WARP_SIZE);
    const double rounds = (double)divide_up(divide_up(subject->layout.k_tiles, parameters[SPLIT_K]),
                                            parameters[SLICE_K]);
    const double together = warps * fmin(blocks, resident) / schedulers;
    /* A scheduler with one warp stalls at each of its dependences. */
    const double turns =
        rounds * blocks * warps / schedulers / fmin(together, 1) * (1 + 0.4 / fmax(together, 1));
    const double fetched =
        (double)(subject->block_n_frags * subject->layout.tile_bytes +
                 min_size(batch, subject->block_m) * subject->layout.tile_k *
                     element_bytes(subject->operands.x_type) * subject->operands.x_terms);
    const double limits[] = {turns * work.instructions,
                             turns * work.matrix_cycles,
                             rounds * blocks * warps * work.wavefronts,
                             rounds * blocks * parameters[SLICE_K] * fetched *
                                 gpu->multiprocessors * gpu->clock_hertz / gpu->l2_bandwidth,
                             (double)subject->layout.size * gpu->clock_hertz / gpu->dram_bandwidth,
                             waves * rounds * latency_cycles /
                                 (parameters[STAGES] ? parameters[STAGES] - 1 : 0.5)};

    const double sums = (double)(subject->block_n_frags * FRAGMENT_N *
                                 min_size(batch, subject->block_m) * parameters[SLICE_K]);
    const double ends = waves * (2 * latency_cycles + 30 * parameters[STAGES]) +
                        blocks * (sums / 8 + (double)subject->lut_bytes / 64 + 20 * warps);
    double seconds =
        (slowest_and_a_little(limits, COUNT_OF(limits)) + ends) / gpu->clock_hertz + launch_seconds;
    if (parameters[SPLIT_K] > 1)
        seconds += launch_seconds + 8.0 * parameters[SPLIT_K] * (double)(batch * subject->shape.n) /
                                        gpu->l2_bandwidth;
    return seconds + (subject->x_packing == X_CONVERTED ? launch_seconds : 0);
}
