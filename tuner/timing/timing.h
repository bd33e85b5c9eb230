/* Times operations against one another. Samples are interleaved, so that a machine's drift falls on
 * all alike, and the whole call is timed, activation packing included. */
#ifndef TUNER_TIMING_TIMING_H
#define TUNER_TIMING_TIMING_H

#include "tuner/verify/harness.h"

enum {
    MAX_TIMED_PLANS = 16,
    MAX_COLD_BATCH = 16 /* past this a kernel reuses each weight, and its source hardly matters */
};

/* Copies of one tensor's weights that together overflow the cache. Small batches rotate through
 * them, because a model's layers arrive cold. */
typedef struct {
    uint8_t *bytes;
    size_t stride, count, next;
    guarded_buffer_t uploaded; /* holds the bytes, on a device with memory of its own */
} weight_copies_t;

status_t weight_copies_create(const void *weights, size_t size, size_t cache_bytes,
                              weight_copies_t *out);
/* The same, where a machine's kernels can read them. */
status_t weight_copies_create_on_device(const device_context_t *device_context, const void *weights,
                                        size_t size, weight_copies_t *out);
void weight_copies_free(weight_copies_t *copies);

static inline size_t cold_copy_count(size_t size, size_t cache_bytes) {
    return divide_up(min_size(3 * cache_bytes, (size_t)1 << 30), size);
}

/* The next copy if `is_cold`, else the same again. */
static inline const void *weight_copies_next(weight_copies_t *copies, bool is_cold) {
    copies->next = (copies->next + is_cold) % copies->count;
    return copies->bytes + copies->next * copies->stride;
}

/* What timed calls read and write, and the arguments that point there. */
typedef struct {
    guarded_buffer_t x, y, workspace;
    opscope_args args;
} timing_buffers_t;

/* For weights of at most rows x cols. */
status_t timing_buffers_create(const device_context_t *device_context, opscope_type type, size_t m,
                               size_t n, size_t k, size_t workspace_size, timing_buffers_t *out);
void timing_buffers_free(timing_buffers_t *buffers);

typedef struct {
    double seconds_per_kernel;
    /* Where the platform can, calls too long for many samples are estimated from slices. */
    bool allows_partial_calls;
    /* For ratios that another run can repeat. Nobody stops early. On a CPU, samples are short
     * or slices, on one thread: with more, a ratio depends on how many cores are free. */
    bool is_repeatable_ratio;
    /* If threads keep losing their cores, calls are timed as they would be with a core each. */
    bool discounts_contention;
} timing_options_t;

typedef struct {
    double seconds; /* of the leader's median call, times the median ratio to the leader */
    double noise;   /* about how far off that ratio is, relative to it */
    bool is_extrapolated;
    bool was_contended; /* so that is how they were timed */
} timing_t;

/* The operations must have the same shape and weights. Those that are clearly behind stop early;
 * the rest are sampled for about `seconds_per_kernel`. A race in which threads lost their cores is
 * run again. */
status_t time_interleaved(const device_context_t *device_context, const opscope_op *ops,
                          size_t count, weight_copies_t *copies, size_t m, timing_options_t options,
                          timing_t *results);

/* Times one operation for each batch size, rotating through copies of its packed weights. */
status_t time_batches(const device_context_t *device_context, const opscope_op *op,
                      const void *weights, size_t size, const size_t *batches, size_t count,
                      double *seconds);

#endif
