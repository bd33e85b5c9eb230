/* Stage 5: gives one problem, architecture and batch size its fastest plan. */
#ifndef PIPELINE_STAGES_TUNE_H
#define PIPELINE_STAGES_TUNE_H

#include "pipeline/result.h"

typedef struct {
    search_limits_t limits;
    bool cache_only; /* fail rather than search */
    bool is_locked;  /* a known winner may not be replaced */
    double progress; /* of the whole run, for the log */
} tune_options_t;

/* Compiles the kernel's winner, and autotunes first if it has none. The plan that results has
 * passed the synthetic tests. The tuner's worker must have the tensor's test fixture. */
status_t stage_tune(const kernel_request_t *request, const tune_options_t *options,
                    tuned_kernel_t *kernel, library_plan_t *plan);

/* After a known winner has failed: warns, and autotunes with the cached search ignored. */
status_t stage_tune_again(const kernel_request_t *request, const tune_options_t *options,
                          tuned_kernel_t *kernel, library_plan_t *plan);

#endif
