/* The Vulkan search space: the values of each parameter for each mainloop, and the constraints that
 * prune candidates before they are compiled. */
#include "gen/space.h"

#include "gen/vulkan/kernel.h"

static const knob_t knobs[][VULKAN_PARAMETER_COUNT] = {
    [MAINLOOP_GEMV] = {[VULKAN_MAINLOOP] = KNOB(MAINLOOP_GEMV),
                       [VULKAN_OPERANDS] = KNOB(OPERANDS_F32, OPERANDS_INT8, OPERANDS_F16),
                       [SUBTILE_N_VECS] = KNOB(1),
                       [SUBTILE_M] = KNOB(1, 2, 4, 8),
                       [SUBTILES_N] = KNOB(4, 8, 16, 32, 64),
                       [GEMV_SLICE_K] = KNOB(1, 2, 4, 8, 16, 32, 64),
                       [VULKAN_BLOCK_K] = KNOB(16, 32),
                       [VULKAN_SPLIT_K] = KNOB(1, 2, 4, 8, 16, 32)},
    [MAINLOOP_SIMT] = {[VULKAN_MAINLOOP] = KNOB(MAINLOOP_SIMT),
                       [VULKAN_OPERANDS] = KNOB(OPERANDS_F32, OPERANDS_INT8, OPERANDS_F16),
                       [SUBTILE_N_VECS] = KNOB(1, 2),
                       [SUBTILE_M] = KNOB(2, 4, 8, 16),
                       [SUBTILES_N] = KNOB(8, 16, 32),
                       [SUBTILES_M] = KNOB(1, 2, 4, 8, 16),
                       [VULKAN_BLOCK_K] = KNOB(16, 32),
                       [VULKAN_SPLIT_K] = KNOB(1, 2, 4, 8, 16)},
    [MAINLOOP_COOPMAT] = {[VULKAN_MAINLOOP] = KNOB(MAINLOOP_COOPMAT),
                          [VULKAN_OPERANDS] = KNOB(OPERANDS_F32, OPERANDS_INT8, OPERANDS_F16),
                          [SUBTILE_N_VECS] = KNOB(4, 8, 16),
                          [SUBTILE_M] = KNOB(16, 32, 64),
                          [SUBTILES_N] = KNOB(1, 2, 4),
                          [SUBTILES_M] = KNOB(1, 2),
                          [VULKAN_BLOCK_K] = KNOB(16, 32),
                          [VULKAN_SPLIT_K] = KNOB(1, 2, 4, 8, 16)}};

enum {
    MIN_THREADS = 32, /* fewer leave part of most GPUs' subgroups idle */
    MAX_SLICED_BATCH = 16,
    MAX_PER_TILE_FAMILY = 8
};

static bool fits_device(const vulkan_kernel_t *kernel, const architecture_t *arch) {
    const unsigned *parameters = kernel->parameters;
    if (kernel->shared_bytes > arch->gpu->block_shared_bytes)
        return false;
    /* Accumulators may take 128 registers a thread, counting a subgroup as 32 threads. Without
     * cooperative matrices, quantized X doubles them with partial sums. */
    const size_t accumulator_vecs = (size_t)parameters[SUBTILE_N_VECS] * parameters[SUBTILE_M];
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return accumulator_vecs <= 1024 && kernel->subtiles > 1;
    return accumulator_vecs << kernel->packed_x_is_quantized <= 32 &&
           kernel->subtiles >= MIN_THREADS &&
           kernel->subtiles <=
               (vulkan_has_instruction(arch, PACKED_DOT) ? 256 : ELEMENTWISE_THREADS);
}

/* At most half of a tile is empty, unless it is its mainloop's smallest. */
static bool has_no_idle_work(const vulkan_kernel_t *kernel, size_t batch) {
    const unsigned *parameters = kernel->parameters;
    const size_t block_n = VEC_N * kernel->block_n_vecs, code_blocks = kernel->layout.code_blocks;
    if (block_n >= 2 * max_size(kernel->shape.n, 32) || kernel->block_m >= 2 * batch ||
        parameters[VULKAN_SPLIT_K] > divide_up(code_blocks, 4))
        return false;
    if (parameters[VULKAN_MAINLOOP] != MAINLOOP_GEMV)
        return batch > 4;
    /* A smaller BLOCK_K only scales more often, and a smaller BLOCK_M only dequantizes more
     * often. */
    const unsigned max_block_k = kernel->shape.encoding.group % 32 ? 16 : 32;
    /* At a large batch, the GEMV is only for devices with slow shared memory, so it must need
     * none. */
    if (batch > MAX_SLICED_BATCH && parameters[GEMV_SLICE_K] > 1)
        return false;
    return parameters[VULKAN_BLOCK_K] == max_block_k && 2 * kernel->block_m >= min_size(batch, 8) &&
           parameters[GEMV_SLICE_K] <= max_size(code_blocks / parameters[VULKAN_SPLIT_K], 8);
}

