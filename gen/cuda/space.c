/* The CUDA search space: the values of each parameter, and the constraints that prune candidates
 * before they are compiled. */
#include "gen/space.h"

#include <math.h>
#include <string.h>

#include "gen/cuda/cost_model.h"

/* For the mma and SIMT mainloops. */
static const knob_t mma_knobs[CUDA_PARAMETER_COUNT] = {
    [WARP_N_FRAGS] = KNOB(1, 2, 4),
    [WARP_M] = KNOB(1, 2, 4, 8, 16, 32, 64, 128),
    [WARPS_N] = KNOB(1, 2, 4, 8),
    [WARPS_M] = KNOB(1, 2),
    [SLICE_K] = KNOB(1, 2, 4, 8, 16),
    [STAGES] = KNOB(0, 2, 3, 4, 6),
    [SPLIT_K] = KNOB(1, 2, 3, 4, 6, 8, 16, 32, MAX_SPLIT_K),
    [UPCAST_FP8] = KNOB(0, 1),
    [MAINLOOP] = KNOB(MMA_SYNC),
};

static const knob_t wgmma_knobs[CUDA_PARAMETER_COUNT] = {
    [WARP_N_FRAGS] = KNOB(1, 2),
    [WARP_M] = KNOB(8, 16, 32, 64, 96, 128, 192, 256),
    [WARPS_N] = KNOB(4, 8, 16),
    [WARPS_M] = KNOB(1),
    [SLICE_K] = KNOB(1),
    [STAGES] = KNOB(2, 3, 4, 6, 8),
    [SPLIT_K] = KNOB(1, 2, 3, 4, 6, 8, 16, 32, MAX_SPLIT_K),
    [UPCAST_FP8] = KNOB(0, 1),
    [MAINLOOP] = KNOB(WGMMA, WGMMA_PING_PONG),
};

enum {
    MAX_SIMT_BATCH = 8,
    MAX_SMALL_BATCH = 16, /* up to here, the kernel is bound by reading the weights */
    MIN_LARGE_BATCH = 256,
    MAX_CANDIDATES = 200
};

static bool is_well_formed(const unsigned *parameters) {
    const unsigned slice_warps = parameters[WARPS_N] * parameters[WARPS_M];
    if (parameters[MAINLOOP] != MMA_SYNC)
        return parameters[MAINLOOP] == WGMMA || (slice_warps == 8 && parameters[WARP_M] >= 64);
    if (!parameters[STAGES] && (slice_warps > 1 || parameters[WARP_M] > MAX_SIMT_BATCH))
        return false;
    /* More than 8 warps leave each thread 128 registers, which is enough only for a small tile. */
    const unsigned max_warps = parameters[WARP_N_FRAGS] * parameters[WARP_M] <= 16 ? 16 : 8;
    return slice_warps * parameters[SLICE_K] <= max_warps &&
           (parameters[WARPS_M] == 1 || parameters[WARP_M] >= 32);
}

/* No warp, stage or block is left with nothing to do, but that wgmma has a least tile. */
static bool has_no_idle_work(const cuda_kernel_t *kernel, size_t batch) {
    const unsigned *parameters = kernel->parameters;
    const size_t k_ways = (size_t)parameters[SLICE_K] * parameters[SPLIT_K],
                 k_tiles = kernel->layout.k_tiles;
    const bool is_wgmma = kernel->operands.is_wgmma;
    return (kernel->block_n_frags < 2 * kernel->layout.n_frags ||
            (is_wgmma && kernel->block_n_frags == 4)) &&
           (kernel->block_m < 2 * batch || (is_wgmma && kernel->block_m == 8)) &&
           k_ways <= k_tiles && (is_wgmma || parameters[STAGES] <= divide_up(k_tiles, k_ways) + 1);
}

/* A warp must reuse what it loads. Dequantizing a weight costs as much as multiplying it by 32
 * tokens, and reading X for a single fragment of W would take all of shared memory's bandwidth. */
static bool reuses_operands(const cuda_kernel_t *kernel, size_t batch) {
    const cuda_operands_t *operands = &kernel->operands;
    const size_t warp_m = kernel->parameters[WARP_M];
    if (operands->instruction == CUDA_CORES)
        return warp_m >= min_size(batch, MAX_SIMT_BATCH);
    const bool is_dequantized =
        operand_bytes(operands->x_type) > 1 && !is_wide_float(&kernel->shape.encoding);
    if (is_dequantized && 2 * warp_m * operands->x_terms <= min_size(batch, 64))
        return false;
    return kernel->block_m >= min_size(batch, MAX_SMALL_BATCH) &&
           (operands->is_wgmma || warp_m < 16 || kernel->parameters[WARP_N_FRAGS] > 1 ||
            kernel->layout.n_frags < 64 || operands->w_terms > 1);
}

