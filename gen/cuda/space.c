/* The CUDA search space: the values each parameter may take, and the constraints that rule points
 * out before they are compiled. */
#include "gen/space.h"

#include <math.h>
#include <string.h>

#include "gen/cuda/kernel.h"

static const knob_t axes[CUDA_PARAMETER_COUNT] = {
    [WARP_N_FRAGS] = KNOB(1, 2, 4),
    [WARP_M] = KNOB(1, 2, 4, 8, 16, 32, 64, 128),
    [WARPS_N] = KNOB(1, 2, 4, 8),
    [WARPS_M] = KNOB(1, 2),
    [SLICE_K] = KNOB(1, 2, 4, 8, 16),
    [STAGES] = KNOB(0, 2, 3, 4, 6),
    [SPLIT_K] = KNOB(1, 2, 3, 4, 6, 8, 16, 32, 64),
    [UPCAST_FP8] = KNOB(0, 1),
};

enum {
    MAX_CORE_TOKENS = 8,
    LARGEST_SMALL_BATCH = 16, /* up to here, time is that of reading the weights */
    MIN_LARGE_BATCH = 256,
    MAX_CANDIDATES = 200
};

static bool is_well_formed(const unsigned *parameters) {
    const unsigned team_warps = parameters[WARPS_N] * parameters[WARPS_M];
    if (!parameters[STAGES] && (team_warps > 1 || parameters[WARP_M] > MAX_CORE_TOKENS))
        return false;
    /* More than 8 warps leave each thread 128 registers, which only a small tile can do with. */
    const unsigned max_warps = parameters[WARP_N_FRAGS] * parameters[WARP_M] <= 16 ? 16 : 8;
    return team_warps * parameters[SLICE_K] <= max_warps &&
           (parameters[WARPS_M] == 1 || parameters[WARP_M] >= 32);
}

/* No warp, stage or block is left with nothing to do. */
static bool is_busy(const cuda_kernel_t *subject, size_t batch) {
    const unsigned *parameters = subject->parameters;
    const size_t sharers = (size_t)parameters[SLICE_K] * parameters[SPLIT_K],
                 slabs = subject->layout.k_tiles;
    return subject->block_n_frags < 2 * subject->layout.n_frags && subject->block_m < 2 * batch &&
           sharers <= slabs && parameters[STAGES] <= divide_up(slabs, sharers) + 1;
}

/* A warp must make good use of what it loads. Decoding a weight costs as much as multiplying it by
 * 32 tokens, and X read for a single tile would take all the bandwidth of shared memory. */
static bool reuses_operands(const cuda_kernel_t *subject, size_t batch) {
    const cuda_operands_t *types = &subject->operands;
    const size_t tokens = subject->parameters[WARP_M];
    if (types->instruction == CUDA_CORES)
        return tokens >= min_size(batch, MAX_CORE_TOKENS);
    const bool is_decoded =
        element_bytes(types->x_type) > 1 && !is_wide_float(&subject->shape.encoding);
    if (is_decoded && 2 * tokens * types->x_terms <= min_size(batch, 64))
        return false;
    return subject->block_m >= min_size(batch, LARGEST_SMALL_BATCH) &&
           (tokens < 16 || subject->parameters[WARP_N_FRAGS] > 1 || subject->layout.n_frags < 64 ||
            types->w_terms > 1);
}

/* A small batch must reach every multiprocessor, if the matrix has the slabs for that. A large
 * one's plan serves all larger ones too, where splitting K costs much workspace and gains nothing,
 * so it splits only if 64 x 64 blocks would be too few. */
static bool fills_device(const cuda_kernel_t *subject, size_t batch) {
    const size_t multiprocessors = subject->arch->gpu->multiprocessors,
                 tiles = subject->layout.n_frags;
    if (batch > LARGEST_SMALL_BATCH)
        return subject->parameters[SPLIT_K] == 1 || batch < MIN_LARGE_BATCH ||
               divide_up(tiles, 4) * divide_up(batch, 64) < multiprocessors;
    const size_t splits =
        min_size(subject->layout.k_tiles, axes[SPLIT_K].values[axes[SPLIT_K].count - 1]);
    return tiles * splits < 3 * multiprocessors / 2 || column_tasks(subject) >= multiprocessors;
}

