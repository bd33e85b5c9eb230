/* The Vulkan search space: the values each parameter may take in each loop, and the constraints
 * that rule points out before they are compiled. */
#include "gen/space.h"

#include "gen/vulkan/kernel.h"

static const knob_t axes[][VULKAN_PARAMETER_COUNT] = {
    [MAINLOOP_GEMV] = {[VULKAN_MAINLOOP] = KNOB(MAINLOOP_GEMV),
                       [VULKAN_OPERANDS] = KNOB(OPERANDS_F32, OPERANDS_INT8, OPERANDS_F16),
                       [SUBTILE_N_VECS] = KNOB(1),
                       [SUBTILE_M] = KNOB(1, 2, 4, 8),
                       [SUBTILES_N] = KNOB(4, 8, 16, 32, 64),
                       [SUBTILES_M] = KNOB(1, 2, 4, 8, 16, 32, 64),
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
    LARGEST_SLICED_BATCH = 16,
    MAX_IN_A_FAMILY = 8
};

static bool fits_device(const vulkan_kernel_t *subject, const architecture_t *arch) {
    const unsigned *parameters = subject->parameters;
    if (subject->shared_bytes > arch->gpu->block_shared_bytes)
        return false;
    /* In bands of sums, which a late scale doubles: 128 registers of a thread, or of 32. */
    const size_t sums = (size_t)parameters[SUBTILE_N_VECS] * parameters[SUBTILE_M];
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return sums <= 1024 && subject->subtiles > 1;
    return sums << subject->packed_x_is_quantized <= 32 && subject->subtiles >= MIN_THREADS &&
           subject->subtiles <=
               (vulkan_has_instruction(arch, PACKED_DOT) ? 256 : ELEMENTWISE_THREADS);
}

/* No more than half of a tile is empty, unless it is the least of its loop. */
static bool is_busy(const vulkan_kernel_t *subject, size_t batch) {
    const unsigned *parameters = subject->parameters;
    const size_t rows = VEC_N * subject->block_n_vecs, blocks = subject->layout.code_blocks;
    if (rows >= 2 * max_size(subject->shape.n, 32) || subject->block_m >= 2 * batch ||
        parameters[VULKAN_SPLIT_K] > divide_up(blocks, 4))
        return false;
    if (parameters[VULKAN_MAINLOOP] != MAINLOOP_GEMV)
        return batch > 4;
    /* A shorter span only scales more often, and more passes only decode more often. */
    const unsigned longest_span = subject->shape.encoding.group % 32 ? 16 : 32;
    /* Streaming a large batch is only for devices whose shared memory is slow: it needs none. */
    if (batch > LARGEST_SLICED_BATCH && parameters[SUBTILES_M] > 1)
        return false;
    return parameters[VULKAN_BLOCK_K] == longest_span &&
           2 * subject->block_m >= min_size(batch, 8) &&
           parameters[SUBTILES_M] <= max_size(blocks / parameters[VULKAN_SPLIT_K], 8);
}

static short_name_t name_of(const vulkan_kernel_t *subject) {
    static const char *const loops[] = {"stream", "registers", "matrix"};
    static const char *const operands[] = {"f32", "int8", "f16"};
    const unsigned *parameters = subject->parameters;
    short_name_t name = {0};
    name_append(&name, "%s.%s-%zux%zu", loops[parameters[VULKAN_MAINLOOP]],
                operands[parameters[VULKAN_OPERANDS]], subject->block_m,
                VEC_N * subject->block_n_vecs);
    if (parameters[VULKAN_MAINLOOP] == MAINLOOP_GEMV)
        name_append(&name, "-slices%u", parameters[SUBTILES_M]);
    else
        name_append(&name, "-w%ux%u-k%u", parameters[SUBTILE_M], VEC_N * parameters[SUBTILE_N_VECS],
                    parameters[VULKAN_BLOCK_K]);
    if (parameters[VULKAN_SPLIT_K] > 1)
        name_append(&name, "-split%u", parameters[VULKAN_SPLIT_K]);
    return name;
}

/* Tilings with the same inner loop. */
static unsigned family_of(const unsigned *parameters) {
    return parameters[SUBTILE_M] << 16 | parameters[SUBTILE_N_VECS] << 8 |
           parameters[VULKAN_MAINLOOP] << 4 | parameters[VULKAN_OPERANDS] << 1 |
           (parameters[SUBTILES_M] == 1);
}

/* The model knows little of the device, so every family keeps its best, however it ranks. */
static void thin_families(search_space_t *space) {
    size_t kept = 0;
    for (size_t i = 0; i < space->count; i++) {
        size_t relatives = 0;
        for (size_t j = 0; j < kept; j++)
            relatives += space->candidates[j].tile_family == space->candidates[i].tile_family;
        if (relatives < MAX_IN_A_FAMILY)
            space->candidates[kept++] = space->candidates[i];
    }
    space->count = kept;
}

static status_t list_tilings(const problem_t *subject, size_t part_index, size_t batch,
                             search_space_t *out) {
    vulkan_kernel_t parts[MAX_PARTS];
    vulkan_untiled_kernels(subject, parts);
    vulkan_kernel_t part = parts[part_index];
    gpu_traits_t card = *subject->arch->gpu;
    if (subject->multiprocessors)
        card.multiprocessors = subject->multiprocessors;
    for (vulkan_mainloop_t loop = MAINLOOP_GEMV; loop <= MAINLOOP_COOPMAT; loop++) {
        candidate_t point;
        for (unsigned number = 0;
             grid_candidate(axes[loop], VULKAN_PARAMETER_COUNT, number, &point); number++) {
            if (!vulkan_can_multiply(&part, loop, point.parameters[VULKAN_OPERANDS],
                                     point.parameters[VULKAN_BLOCK_K]))
                continue;
            vulkan_apply_tiling(&part, point.parameters);
            if (!fits_device(&part, subject->arch) || !is_busy(&part, batch))
                continue;
            point.tile_family = family_of(point.parameters);
            point.cost = vulkan_cost_model(&part, &card, batch);
            TRY(search_space_add(out, point, name_of(&part)));
        }
    }
    search_space_sort(out);
    thin_families(out);
    return OK;
}

/* No tiles: a thread multiplies one band by one token, over all of K. */
static const unsigned plainest[VULKAN_PARAMETER_COUNT] = {[VULKAN_MAINLOOP] = MAINLOOP_GEMV,
                                                          [VULKAN_OPERANDS] = OPERANDS_F32,
                                                          [SUBTILE_N_VECS] = 1,
                                                          [SUBTILE_M] = 1,
                                                          [SUBTILES_N] = 32,
                                                          [SUBTILES_M] = 1,
                                                          [VULKAN_BLOCK_K] = 16,
                                                          [VULKAN_SPLIT_K] = 1};
static const part_tiler_t tiler = {VULKAN_PARAMETER_COUNT, plainest, list_tilings};

status_t vulkan_space(const problem_t *subject, size_t batch, search_space_t *out) {
    return tiled_search_space(&tiler, subject, batch, out);
}

candidate_t vulkan_untuned(const problem_t *subject) {
    (void)subject;
    return tiled_untuned(&tiler);
}
