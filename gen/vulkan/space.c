/* The Vulkan search space: the values each parameter may take in each loop, and the constraints
 * that rule points out before they are compiled. A candidate tiles a format's first part; a second,
 * which is small, gets the tiling that is guessed to be best. */
#include <stdio.h>
#include <string.h>

#include "gen/vulkan/kernel.h"

/* Each list ends at its first zero. */
typedef unsigned value_list[8];

static const value_list choices[][VULKAN_PARAMETERS] = {
    [STREAM_LOOP] = {[WORKER_BANDS] = {1},
                     [WORKER_TOKENS] = {1, 2, 4, 8},
                     [WORKERS_DOWN] = {4, 8, 16, 32, 64},
                     [WORKERS_ACROSS] = {1, 2, 4, 8, 16, 32, 64},
                     [SPAN_COLS] = {16, 32},
                     [K_SPLITS] = {1, 2, 4, 8, 16, 32}},
    [REGISTER_LOOP] = {[WORKER_BANDS] = {1, 2},
                       [WORKER_TOKENS] = {2, 4, 8, 16},
                       [WORKERS_DOWN] = {8, 16, 32},
                       [WORKERS_ACROSS] = {1, 2, 4, 8, 16},
                       [SPAN_COLS] = {16, 32},
                       [K_SPLITS] = {1, 2, 4, 8, 16}},
    [MATRIX_LOOP] = {[WORKER_BANDS] = {4, 8, 16},
                     [WORKER_TOKENS] = {16, 32, 64},
                     [WORKERS_DOWN] = {1, 2, 4},
                     [WORKERS_ACROSS] = {1, 2},
                     [SPAN_COLS] = {16, 32},
                     [K_SPLITS] = {1, 2, 4, 8, 16}}};

enum {
    LEAST_THREADS = 32, /* fewer leave part of most GPUs' subgroups idle */
    LARGEST_SLICED_BATCH = 16,
    MOST_IN_A_FAMILY = 8
};

static bool fits_device(const vulkan_kernel *subject, const architecture *arch) {
    const unsigned *parameters = subject->parameters;
    if (subject->shared_bytes > arch->gpu->block_shared_bytes)
        return false;
    /* In bands of sums, which a late scale doubles: 128 registers of a thread, or of 32. */
    const size_t sums = (size_t)parameters[WORKER_BANDS] * parameters[WORKER_TOKENS];
    if (parameters[VULKAN_LOOP] == MATRIX_LOOP)
        return sums <= 1024 && subject->workers > 1;
    return sums << subject->input_is_codes <= 32 && subject->workers >= LEAST_THREADS &&
           subject->workers <= (vulkan_has(arch, PACKED_DOT) ? 256 : HELPER_THREADS);
}

/* No more than half of a tile is empty, unless it is the least of its loop. */
static bool is_busy(const vulkan_kernel *subject, size_t batch) {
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

static void name_candidate(const vulkan_kernel *subject, candidate *point) {
    static const char *const loops[] = {"stream", "registers", "matrix"};
    static const char *const operands[] = {"f32", "int8", "f16"};
    const unsigned *parameters = subject->parameters;
    short_name name = {0};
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
    snprintf(point->name, sizeof point->name, "%.63s", name.text);
}

/* Tilings with the same inner loop. */
static unsigned family_of(const unsigned *parameters) {
    return parameters[WORKER_TOKENS] << 16 | parameters[WORKER_BANDS] << 8 |
           parameters[VULKAN_LOOP] << 4 | parameters[VULKAN_OPERANDS] << 1 |
           (parameters[WORKERS_ACROSS] == 1);
}

/* False once `number` is past the last point of the loop. */
static bool set_point(vulkan_loop loop, size_t number, unsigned *parameters) {
    parameters[VULKAN_LOOP] = loop;
    parameters[VULKAN_OPERANDS] = (unsigned)(number % (AS_HALVES + 1));
    number /= AS_HALVES + 1;
    for (size_t axis = WORKER_BANDS; axis < VULKAN_PARAMETERS; axis++) {
        size_t count = 1;
        while (choices[loop][axis][count])
            count++;
        parameters[axis] = choices[loop][axis][number % count];
        number /= count;
    }
    return number == 0;
}

/* The model knows little of the device, so every family keeps its best, however it ranks. */
static void thin_families(search_space *space) {
    size_t kept = 0;
    for (size_t i = 0; i < space->count; i++) {
        size_t relatives = 0;
        for (size_t j = 0; j < kept; j++)
            relatives += space->candidates[j].family == space->candidates[i].family;
        if (relatives < MOST_IN_A_FAMILY)
            space->candidates[kept++] = space->candidates[i];
    }
    space->count = kept;
}

static status add_tilings(vulkan_kernel part, const problem *subject, size_t batch,
                          search_space *out) {
    gpu_traits card = *subject->arch->gpu;
    if (subject->processors)
        card.multiprocessors = subject->processors;
    for (vulkan_loop loop = STREAM_LOOP; loop <= MATRIX_LOOP; loop++) {
        candidate point = {0};
        for (size_t number = 0; set_point(loop, number, point.parameters); number++) {
            if (!vulkan_can_multiply(&part, loop, point.parameters[VULKAN_OPERANDS],
                                     point.parameters[SPAN_COLS]))
                continue;
            vulkan_tile(&part, point.parameters);
            if (!fits_device(&part, subject->arch) || !is_busy(&part, batch))
                continue;
            name_candidate(&part, &point);
            point.family = family_of(point.parameters);
            point.cost = vulkan_guess(&part, &card, batch);
            TRY(GROW(out->candidates, out->count));
            out->candidates[out->count++] = point;
        }
    }
    search_space_sort(out);
    thin_families(out);
    return OK;
}

status vulkan_space(const problem *subject, size_t batch, search_space *out) {
    *out = (search_space){0};
    vulkan_kernel parts[MOST_PARTS];
    const size_t count = vulkan_parts(subject, parts);
    TRY(add_tilings(parts[0], subject, batch, out));
    if (count == 1)
        return OK;
    SCOPED(search_space_free) search_space second = {0};
    TRY(add_tilings(parts[1], subject, batch, &second));
    const candidate best = second.count ? second.candidates[0] : vulkan_untuned(subject);
    search_space_join(out, &best, VULKAN_PARAMETERS);
    return OK;
}

/* No tiles: a thread multiplies one band by one token, over all of K. */
candidate vulkan_untuned(const problem *subject) {
    (void)subject;
    static const unsigned plainest[VULKAN_PARAMETERS] = {STREAM_LOOP, AS_FLOATS, 1,  1,
                                                         32,          1,         16, 1};
    candidate point = {.name = "untuned"};
    for (size_t i = 0; i < MOST_PARTS; i++)
        memcpy(point.parameters + i * VULKAN_PARAMETERS, plainest, sizeof plainest);
    return point;
}
