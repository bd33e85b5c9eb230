/* The Vulkan search space: the values each parameter may take in each loop, and the constraints
 * that rule points out before they are compiled. */
#include "gen/space.h"

#include "gen/vulkan/kernel.h"

static const axis_t axes[][VULKAN_PARAMETERS] = {
    [STREAM_LOOP] = {[VULKAN_LOOP] = AXIS(STREAM_LOOP),
                     [VULKAN_OPERANDS] = AXIS(AS_FLOATS, AS_BYTES, AS_HALVES),
                     [WORKER_BANDS] = AXIS(1),
                     [WORKER_TOKENS] = AXIS(1, 2, 4, 8),
                     [WORKERS_DOWN] = AXIS(4, 8, 16, 32, 64),
                     [WORKERS_ACROSS] = AXIS(1, 2, 4, 8, 16, 32, 64),
                     [SPAN_COLS] = AXIS(16, 32),
                     [K_SPLITS] = AXIS(1, 2, 4, 8, 16, 32)},
    [REGISTER_LOOP] = {[VULKAN_LOOP] = AXIS(REGISTER_LOOP),
                       [VULKAN_OPERANDS] = AXIS(AS_FLOATS, AS_BYTES, AS_HALVES),
                       [WORKER_BANDS] = AXIS(1, 2),
                       [WORKER_TOKENS] = AXIS(2, 4, 8, 16),
                       [WORKERS_DOWN] = AXIS(8, 16, 32),
                       [WORKERS_ACROSS] = AXIS(1, 2, 4, 8, 16),
                       [SPAN_COLS] = AXIS(16, 32),
                       [K_SPLITS] = AXIS(1, 2, 4, 8, 16)},
    [MATRIX_LOOP] = {[VULKAN_LOOP] = AXIS(MATRIX_LOOP),
                     [VULKAN_OPERANDS] = AXIS(AS_FLOATS, AS_BYTES, AS_HALVES),
                     [WORKER_BANDS] = AXIS(4, 8, 16),
                     [WORKER_TOKENS] = AXIS(16, 32, 64),
                     [WORKERS_DOWN] = AXIS(1, 2, 4),
                     [WORKERS_ACROSS] = AXIS(1, 2),
                     [SPAN_COLS] = AXIS(16, 32),
                     [K_SPLITS] = AXIS(1, 2, 4, 8, 16)}};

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
    const size_t sums = (size_t)parameters[WORKER_BANDS] * parameters[WORKER_TOKENS];
    if (parameters[VULKAN_LOOP] == MATRIX_LOOP)
        return sums <= 1024 && subject->workers > 1;
    return sums << subject->input_is_codes <= 32 && subject->workers >= MIN_THREADS &&
           subject->workers <= (vulkan_has(arch, PACKED_DOT) ? 256 : HELPER_THREADS);
}

/* No more than half of a tile is empty, unless it is the least of its loop. */
static bool is_busy(const vulkan_kernel_t *subject, size_t batch) {
    const unsigned *parameters = subject->parameters;
    const size_t rows = BAND_ROWS * subject->tile_bands, blocks = subject->layout.blocks;
    if (rows >= 2 * max_size(subject->shape.rows, 32) || subject->tile_tokens >= 2 * batch ||
        parameters[K_SPLITS] > divide_up(blocks, 4))
        return false;
    if (parameters[VULKAN_LOOP] != STREAM_LOOP)
        return batch > 4;
    /* A shorter span only scales more often, and more passes only decode more often. */
    const unsigned longest_span = subject->shape.encoding.group % 32 ? 16 : 32;
    /* Streaming a large batch is only for devices whose shared memory is slow: it needs none. */
    if (batch > LARGEST_SLICED_BATCH && parameters[WORKERS_ACROSS] > 1)
        return false;
    return parameters[SPAN_COLS] == longest_span &&
           2 * subject->tile_tokens >= min_size(batch, 8) &&
           parameters[WORKERS_ACROSS] <= max_size(blocks / parameters[K_SPLITS], 8);
}

