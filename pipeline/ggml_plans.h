/* Plans that round X as ggml does, for a library that llama.cpp's plug-in may load.
 *
 * For its types with blocks of 256 weights, ggml gives X one scale for each block, and so does the
 * built-in library. That is int8-b256, which is faster than int8, and too coarse to be a bundle's
 * default. So that tuning never slows llama.cpp, each tuned int8 plan for such a type gets a
 * counterpart with int8-b256. No search is run for it. */
#ifndef PIPELINE_GGML_PLANS_H
#define PIPELINE_GGML_PLANS_H

#include "pipeline/plans.h"
#include "tuner/search/tuner.h"

/* Whether a CPU's plans for this problem should have counterparts. */
bool needs_ggml_plans(const problem_t *problem);

/* The counterparts' problem. */
problem_t ggml_problem(problem_t problem);

/* Follows a tuner's plans for `problem` and its base's, which are in `library`. Puts their
 * counterparts in `ggml_plans`, unless they are there, and verifies them with `fixture`. That is
 * for ggml_problem(), and may lack real weights. */
status_t add_ggml_plans(tuner_t *tuner, const problem_t *problem, const test_fixture_t *fixture,
                        const kernel_library_t *library, plan_set_t *ggml_plans);

/* Moves the counterparts to the end of a finished library, so that a caller who names no
 * activations gets the tuned plans. Leaves out those whose signature was tuned too. */
status_t append_ggml_plans(plan_set_t *ggml_plans, kernel_library_t *library);

#endif
