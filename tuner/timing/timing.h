/* Times operations against one another. Samples are interleaved, so that a machine's drift affects
 * all alike. The whole call is timed, including the packing of X. */
#ifndef TUNER_TIMING_TIMING_H
#define TUNER_TIMING_TIMING_H

#include "tuner/verify/harness.h"

enum {
    MAX_TIMED_PLANS = 16,
    MAX_COLD_BATCH = 16 /* with a larger M weights are reused, so coldness hardly matters */
};

/* Copies of one tensor's weights that together overflow the cache. Small batches rotate through
 * them, because a model's layers find their weights cold. */
typedef struct {
    uint8_t *bytes;
    size_t stride, count, next;
    guarded_buffer_t uploaded; /* holds the bytes, on a device with memory of its own */
} weight_copies_t;

status_t weight_copies_create(const void *weights, size_t size, size_t cache_bytes,
                              weight_copies_t *out);
/* The same, in memory that the device's kernels can read. */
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

/* For weights of at most n x k. */
status_t timing_buffers_create(const device_context_t *device_context, opscope_type type, size_t m,
                               size_t n, size_t k, size_t workspace_size, timing_buffers_t *out);
void timing_buffers_free(timing_buffers_t *buffers);

typedef struct {
    double seconds_per_kernel;
    /* Where the platform can, long calls are estimated from partial calls. */
    bool allows_partial_calls;
    /* For ratios that another run can repeat. No kernel stops early. On a CPU, samples are short or
     * partial calls, on one thread: with more threads, a ratio depends on how many cores are
     * free. */
    bool is_repeatable_ratio;
    /* If threads keep losing their cores, calls are timed as they would be with a core each. */
    bool discounts_contention;
} timing_options_t;

typedef struct {
    double seconds; /* the leader's median time, times the median ratio to the leader */
    double noise;   /* that ratio's relative standard error, roughly */
    bool is_extrapolated;
    bool was_contended; /* if so, contention was discounted */
} timing_t;

/* The operations must have the same shape and weights. Those that are clearly behind stop early;
 * the rest are sampled for about `seconds_per_kernel`. If threads lost their cores, timing is
 * repeated. */
status_t time_interleaved(const device_context_t *device_context, const opscope_op *ops,
                          size_t count, weight_copies_t *copies, size_t m, timing_options_t options,
                          timing_t *results);

/* Times one operation for each batch size, rotating through copies of its packed weights. */
status_t time_batches(const device_context_t *device_context, const opscope_op *op,
                      const void *weights, size_t size, const size_t *batches, size_t count,
                      double *seconds);

#endif