static short_name_t name_of(const cuda_kernel_t *subject) {
    const unsigned *parameters = subject->parameters;
    short_name_t name = {0};
    name_append(&name, "%s-%zux%zu", instruction_name(subject->operands.instruction),
                subject->block_m, subject->block_n_frags * FRAGMENT_N);
    if (parameters[WARPS_N] * parameters[WARPS_M] > 1)
        name_append(&name, "-w%ux%u", parameters[WARP_M], parameters[WARP_N_FRAGS] * FRAGMENT_N);
    if (parameters[SLICE_K] > 1)
        name_append(&name, "-teams%u", parameters[SLICE_K]);
    if (parameters[STAGES])
        name_append(&name, "-stages%u", parameters[STAGES]);
    if (parameters[SPLIT_K] > 1)
        name_append(&name, "-split%u", parameters[SPLIT_K]);
    return name;
}

/* One part's search. */
typedef struct {
    cuda_kernel_t part;
    size_t batch;
    unsigned failed_gates;
    unsigned preferences; /* how many of fills_device and reuses_operands are insisted on */
} request_t;

static bool is_wanted(const request_t *asked, const cuda_kernel_t *tiled) {
    const cuda_instruction_t best =
        tensor_core_operands(&tiled->shape.encoding, &tiled->activations, tiled->x_type,
                             tiled->arch, asked->failed_gates)
            .instruction;
    const unsigned *parameters = tiled->parameters;
    if (parameters[STAGES] ? tiled->operands.instruction == CUDA_CORES
                           : best != CUDA_CORES && asked->batch > MAX_CORE_TOKENS)
        return false;
    if (parameters[UPCAST_FP8] && (best != MMA_FP8 || !parameters[STAGES]))
        return false;
    return is_busy(tiled, asked->batch) &&
           (asked->preferences < 1 || fills_device(tiled, asked->batch)) &&
           (asked->preferences < 2 || reuses_operands(tiled, asked->batch));
}

static status_t add_tilings(const request_t *asked, search_space_t *out) {
    cuda_kernel_t part = asked->part;
    candidate_t point;
    const unsigned *parameters = point.parameters;
    for (unsigned number = 0; grid_candidate(axes, CUDA_PARAMETER_COUNT, number, &point);
         number++) {
        if (!is_well_formed(parameters))
            continue;
        cuda_apply_tiling(&part, parameters, asked->failed_gates);
        point.cost = is_wanted(asked, &part) ? cuda_cost_model(&part, asked->batch) : INFINITY;
        if (isinf(point.cost))
            continue;
        point.tile_family = (unsigned)(part.block_m << 16 | part.block_n_frags << 8) |
                            parameters[WARP_N_FRAGS] << 4 | part.operands.instruction;
        TRY(search_space_add(out, point, name_of(&part)));
    }
    return OK;
}

/* Hardware may add fp8 too roughly for some inputs, and every such kernel is then rejected. So the
 * best that widens it is always among the first two tried. */
static void promote_widened(search_space_t *space) {
    for (size_t i = 0; i < space->count; i++) {
        const candidate_t each = space->candidates[i];
        if (!each.parameters[UPCAST_FP8])
            continue;
        if (i > 1) {
            memmove(&space->candidates[2], &space->candidates[1], (i - 1) * sizeof each);
            space->candidates[1] = each;
        }
        return;
    }
}

/* Gives up its preferences one by one, while they leave nothing. */
static status_t list_tilings(const problem_t *subject, size_t part_index, size_t batch,
                             search_space_t *out) {
    cuda_kernel_t parts[MAX_PARTS];
    cuda_untiled_kernels(subject, parts);
    request_t asked = {parts[part_index], batch, subject->failed_selftests, .preferences = 2};
    TRY(add_tilings(&asked, out));
    while (out->count == 0 && asked.preferences-- > 0)
        TRY(add_tilings(&asked, out));
    search_space_sort(out);
    promote_widened(out);
    out->count = min_size(out->count, MAX_CANDIDATES);
    return OK;
}

/* One warp for each tile and token, on CUDA cores. */
static const unsigned plainest[CUDA_PARAMETER_COUNT] = {
    [WARP_N_FRAGS] = 1, [WARP_M] = 1, [WARPS_N] = 1, [WARPS_M] = 1, [SLICE_K] = 1, [SPLIT_K] = 1};
static const part_tiler_t tiler = {CUDA_PARAMETER_COUNT, plainest, list_tilings};

status_t cuda_space(const problem_t *subject, size_t batch, search_space_t *out) {
    return tiled_search_space(&tiler, subject, batch, out);
}

candidate_t cuda_untuned(const problem_t *subject) {
    (void)subject;
    return tiled_untuned(&tiler);
}
