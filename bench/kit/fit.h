/* Fits the weights of the CUDA cost model's terms to measured times. */
#ifndef BENCH_KIT_FIT_H
#define BENCH_KIT_FIT_H

#include "gen/cuda/cost_model.h"

typedef struct {
    double terms[COST_TERM_COUNT]; /* from cuda_cost_terms() */
    double seconds;
} timed_trial_t;

/* The root mean square of the logarithm of predicted over measured time. */
double fit_error(const timed_trial_t *trials, size_t count, const double weights[COST_TERM_COUNT]);

/* Minimizes that. A weight that the trials leave open stays near 1. */
void fit_weights(const timed_trial_t *trials, size_t count, double weights[COST_TERM_COUNT]);

#endif
