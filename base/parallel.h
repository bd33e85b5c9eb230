/* Parallel loops, by default on the process's thread pool, which has a thread for each usable CPU.
 */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include "base/memory.h"

/* Runs a loop's tasks. With no `parallel_for`, the calling thread runs them all. */
typedef struct {
    opscope_parallel_for *parallel_for;
    void *context;
} executor_t;

extern const executor_t serial_executor;

/* Sets where the calling thread's loops run, and returns the previous executor. NULL is the pool,
 * which starts on first use. So a library, which may start no threads, sets one for each call. */
const executor_t *parallel_set_executor(const executor_t *executor);

typedef status_t parallel_body_t(void *context, size_t first, size_t last);

/* Calls `body` on ranges of `grain` items that cover 0 to count - 1. The ranges never depend on
 * the number of threads, so neither does anything summed range by range. After a failure the
 * ranges not yet begun are skipped, and the failure is returned with its message. A loop inside a
 * loop of several ranges runs serially. */
status_t parallel_ranges(size_t count, size_t grain, parallel_body_t *body, void *context);

/* A grain for items of this many elements each: enough work to hide the cost of claiming it. */
static inline size_t grain_for(size_t elements_per_item) {
    return divide_up(16384, max_size(elements_per_item, 1));
}

#endif