static short_name_t name_of(const vulkan_kernel_t *subject) {
    static const char *const loops[] = {"stream", "registers", "matrix"};
    static const char *const operands[] = {"f32", "int8", "f16"};
    const unsigned *parameters = subject->parameters;
    short_name_t name = {0};
    name_append(&name, "%s.%s-%zux%zu", loops[parameters[VULKAN_LOOP]],
                operands[parameters[VULKAN_OPERANDS]], subject->tile_tokens,
                BAND_ROWS * subject->tile_bands);
    if (parameters[VULKAN_LOOP] == STREAM_LOOP)
        name_append(&name, "-slices%u", parameters[WORKERS_ACROSS]);
    else
        name_append(&name, "-w%ux%u-k%u", parameters[WORKER_TOKENS],
                    BAND_ROWS * parameters[WORKER_BANDS], parameters[SPAN_COLS]);
    if (parameters[K_SPLITS] > 1)
        name_append(&name, "-split%u", parameters[K_SPLITS]);
    return name;
}

/* Tilings with the same inner loop. */
static unsigned family_of(const unsigned *parameters) {
    return parameters[WORKER_TOKENS] << 16 | parameters[WORKER_BANDS] << 8 |
           parameters[VULKAN_LOOP] << 4 | parameters[VULKAN_OPERANDS] << 1 |
           (parameters[WORKERS_ACROSS] == 1);
}

/* The model knows little of the device, so every family keeps its best, however it ranks. */
static void thin_families(search_space_t *space) {
    size_t kept = 0;
    for (size_t i = 0; i < space->count; i++) {
        size_t relatives = 0;
        for (size_t j = 0; j < kept; j++)
            relatives += space->candidates[j].family == space->candidates[i].family;
        if (relatives < MAX_IN_A_FAMILY)
            space->candidates[kept++] = space->candidates[i];
    }
    space->count = kept;
}

static status_t list_tilings(const problem_t *subject, size_t part_index, size_t batch,
                             search_space_t *out) {
    vulkan_kernel_t parts[MAX_PARTS];
    vulkan_parts(subject, parts);
    vulkan_kernel_t part = parts[part_index];
    gpu_traits_t card = *subject->arch->gpu;
    if (subject->processors)
        card.multiprocessors = subject->processors;
    for (vulkan_loop_t loop = STREAM_LOOP; loop <= MATRIX_LOOP; loop++) {
        candidate_t point;
        for (unsigned number = 0; grid_point(axes[loop], VULKAN_PARAMETERS, number, &point);
             number++) {
            if (!vulkan_can_multiply(&part, loop, point.parameters[VULKAN_OPERANDS],
                                     point.parameters[SPAN_COLS]))
                continue;
            vulkan_tile(&part, point.parameters);
            if (!fits_device(&part, subject->arch) || !is_busy(&part, batch))
                continue;
            point.family = family_of(point.parameters);
            point.cost = vulkan_guess(&part, &card, batch);
            TRY(search_space_add(out, point, name_of(&part)));
        }
    }
    search_space_sort(out);
    thin_families(out);
    return OK;
}

/* No tiles: a thread multiplies one band by one token, over all of K. */
static const unsigned plainest[VULKAN_PARAMETERS] = {[VULKAN_LOOP] = STREAM_LOOP,
                                                     [VULKAN_OPERANDS] = AS_FLOATS,
                                                     [WORKER_BANDS] = 1,
                                                     [WORKER_TOKENS] = 1,
                                                     [WORKERS_DOWN] = 32,
                                                     [WORKERS_ACROSS] = 1,
                                                     [SPAN_COLS] = 16,
                                                     [K_SPLITS] = 1};
static const part_tiler_t tiler = {VULKAN_PARAMETERS, plainest, list_tilings};

status_t vulkan_space(const problem_t *subject, size_t batch, search_space_t *out) {
    return tiled_space(&tiler, subject, batch, out);
}

candidate_t vulkan_untuned(const problem_t *subject) {
    (void)subject;
    return tiled_untuned(&tiler);
}
