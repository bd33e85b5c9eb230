/* Takes a race's samples: runs of whole calls, or slices of one. */
#ifndef TUNER_TIMING_SAMPLES_H
#define TUNER_TIMING_SAMPLES_H

#include "tuner/timing/timing.h"

enum { MAX_RATIO_REPETITIONS = 256 };

typedef struct {
    opscope_op op;
    size_t calls, repetitions;
    double min_turn_seconds; /* of its turns */
    double ratio, noise;     /* to the leader */
    double min_ratio;        /* that it was shown to have when it stopped */
    float samples[MAX_RATIO_REPETITIONS], fastest;
    bool has_stopped;
} timed_kernel_t;

/* What all racers share. */
typedef struct {
    const device_context_t *device_context;
    opscope_args args;
    weight_copies_t *copies;
    size_t max_repetitions;
    double sample_seconds; /* the least */
    bool uses_partial_calls;
    double fraction; /* of a call that a slice takes */
    /* Each slice begins where the last ended, so that W, X and Y are as cold as in a whole call. */
    double position;
    bool keeps_position; /* so that they are as warm as can be instead */
    size_t passes;       /* over W */
    bool is_contended;   /* so that whole calls are timed on cores */
} timing_run_t;

/* Finds from trial slices whether whole calls are too long, and how much of one to take. */
status_t configure_partial_calls(const timed_kernel_t *first, timing_run_t *timing_run,
                                 double seconds_per_kernel);
void configure_cpu_ratio(const opscope_op *op, timing_run_t *timing_run);

/* Adds a lap to the racer's samples. */
status_t take_sample(timed_kernel_t *kernel, timing_run_t *timing_run);

#endif
