/* Takes one timing sample of a kernel: several whole calls, or part of one. */
#ifndef TUNER_TIMING_SAMPLES_H
#define TUNER_TIMING_SAMPLES_H

#include "tuner/timing/timing.h"

enum { MAX_RATIO_REPETITIONS = 256 };

typedef struct {
    opscope_op op;
    size_t calls, repetitions;
    double min_turn_seconds; /* the shortest time that taking a sample has cost */
    double ratio, noise;     /* to the leader */
    double min_ratio;        /* a lower bound on `ratio`, from when it stopped early */
    float samples[MAX_RATIO_REPETITIONS], fastest;
    bool has_stopped;
} timed_kernel_t;

/* What all the kernels in one time_interleaved() share. */
typedef struct {
    const device_context_t *device_context;
    opscope_args args;
    weight_copies_t *copies;
    size_t max_repetitions;
    double sample_seconds; /* the minimum length of a sample */
    bool uses_partial_calls;
    double fraction; /* of a whole call, that a partial call runs */
    /* Where in N the next partial call starts. Each starts where the last ended, so that W, X and Y
     * are as cold as in a whole call. */
    double position;
    bool keeps_position; /* or all start at one place, to be as warm as possible */
    size_t passes;       /* over W */
    bool is_contended;   /* if so, whole calls are measured in CPU time */
} sampler_t;

/* Finds from two partial calls whether whole calls are too long to sample, and what fraction to
 * run. */
status_t configure_partial_calls(const timed_kernel_t *first, sampler_t *sampler,
                                 double seconds_per_kernel);
void configure_cpu_ratio(const opscope_op *op, sampler_t *sampler);

/* Adds one sample to the kernel's. */
status_t take_sample(timed_kernel_t *kernel, sampler_t *sampler);

#endif
