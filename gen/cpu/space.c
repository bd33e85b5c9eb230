/* The CPU search space: the values each parameter may take, and the constraints that rule points
 * out before they are compiled. */
#include "gen/space.h"

#include <stdio.h>

#include "gen/cpu/kernel.h"

static const knob_t axes[PARAMETER_COUNT] = {
    [TILE_ROWS] = KNOB(1, 2, 3, 4, 5, 6, 8),
    [TILE_VECTORS] = KNOB(1, 2, 3, 4, 6, 8),
    [TASK_ROWS] = KNOB(16, 32, 64, 128, 256),
    [STAGED] = KNOB(0, 1),
    [STAGE_KIBIBYTES] = KNOB(4, 8, 16),
    [SEGMENT_LIMIT] = KNOB(32, 64, 128),
    [PREFETCH_BYTES] = KNOB(0, NEXT_STAGE, 256, 1024, FARTHEST_PREFETCH),
};

/* With the largest stage, which is one span of 32 KiB, this keeps a kernel's stack under the 64 KiB
 * promised. */
enum { MAX_TOTALS_BYTES = 24 * 1024 };

/* Sums; an operand for each strip, unless it is used only once; X; and a product or a constant. */
static size_t registers_needed(const kernel_t *subject) {
    const size_t rows = subject->tile_rows, sums = rows * subject->tile_vectors;
    if (subject->pairs_rows) /* strips take turns, each with two operands to shuffle */
        return sums + (subject->staged ? 2 : 5) + rows / 2;
    const size_t operands = (rows > 1 ? subject->tile_vectors : 1) * operand_registers(subject);
    if (has_signed_dots(subject->cpu) && !subject->shape.encoding.sparse) /* X is held, by lanes */
        return sums + operands + rows + 1;
    if (subject->operands == FLOAT_OPERANDS && rows < subject->tile_vectors)
        return sums + rows + operand_registers(subject) + subject->shape.encoding.sparse;
    return sums + operands + 1 + subject->flips + 1;
}

static bool tile_fits(const kernel_t *subject, size_t batch) {
    const size_t panel_vectors = PANEL_N / subject->cpu->lanes, vectors = subject->tile_vectors;
    const size_t sums = subject->tile_rows * vectors;
    return (vectors % panel_vectors == 0 || panel_vectors % vectors == 0) &&
           registers_needed(subject) <= subject->cpu->registers && subject->tile_rows <= batch &&
           (sums >= min_size(4, batch) || vectors == subject->layout.panels * panel_vectors) &&
           subject->task_rows * vectors * subject->cpu->lanes * sizeof(float) <= MAX_TOTALS_BYTES;
}

/* A segment is unrolled whole, and compiling it takes time that grows with the square of its
 * decoders' instructions. This many take about a second. */
enum { MAX_UNROLLED_DECODING = 800 };

static bool has_overlong_segments(const kernel_t *tile) {
    if (tile->segment_cols <= axes[SEGMENT_LIMIT].values[0])
        return false;
    if (is_512_bit(tile->cpu) && !tile->has_partial_sums) /* a smaller tile is faster */
        return true;
    const size_t quads = tile->segment_cols / (tile->shape.encoding.sparse ? 8 : 4);
    const size_t decoding = quads * tile->tile_vectors * (size_t)decode_cost(tile);
    return tile->tile_rows > 1 && decoding > MAX_UNROLLED_DECODING;
}

/* Each strip holds four decoded vectors. The widest tiles of AVX-512 would spill most of them,
 * which is slow both to compile and to run. */
static bool spills_decoded_floats(const kernel_t *tile) {
    if (!is_512_bit(tile->cpu) || tile->staged || !decodes_floats(tile))
        return false;
    const size_t vectors = tile->tile_vectors, sums = tile->tile_rows * vectors;
    if (tile->layout.table == INDEXED_TABLE)
        return vectors > (sums > 8 ? 2 : 4);
    return tile->tile_rows > 1 && sums + 4 * vectors > tile->cpu->registers + 4;
}

