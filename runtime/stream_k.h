/* How a persistent grid shares out the tiles of Y. templates/cuda/tile_scheduler.cuh is the other
 * half.
 *
 * The first `streamed_tiles` are laid end to end along K, and that line is cut into equal parts,
 * one for each block (stream-K). The blocks then take the remaining tiles whole, in turn. */
#ifndef RUNTIME_STREAM_K_H
#define RUNTIME_STREAM_K_H

#include <stdbool.h>

#include "runtime/panel_shape.h"

typedef struct {
    uint64_t blocks, streamed_tiles;
} opscope_schedule;

static inline uint64_t schedule_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t schedule_round_up(uint64_t count, uint64_t unit) {
    return opscope_divide_up(count, unit) * unit;
}

/* Below a loss of an eighth, cutting tiles would cost about as much as it gains. */
static inline bool opscope_is_even_enough(uint64_t tasks, uint64_t workers) {
    return 8 * tasks >= 7 * schedule_round_up(tasks, workers);
}

/* No block has more than one tile: this is plain split-K, as far as the device has room. */
static inline opscope_schedule opscope_split_tiles(const opscope_stream_k *step, uint64_t tiles,
                                                   uint64_t multiprocessors) {
    const uint64_t splits = schedule_min(schedule_min(step->max_splits, step->k_tiles),
                                         multiprocessors * step->blocks_per_multiprocessor / tiles);
    const uint64_t blocks = tiles * splits;
    return splits > 1 && blocks * tiles * step->k_tiles <= UINT32_MAX
               ? (opscope_schedule){blocks, tiles}
               : (opscope_schedule){tiles, 0};
}

/* Where tiles outnumber the blocks, the last partial wave is streamed together with a whole one, so
 * that no tile has more than two parts. The kernel multiplies blocks by k-tiles in 32 bits. */
static inline opscope_schedule opscope_schedule_tiles(const opscope_stream_k *step, uint64_t tiles,
                                                      uint64_t multiprocessors) {
    const uint64_t slots = multiprocessors * step->blocks_per_multiprocessor;
    opscope_schedule plain = opscope_split_tiles(step, tiles, multiprocessors), streamed;
    const uint64_t tasks = plain.blocks;
    plain.blocks = schedule_min(tasks, slots);
    if (tiles > slots)
        streamed = (opscope_schedule){slots, slots + tiles % slots};
    else
        streamed = (opscope_schedule){schedule_round_up(tasks, multiprocessors), tiles};
    const uint64_t units = streamed.streamed_tiles * step->k_tiles;
    const bool may_stream = tiles * step->max_splits >= multiprocessors && step->max_splits > 1 &&
                            streamed.blocks <= units && streamed.blocks * units <= UINT32_MAX;
    return may_stream && !opscope_is_even_enough(tasks, multiprocessors) ? streamed : plain;
}

/* The most blocks that cut tiles in any schedule of up to so many tiles. */
static inline uint64_t opscope_max_streaming_blocks(const opscope_stream_k *step, uint64_t tiles,
                                                    uint64_t multiprocessors) {
    const uint64_t slots = multiprocessors * step->blocks_per_multiprocessor,
                   wanted = schedule_min(tiles, slots) * step->max_splits;
    return schedule_min(
        slots, wanted < multiprocessors ? wanted : schedule_round_up(wanted, multiprocessors));
}

/* The share of the whole product that falls to the busiest multiprocessor. */
static inline double opscope_busiest_share(opscope_schedule schedule, uint64_t tiles,
                                           uint64_t multiprocessors) {
    const uint64_t tasks = schedule.streamed_tiles ? schedule.blocks : tiles;
    return (double)schedule_round_up(tasks, multiprocessors) / (double)(multiprocessors * tasks);
}

#endif