/* A split that the GPU has no room for would only repeat the next smaller one's grid. */
static bool uses_its_splits(const cuda_kernel_t *kernel, size_t batch) {
    const unsigned *splits = mma_knobs[SPLIT_K].values;
    if (kernel->parameters[SPLIT_K] <= 2)
        return true;
    while (splits[1] < kernel->parameters[SPLIT_K])
        splits++;
    cuda_kernel_t smaller = *kernel;
    smaller.parameters[SPLIT_K] = *splits;
    return cuda_schedule(&smaller, batch).blocks < cuda_schedule(kernel, batch).blocks;
}

static bool can_fill_device(const cuda_kernel_t *kernel) {
    const size_t smallest_tiles =
        divide_up(kernel->layout.n_frags, kernel->operands.is_wgmma ? 4 : 1);
    return smallest_tiles * min_size(kernel->layout.k_tiles, MAX_SPLIT_K) >=
           3 * kernel->multiprocessors / 2;
}

/* A small batch must occupy the SMs, if W has enough tiles. A large batch's plan also serves all
 * larger ones, whose last wave may be nearly empty, so with wgmma it always has stream-K. */
static bool spreads_work(const cuda_kernel_t *kernel, size_t batch) {
    if (batch >= MIN_LARGE_BATCH && kernel->operands.is_wgmma)
        return kernel->parameters[SPLIT_K] > 1 || kernel->layout.k_tiles == 1;
    return batch > MAX_SMALL_BATCH || !can_fill_device(kernel) || fills_device(kernel, batch);
}

static short_name_t name_of(const cuda_kernel_t *kernel) {
    const unsigned *parameters = kernel->parameters;
    short_name_t name = {0};
    name_append(&name, "%s-%zux%zu",
                instruction_name(kernel->operands.instruction, kernel->operands.is_wgmma),
                kernel->block_m, kernel->block_n_frags * FRAGMENT_N);
    if (parameters[WARPS_N] * parameters[WARPS_M] > 1)
        name_append(&name, "-w%ux%u", parameters[WARP_M], parameters[WARP_N_FRAGS] * FRAGMENT_N);
    if (parameters[SLICE_K] > 1)
        name_append(&name, "-teams%u", parameters[SLICE_K]);
    if (parameters[MAINLOOP] == WGMMA_PING_PONG)
        name_append(&name, "-pingpong");
    if (parameters[STAGES])
        name_append(&name, "-stages%u", parameters[STAGES]);
    if (parameters[SPLIT_K] > 1)
        name_append(&name, "-split%u", parameters[SPLIT_K]);
    return name;
}

/* The state of listing one part's tilings. */
typedef struct {
    cuda_kernel_t kernel;
    size_t batch;
    tensor_cores_t cores;
    unsigned heuristics; /* how many of spreads_work and reuses_operands must hold */
} enumeration_t;

static bool is_worth_trying(const enumeration_t *enumeration, const cuda_kernel_t *kernel) {
    const cuda_instruction_t best =
        tensor_core_operands(&kernel->shape.encoding, &kernel->activations, kernel->x_type,
                             enumeration->cores)
            .instruction;
    const unsigned *parameters = kernel->parameters;
    if (parameters[STAGES] ? kernel->operands.instruction == CUDA_CORES
                           : best != CUDA_CORES && enumeration->batch > MAX_SIMT_BATCH)
        return false;
    if (parameters[UPCAST_FP8] && (best != MMA_FP8 || !parameters[STAGES]))
        return false;
    if (sums_integers_over_all_k(kernel) && kernel->shape.k > MAX_INTEGER_SUM_K)
        return false;
    return has_no_idle_work(kernel, enumeration->batch) &&
           uses_its_splits(kernel, enumeration->batch) &&
           (enumeration->heuristics < 1 || spreads_work(kernel, enumeration->batch)) &&
           (enumeration->heuristics < 2 || reuses_operands(kernel, enumeration->batch));
}

