/* The cost model, which ranks plans where there is no GPU to time them on. docs/reference/cuda.md
 * states it. It has not been fitted to any hardware, so its seconds are good for their order alone.
 */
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
    double limits[LIMIT_COUNT]; /* the seconds that each would take if it were the only one */
    double seconds;
} step_estimate_t;

step_estimate_t estimate_step(const step_profile_t *step, const gpu_traits_t *gpu);
double estimate_plan(const plan_profile_t *plan, const gpu_traits_t *gpu);

/* How long a call with this M might take on the architecture's reference GPU. `op` is `plan`,
 * loaded on the simulator and with weights. */
status_t cuda_estimate_call(const device_context_t *simulator, const opscope_op *op,
                            const library_plan_t *plan, size_t m, double *seconds);

#endif
