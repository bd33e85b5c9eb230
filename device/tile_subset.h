/* A subset of the output channels, for a simulator that would take too long to compute all N. It is
 * whole tiles, evenly spread from the first to the last, which is the ragged one. */
#ifndef DEVICE_TILE_SUBSET_H
#define DEVICE_TILE_SUBSET_H

#include "base/memory.h"
#include "runtime/opscope_table.h"

/* All zeros selects every channel. */
typedef struct {
    size_t tile_n;          /* output channels in a tile */
    size_t tiles, selected; /* tiles in N, and in the subset */
} tile_subset_t;

/* The N of the smallest tile that a plan can compute alone; 0 if it has none. Each step's tile N is
 * a power of two, so the largest is a multiple of all. */
static inline size_t subset_tile_n(const opscope_step *const *steps, size_t count) {
    size_t tile_n = 0;
    for (size_t i = 0; steps[count - 1]->tile_columns && i < count; i++)
        tile_n = max_size(tile_n, steps[i]->tile_columns);
    return tile_n;
}

/* About `channels` of the n output channels, but at least three tiles. */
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

/* Whether a task of a step contributes to any channel of the subset, in a call with this M. */
static inline bool tile_subset_needs_task(const tile_subset_t *subset, const opscope_step *step,
                                          size_t m, size_t task) {
    if (!step->tile_columns)
        return true;
    const size_t tile = task / divide_up(m, step->rows_per_task) / step->tile_splits;
    return tile_subset_has(subset, tile * step->tile_columns);
}

#endif
