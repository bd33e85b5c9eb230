/* Estimates a CUDA plan's time from the simulator's counters, to rank plans where there is no GPU.
 * docs/internals/cuda-kernels.md describes the model. It has not been fitted to any hardware, so
 * its times are good only for ranking. */
#ifndef TUNER_TIMING_CUDA_ESTIMATE_H
#define TUNER_TIMING_CUDA_ESTIMATE_H

#include "tuner/timing/cuda_profile.h"

typedef enum {
    LIMIT_DRAM,
    LIMIT_L2,
    LIMIT_LATENCY, /* too few bytes in flight to cover it */
    LIMIT_TENSOR,
    LIMIT_ISSUE,
    LIMIT_ALU,
    LIMIT_SHARED,
    LIMIT_COUNT
} limit_t;

typedef struct {
    size_t resident_blocks, waves;
    double limits[LIMIT_COUNT]; /* seconds, if that were the only bottleneck */
    double seconds;
} step_estimate_t;

step_estimate_t estimate_step(const step_profile_t *step, const gpu_traits_t *gpu);
double estimate_plan(const plan_profile_t *plan, const gpu_traits_t *gpu);

/* How long a call with this M might take on the architecture's reference GPU. `op` is `plan`,
 * loaded on the simulator and with weights. */
status_t cuda_estimate_call(const device_context_t *simulator, const opscope_op *op,
                            const library_plan_t *plan, size_t m, double *seconds);

#endif
