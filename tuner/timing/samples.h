/* Takes a race's samples: runs of whole calls, or slices of one. */
#ifndef TUNER_TIMING_SAMPLES_H
#define TUNER_TIMING_SAMPLES_H

#include "tuner/timing/timing.h"

enum { MAX_DUEL_LAPS = 256 };

typedef struct {
    opscope_op op;
    size_t calls, laps;
    double briefest;     /* of its turns */
    double ratio, noise; /* to the leader */
    double min_ratio;    /* that it was shown to have when it stopped */
    float samples[MAX_DUEL_LAPS], fastest;
    bool has_stopped;
} racer_t;

/* What all racers share. */
typedef struct {
    const device_context_t *where;
    opscope_args args;
    weight_copies_t *copies;
    size_t max_laps;
    double sample_seconds; /* the least */
    bool is_sliced;
    double share; /* of a call that a slice takes */
    /* Each slice begins where the last ended, so that W, X and Y are as cold as in a whole call. */
    double position;
    bool stays;        /* so that they are as warm as can be instead */
    size_t passes;     /* over W */
    bool is_contended; /* so that whole calls are timed on cores */
} course_t;

/* Finds from trial slices whether whole calls are too long, and how much of one to take. */
status_t cut_slices(const racer_t *first, course_t *track, double seconds_each);
void arrange_cpu_duel(const opscope_op *op, course_t *track);

/* Adds a lap to the racer's samples. */
status_t take_sample(racer_t *each, course_t *track);

#endif
