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
    size_t tile_n = 0;
    for (size_t i = 0; steps[count - 1]->tile_columns && i < count; i++)
        tile_n = max_size(tile_n, steps[i]->tile_columns);
    return tile_n;
}

/* About `wanted` of Y's `columns`, but never under three tiles. */
static inline tile_subset_t tile_subset_of(size_t tile_n, size_t n, size_t channels) {
    if (!tile_n)
        return (tile_subset_t){0};
    const tile_subset_t subset = {tile_n, divide_up(n, tile_n), max_size(channels / tile_n, 3)};
    return subset.selected < subset.tiles ? subset : (tile_subset_t){0};
}

static inline bool tile_subset_has(const tile_subset_t *subset, size_t channel) {
    if (!subset->tile_n)
        return true;
    const size_t tile = channel / subset->tile_n, last = subset->tiles - 1,
                 gaps = subset->selected - 1;
    return divide_up(tile * gaps, last) * last / gaps == tile;
}

/* Whether a task of a step on m rows leads to any column of the sample. */
static inline bool tile_subset_needs_task(const tile_subset_t *subset, const opscope_step *step,
                                          size_t m, size_t task) {
    if (!step->tile_columns)
        return true;
    const size_t tile = task / divide_up(m, step->rows_per_task) / step->tile_splits;
    return tile_subset_has(subset, tile * step->tile_columns);
}

#endif
