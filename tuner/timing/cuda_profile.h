/* What a plan does, as the simulator and ptxas count it. */
#ifndef TUNER_TIMING_CUDA_PROFILE_H
#define TUNER_TIMING_CUDA_PROFILE_H

#include "device/cuda/platform.h"
#include "gen/table.h"
#include "jit/cuda/object.h"

typedef struct {
    size_t blocks, m_tiles; /* in the whole grid; no blocks if the step was skipped */
    size_t grid_blocks;     /* these three are of the real schedule, on the reference GPU */
    double busiest_share;   /* of the work, for one SM */
    bool cuts_tiles;
    size_t block_threads, shared_bytes;
    kernel_resources_t resources;
    ptxsim_counters_t counters;      /* of the `counters.blocks` that ran */
    ptxsim_traffic_t weight_traffic; /* likewise */
    size_t io_bytes;                 /* of X or Y, in the whole grid */
} step_profile_t;

typedef struct {
    size_t step_count;
    step_profile_t steps[MAX_STEPS];
} plan_profile_t;

/* Runs up to `max_blocks` evenly spread blocks of each step, on an aligned X of m tokens, all zero.
 * `op` is `plan`, loaded on the simulator and with weights. Each block has only one tile, or part
 * of one, however many the real schedule would give it. */
status_t profile_plan(const device_context_t *simulator, const opscope_op *op,
                      const library_plan_t *plan, size_t m, size_t max_blocks, plan_profile_t *out);

#endif
