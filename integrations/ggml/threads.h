/* How ggml's threads share a node's work buffer and its items of work. */
#ifndef INTEGRATIONS_GGML_THREADS_H
#define INTEGRATIONS_GGML_THREADS_H

#include "base/memory.h"
#include "integrations/ggml/host.h"

enum { SLICE_ALIGNMENT = 128 }; /* so that no two threads write one pair of cache lines */

/* A thread's own part of the work buffer. */
static inline char *slice_of(const struct ggml_compute_params *params, size_t size) {
    char *start = params->wdata;
    return start + -(uintptr_t)start % SLICE_ALIGNMENT +
           (size_t)params->ith * round_up(size, SLICE_ALIGNMENT);
}

static inline size_t size_of_slices(size_t size, size_t threads) {
    return SLICE_ALIGNMENT + threads * round_up(size, SLICE_ALIGNMENT);
}

/* A barrier. Each thread's first item then has its own number, and it claims the next ones. */
static inline void begin_claims(const struct ggml_compute_params *params) {
    if (params->ith == 0)
        host.ggml_threadpool_chunk_set(params->threadpool, params->nth);
    host.ggml_barrier(params->threadpool);
}

static inline size_t claim_item(const struct ggml_compute_params *params) {
    return (size_t)host.ggml_threadpool_chunk_add(params->threadpool, 1);
}

#endif
