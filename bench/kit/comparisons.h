/* What our kernels are measured against, timed by the same races. */
#ifndef BENCH_KIT_COMPARISONS_H
#define BENCH_KIT_COMPARISONS_H

#include "bench/kit/standalone_tuner.h"

/* Bytes a second, for a kernel that only reads `bytes` of memory. */
status_t measure_bandwidth(const device_context_t *where, const rig_t *self, size_t bytes,
                           double *rate);

/* cuBLAS's f16 product with f32 sums, once its result has been checked. UNAVAILABLE if it is not
 * installed. */
status_t time_cublas(const device_context_t *where, size_t rows, size_t cols, const size_t *batches,
                     size_t count, double *seconds, int *version);

#endif