static status_t add_tilings(const enumeration_t *enumeration, search_space_t *out) {
    cuda_kernel_t kernel = enumeration->kernel;
    const knob_t *knobs = enumeration->cores.is_wgmma ? wgmma_knobs : mma_knobs;
    candidate_t candidate;
    const unsigned *parameters = candidate.parameters;
    for (unsigned index = 0; grid_candidate(knobs, CUDA_PARAMETER_COUNT, index, &candidate);
         index++) {
        if (!is_well_formed(parameters))
            continue;
        cuda_apply_tiling(&kernel, parameters, enumeration->cores.failed_selftests);
        candidate.cost = is_worth_trying(enumeration, &kernel)
                             ? cuda_cost_model(&kernel, enumeration->batch)
                             : INFINITY;
        if (isinf(candidate.cost))
            continue;
        candidate.tile_family = (unsigned)(kernel.block_m << 16 | kernel.block_n_frags << 8) |
                                parameters[WARP_N_FRAGS] << 4 |
                                (unsigned)kernel.operands.is_wgmma << 3 |
                                kernel.operands.instruction;
        TRY(search_space_add(out, candidate, name_of(&kernel)));
    }
    return OK;
}

/* Native fp8 may accumulate too coarsely for some inputs, and verification then rejects every such
 * kernel. So the best candidate that upcasts to f16 is always among the first two tried. */
static void promote_upcast_fp8(search_space_t *space) {
    for (size_t i = 0; i < space->count; i++) {
        const candidate_t upcast = space->candidates[i];
        if (!upcast.parameters[UPCAST_FP8])
            continue;
        if (i > 1) {
            memmove(&space->candidates[2], &space->candidates[1], (i - 1) * sizeof upcast);
            space->candidates[1] = upcast;
        }
        return;
    }
}

/* Drops the heuristics one at a time until some tiling passes. */
static status_t list_for_mainloop(enumeration_t enumeration, search_space_t *out) {
    enumeration.heuristics = 2;
    TRY(add_tilings(&enumeration, out));
    while (out->count == 0 && enumeration.heuristics-- > 0)
        TRY(add_tilings(&enumeration, out));
    search_space_sort(out);
    return OK;
}

/* A GPU races wgmma against mma, so the two lists take turns. Estimates could not decide between
 * them, so with no GPU, sm_90a has wgmma wherever that applies. */
static status_t list_tilings(const problem_t *problem, size_t part_index, size_t batch,
                             search_space_t *out) {
    cuda_kernel_t kernels[MAX_PARTS];
    cuda_untiled_kernels(problem, kernels);
    enumeration_t enumeration = {.kernel = kernels[part_index],
                                 .batch = batch,
                                 .cores = {problem->arch, true, problem->failed_selftests}};
    SCOPED(search_space_free) search_space_t wgmma = {0};
    SCOPED(search_space_free) search_space_t others = {0};
    if (has_wgmma(problem->arch))
        TRY(list_for_mainloop(enumeration, &wgmma));
    enumeration.cores.is_wgmma = false;
    if (problem->multiprocessors || wgmma.count == 0)
        TRY(list_for_mainloop(enumeration, &others));
    const bool wgmma_leads =
        !others.count || (wgmma.count && wgmma.candidates->cost <= others.candidates->cost);
    for (size_t i = 0; i < 2 * max_size(wgmma.count, others.count); i++) {
        const search_space_t *list = i % 2 == wgmma_leads ? &others : &wgmma;
        if (i / 2 >= list->count)
            continue;
        TRY(GROW(out->candidates, out->count));
        out->candidates[out->count++] = list->candidates[i / 2];
    }
    promote_upcast_fp8(out);
    out->count = min_size(out->count, MAX_CANDIDATES);
    return OK;
}

/* One warp for each token and 16 channels, on CUDA cores. */
static const unsigned untuned[CUDA_PARAMETER_COUNT] = {
    [WARP_N_FRAGS] = 1, [WARP_M] = 1, [WARPS_N] = 1, [WARPS_M] = 1, [SLICE_K] = 1, [SPLIT_K] = 1};
static const part_tiler_t tiler = {CUDA_PARAMETER_COUNT, untuned, list_tilings};

status_t cuda_search_space(const problem_t *problem, size_t batch, search_space_t *out) {
    return tiled_search_space(&tiler, problem, batch, out);
}

candidate_t cuda_untuned(const problem_t *problem) {
    (void)problem;
    return tiled_untuned(&tiler);
}
