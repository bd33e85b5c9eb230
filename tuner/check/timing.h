/* Times operations against one another. Samples are interleaved, so that a machine's drift falls on
 * all alike, and the whole call is timed, activation packing included. */
#ifndef TUNER_CHECK_TIMING_H
#define TUNER_CHECK_TIMING_H

#include "tuner/check/harness.h"

enum { MOST_RACERS = 16 };

/* Copies of one tensor's weights that together overflow the cache. Small batches rotate through
 * them, because a model's layers arrive cold. */
typedef struct {
    uint8_t *bytes;
    size_t stride, count, next;
} weight_copies;

status weight_copies_create(const void *weights, size_t size, size_t cache_bytes,
                            weight_copies *out);
void weight_copies_free(weight_copies *subject);

typedef struct {
    double seconds; /* the median of a call */
    double noise;   /* about how far off that is, relative to it */
} timing;

/* The operations must have the same shape and weights. Those that are clearly behind stop early;
 * the rest are sampled for about `seconds_each`. */
status race(const opscope_op *ops, size_t count, weight_copies *copies, opscope_pool *pool,
            size_t m, double seconds_each, timing *results);

#endif
