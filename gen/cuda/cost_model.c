/* The cost model is a roofline over several limits. The slowest sets the pace, and a little of the
 * others is added, since they never overlap perfectly. */
#include "gen/cuda/cost_model.h"

#include <math.h>
#include <string.h>

#include "gen/cuda/k_tile_cost.h"

static const double latency_cycles = 700, launch_seconds = 2.5e-6;

/* The work of the busiest SM. */
typedef struct {
    double tiles;      /* or parts of tiles */
    double iterations; /* of the mainloop, over all its blocks */
    double blocks;     /* that are resident together */
    double warps;      /* of each of those */
    double splits;     /* how many blocks share a tile, if any do */
} sm_load_t;

static sm_load_t busiest_load(const cuda_kernel_t *kernel, size_t batch) {
    const size_t tiles = cuda_tile_count(kernel, batch), sms = kernel->multiprocessors;
    const opscope_schedule schedule = cuda_schedule(kernel, batch);
    const double whole_tiles = (double)tiles * opscope_busiest_share(schedule, tiles, sms);
    const double blocks = (double)divide_up(schedule.blocks, sms);
    const bool is_cut = schedule.streamed_tiles, is_aligned = schedule.blocks % tiles == 0;
    sm_load_t out = {
        .tiles = is_cut && is_aligned ? blocks : whole_tiles + is_cut * blocks,
        .blocks = fmin(blocks, (double)kernel->resident_blocks),
        .warps = (double)divide_up(kernel->block_threads, WARP_SIZE),
        .splits = is_cut ? fmax((double)schedule.blocks / (double)tiles + !is_aligned, 2) : 0};
    const double k_tiles = whole_tiles * (double)kernel->layout.k_tiles / out.tiles;
    out.iterations = out.tiles * ceil(k_tiles / kernel->parameters[SLICE_K]);
    return out;
}

/* A scheduler with only one warp stalls at every dependency. */
static void add_mainloop_cycles(const cuda_kernel_t *kernel, const sm_load_t *load,
                                double cycles[COST_TERM_COUNT]) {
    const k_tile_cost_t cost = k_tile_cost_of(kernel);
    const unsigned stages = kernel->parameters[STAGES];
    const double warps_per_scheduler = load->warps * load->blocks / WARP_SCHEDULERS;
    const double in_turn = load->iterations * load->warps / WARP_SCHEDULERS /
                           fmin(warps_per_scheduler, 1),
                 stalls = 1 + 0.4 / fmax(warps_per_scheduler, 1);
    cycles[COST_ISSUE] = in_turn * stalls * cost.instructions;
    cycles[COST_TENSOR] = in_turn * stalls * cost.mma_cycles;
    if (kernel->operands.is_wgmma) {
        const double alone = cost.mma_cycles + cost.instructions + cost.stall_cycles;
        cycles[COST_TENSOR] = in_turn * fmax(cost.mma_cycles, alone / warps_per_scheduler) *
                              (kernel->parameters[MAINLOOP] == WGMMA_PING_PONG ? 0.97 : 1);
    }
    cycles[COST_SHARED] = load->iterations * load->warps * cost.wavefronts;
    cycles[COST_LATENCY] =
        load->iterations / load->blocks * latency_cycles / (stages ? stages - 1 : 0.5);
}

/* wgmma's producer runs ahead, so only its first tile waits for memory. */
static void add_tile_cycles(const cuda_kernel_t *kernel, const sm_load_t *load, size_t batch,
                            double cycles[COST_TERM_COUNT]) {
    const double sums =
        (double)(kernel->block_n_frags * FRAGMENT_N * min_size(batch, kernel->block_m));
    const double prologues = kernel->operands.is_wgmma ? 1 : ceil(load->tiles / load->blocks);
    cycles[COST_TILE_OVERHEAD] =
        prologues * (2 * latency_cycles + 30 * kernel->parameters[STAGES]) +
        load->tiles * (sums * kernel->parameters[SLICE_K] / 8 + (double)kernel->lut_bytes / 64 +
                       20 * load->warps);
    const double loads_per_thread = load->splits * ceil(sums / 4 / (double)kernel->block_threads);
    if (load->splits > 0)
        cycles[COST_FIX_UP] = latency_cycles * (2 + ceil(loads_per_thread / 8));
}

bool cuda_cost_terms(const cuda_kernel_t *kernel, size_t batch, double seconds[COST_TERM_COUNT]) {
    if (kernel->resident_blocks == 0)
        return false;
    const gpu_traits_t *gpu = kernel->arch->gpu;
    const sm_load_t load = busiest_load(kernel, batch);
    double cycles[COST_TERM_COUNT] = {0};
    add_mainloop_cycles(kernel, &load, cycles);
    add_tile_cycles(kernel, &load, batch, cycles);
    for (size_t i = 0; i < COST_TERM_COUNT; i++)
        seconds[i] = cycles[i] / gpu->clock_hertz;

    /* A smaller GPU of the architecture is taken to have as much bandwidth for each SM. */
    const double fetched_bytes =
        (double)(kernel->block_n_frags * kernel->layout.tile_bytes +
                 min_size(batch, kernel->block_m) * kernel->layout.tile_k *
                     operand_bytes(kernel->operands.x_type) * kernel->operands.x_terms);
    seconds[COST_L2] = load.iterations * kernel->parameters[SLICE_K] * fetched_bytes *
                       gpu->multiprocessors / gpu->l2_bandwidth;
    seconds[COST_DRAM] = (double)kernel->layout.size * gpu->multiprocessors /
                         (double)kernel->multiprocessors / gpu->dram_bandwidth;
    seconds[COST_LAUNCH] = launch_seconds * (kernel->x_packing == X_CONVERTED ? 2 : 1);
    return true;
}

double cuda_weighted_cost(const double seconds[COST_TERM_COUNT],
                          const double weights[COST_TERM_COUNT]) {
    double slowest = 0, limits = 0, rest = 0;
    for (size_t i = 0; i < COST_TILE_OVERHEAD; i++) {
        slowest = fmax(slowest, weights[i] * seconds[i]);
        limits += weights[i] * seconds[i];
    }
    for (size_t i = COST_TILE_OVERHEAD; i < COST_TERM_COUNT; i++)
        rest += weights[i] * seconds[i];
    return slowest + 0.15 * (limits - slowest) + rest;
}

double cuda_cost_model(const cuda_kernel_t *kernel, size_t batch) {
    const cuda_cost_weights_t *fitted = cuda_cost_weights;
    while (fitted->arch && strcmp(fitted->arch, kernel->arch->name) != 0)
        fitted++;
    double seconds[COST_TERM_COUNT];
    return cuda_cost_terms(kernel, batch, seconds) ? cuda_weighted_cost(seconds, fitted->weights)
                                                   : INFINITY;
}