/* Whether another point of the space gives the same kernel, or one that cannot be worse. */
static bool is_redundant(const kernel_t *subject, const unsigned *parameters, size_t batch) {
    const size_t task_rows = parameters[TASK_ROWS], min_task_rows = axes[TASK_ROWS].values[0];
    const size_t limit = parameters[SEGMENT_LIMIT];
    if (subject->tile_vectors != parameters[TILE_VECTORS] ||
        (limit > axes[SEGMENT_LIMIT].values[0] &&
         (limit > subject->segment_cols || limit / 2 >= subject->shape.k)))
        return true;
    if ((task_rows > min_task_rows && task_rows / 2 >= batch) || task_rows < min_size(batch, 32))
        return true;
    if (subject->prefetch_bytes == FARTHEST_PREFETCH && !is_512_bit(subject->cpu))
        return true;
    const size_t stage = parameters[STAGE_KIBIBYTES];
    if (batch <= subject->tile_rows) /* one pass has no use for stages */
        return subject->staged || subject->prefetch_bytes == NEXT_STAGE || stage != 16;
    /* The shortest stages are for keeping close behind memory, which few passes must do. */
    return subject->prefetch_bytes != NEXT_STAGE || (stage == 4 && batch > 16);
}

static short_name_t name_of(const kernel_t *first, const unsigned *parameters) {
    short_name_t name = {0};
    name_append(&name, "%ux%u-m%u", parameters[TILE_ROWS],
                parameters[TILE_VECTORS] * first->cpu->lanes, parameters[TASK_ROWS]);
    const bool is_paced = parameters[PREFETCH_BYTES] == NEXT_STAGE;
    if (is_paced)
        name_append(&name, parameters[STAGED] ? "-staged%uk" : "-paced%uk",
                    parameters[STAGE_KIBIBYTES]);
    if (parameters[SEGMENT_LIMIT] > axes[SEGMENT_LIMIT].values[0])
        name_append(&name, "-k%u", parameters[SEGMENT_LIMIT]);
    if (parameters[PREFETCH_BYTES] && !is_paced)
        name_append(&name, "-ahead%u", parameters[PREFETCH_BYTES]);
    return name;
}

status_t cpu_space(const problem_t *subject, size_t batch, search_space_t *out) {
    *out = (search_space_t){0};
    candidate_t point;
    for (unsigned number = 0; grid_candidate(axes, PARAMETER_COUNT, number, &point); number++) {
        kernel_t kernels[MAX_PARTS];
        kernels_of(subject, &point, kernels);
        if (!tile_fits(&kernels[0], batch) || has_overlong_segments(&kernels[0]) ||
            spills_decoded_floats(&kernels[0]) ||
            is_redundant(&kernels[0], point.parameters, batch))
            continue;
        point.tile_family = point.parameters[TILE_ROWS] << 8 | point.parameters[TILE_VECTORS] << 1 |
                            point.parameters[STAGED];
        point.cost = cpu_guess(&kernels[0], batch);
        TRY(search_space_add(out, point, name_of(&kernels[0], point.parameters)));
    }
    search_space_sort(out);
    return OK;
}

candidate_t cpu_untuned(const problem_t *subject) {
    return (candidate_t){.name = UNTUNED_NAME,
                         .cost = UNTUNED_COST,
                         .parameters = {[TILE_ROWS] = 1,
                                        [TILE_VECTORS] = PANEL_N / subject->arch->cpu->lanes,
                                        [TASK_ROWS] = 16,
                                        [STAGE_KIBIBYTES] = 16,
                                        [SEGMENT_LIMIT] = 32}};
}

candidate_t cpu_fallback(const problem_t *subject) {
    candidate_t point = cpu_untuned(subject);
    snprintf(point.name, sizeof point.name, "fallback");
    point.parameters[TILE_ROWS] = 2;
    point.parameters[TILE_VECTORS] = 1;
    point.parameters[STAGED] = true;
    return point;
}
