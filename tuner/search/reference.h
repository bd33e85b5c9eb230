/* The kernel that speeds are relative to: the untuned one, from the built-in templates, so that it
 * stays the same whatever --template-dir does to the others. */
#ifndef TUNER_SEARCH_REFERENCE_H
#define TUNER_SEARCH_REFERENCE_H

#include "tuner/search/tuner.h"

/* Enough for a speedup that is accurate to a few percent. */
#define SPEEDUP_SECONDS_PER_KERNEL 0.04

/* How many times faster than the reference a verified plan is, or 0 if the reference is rejected.
 * The tuner's worker must have the tensor, and a device that is timed. */
status_t measure_speedup(tuner_t *tuner, const problem_t *problem, size_t batch,
                         const library_plan_t *plan, double seconds_per_kernel, double *speedup);

#endif
