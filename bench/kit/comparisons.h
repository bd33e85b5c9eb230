/* What our kernels are compared with. These are timed in the same way. */
#ifndef BENCH_KIT_COMPARISONS_H
#define BENCH_KIT_COMPARISONS_H

#include "bench/kit/standalone_tuner.h"

/* Bytes a second, for a kernel that only reads `bytes` of memory. */
status_t measure_bandwidth(const device_context_t *device_context,
                           const standalone_tuner_t *standalone, size_t bytes, double *rate);

/* Times cuBLAS's f16 GEMM with f32 accumulators, after checking its result. UNAVAILABLE if it is
 * not installed. */
status_t time_cublas(const device_context_t *device_context, size_t n, size_t k,
                     const size_t *batches, size_t count, double *seconds, int *version);

#endif