static short_name_t name_of(const vulkan_kernel_t *kernel) {
    static const char *const mainloops[] = {"stream", "registers", "matrix"};
    static const char *const operands[] = {"f32", "int8", "f16"};
    const unsigned *parameters = kernel->parameters;
    short_name_t name = {0};
    name_append(&name, "%s.%s-%zux%zu", mainloops[parameters[VULKAN_MAINLOOP]],
                operands[parameters[VULKAN_OPERANDS]], kernel->block_m,
                VEC_N * kernel->block_n_vecs);
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV)
        name_append(&name, "-slices%u", parameters[GEMV_SLICE_K]);
    else
        name_append(&name, "-w%ux%u-k%u", parameters[SUBTILE_M], VEC_N * parameters[SUBTILE_N_VECS],
                    parameters[VULKAN_BLOCK_K]);
    if (parameters[VULKAN_SPLIT_K] > 1)
        name_append(&name, "-split%u", parameters[VULKAN_SPLIT_K]);
    return name;
}

/* Tilings with the same inner loop form a family. */
static unsigned tile_family_of(const unsigned *parameters) {
    return parameters[SUBTILE_M] << 16 | parameters[SUBTILE_N_VECS] << 8 |
           parameters[VULKAN_MAINLOOP] << 4 | parameters[VULKAN_OPERANDS] << 1 |
           (parameters[SUBTILES_M] == 1);
}

/* The cost model knows little of the device, so every family keeps its best, however they rank. */
static void keep_best_of_each_family(search_space_t *space) {
    size_t kept = 0;
    for (size_t i = 0; i < space->count; i++) {
        size_t in_family = 0;
        for (size_t j = 0; j < kept; j++)
            in_family += space->candidates[j].tile_family == space->candidates[i].tile_family;
        if (in_family < MAX_PER_TILE_FAMILY)
            space->candidates[kept++] = space->candidates[i];
    }
    space->count = kept;
}

static status_t list_tilings(const problem_t *problem, size_t part_index, size_t batch,
                             search_space_t *out) {
    vulkan_kernel_t kernels[MAX_PARTS];
    vulkan_untiled_kernels(problem, kernels);
    vulkan_kernel_t kernel = kernels[part_index];
    gpu_traits_t gpu = *problem->arch->gpu;
    if (problem->multiprocessors)
        gpu.multiprocessors = problem->multiprocessors;
    for (vulkan_mainloop_t mainloop = MAINLOOP_GEMV; mainloop <= MAINLOOP_COOPMAT; mainloop++) {
        candidate_t candidate;
        for (unsigned index = 0;
             grid_candidate(knobs[mainloop], VULKAN_PARAMETER_COUNT, index, &candidate); index++) {
            if (!vulkan_can_multiply(&kernel, mainloop, candidate.parameters[VULKAN_OPERANDS],
                                     candidate.parameters[VULKAN_BLOCK_K]))
                continue;
            vulkan_apply_tiling(&kernel, candidate.parameters);
            if (!fits_device(&kernel, problem->arch) || !has_no_idle_work(&kernel, batch))
                continue;
            candidate.tile_family = tile_family_of(candidate.parameters);
            candidate.cost = vulkan_cost_model(&kernel, &gpu, batch);
            TRY(search_space_add(out, candidate, name_of(&kernel)));
        }
    }
    search_space_sort(out);
    keep_best_of_each_family(out);
    return OK;
}

/* No tiling: a thread multiplies four channels by one token, over all of K. */
static const unsigned untuned[VULKAN_PARAMETER_COUNT] = {[VULKAN_MAINLOOP] = MAINLOOP_GEMV,
                                                         [VULKAN_OPERANDS] = OPERANDS_F32,
                                                         [SUBTILE_N_VECS] = 1,
                                                         [SUBTILE_M] = 1,
                                                         [SUBTILES_N] = 32,
                                                         [GEMV_SLICE_K] = 1,
                                                         [VULKAN_BLOCK_K] = 16,
                                                         [VULKAN_SPLIT_K] = 1};
static const part_tiler_t tiler = {VULKAN_PARAMETER_COUNT, untuned, list_tilings};

status_t vulkan_search_space(const problem_t *problem, size_t batch, search_space_t *out) {
    return tiled_search_space(&tiler, problem, batch, out);
}

candidate_t vulkan_untuned(const problem_t *problem) {
    (void)problem;
    return tiled_untuned(&tiler);
}
