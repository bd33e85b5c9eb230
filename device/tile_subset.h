/* A sample of Y's columns, for a simulator that would take too long over all of them. It is whole
 * tiles, evenly spread from the first to the last, which is the ragged one. */
#ifndef DEVICE_TILE_SUBSET_H
#define DEVICE_TILE_SUBSET_H

#include "base/memory.h"
#include "runtime/opscope_table.h"

/* All zeros is every column. */
typedef struct {
    size_t tile_n;          /* of a tile */
    size_t tiles, selected; /* in Y, and in the sample */
} tile_subset_t;

/* The narrowest tile of a plan that can be computed alone; 0 if it has none. The steps' widths are
 * powers of two, so the widest is a multiple of all. */
static inline size_t subset_tile_n(const opscope_step *const *steps, size_t count) {
    size_t width = 0;
    for (size_t i = 0; steps[count - 1]->tile_columns && i < count; i++)
        width = max_size(width, steps[i]->tile_columns);
    return width;
}

/* About `wanted` of Y's `columns`, but never under three tiles. */
static inline tile_subset_t tile_subset_of(size_t width, size_t columns, size_t wanted) {
    if (!width)
        return (tile_subset_t){0};
    const tile_subset_t some = {width, divide_up(columns, width), max_size(wanted / width, 3)};
    return some.selected < some.tiles ? some : (tile_subset_t){0};
}

static inline bool tile_subset_has(const tile_subset_t *sample, size_t column) {
    if (!sample->tile_n)
        return true;
    const size_t tile = column / sample->tile_n, last = sample->tiles - 1,
                 gaps = sample->selected - 1;
    return divide_up(tile * gaps, last) * last / gaps == tile;
}

/* Whether a task of a step on m rows leads to any column of the sample. */
static inline bool tile_subset_needs_task(const tile_subset_t *sample, const opscope_step *step,
                                          size_t m, size_t task) {
    if (!step->tile_columns)
        return true;
    const size_t tile = task / divide_up(m, step->rows_per_task) / step->tile_splits;
    return tile_subset_has(sample, tile * step->tile_columns);
}

#endif
