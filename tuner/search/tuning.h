/* What a search works with. It reaches a target only through these interfaces. */
#ifndef TUNER_SEARCH_TUNING_H
#define TUNER_SEARCH_TUNING_H

#include "cache/objects.h"
#include "tuner/check/worker.h"

typedef struct {
    const char *name, *alias;
    const packer *packer;
    const generator *generator;
    const backend *backend;
    bool prefers_int8; /* what automatic activations are for integer-valued formats */
} target;

typedef enum { EFFORT_NONE, EFFORT_QUICK, EFFORT_NORMAL, EFFORT_EXHAUSTIVE } effort;

typedef struct {
    const target *target;
    device device;
    toolchain tools;
    const template_set *templates;
    digest templates_digest;
    worker worker;
    effort effort;
    double deadline; /* on clock_seconds(); may be infinite */
} tuning;

static inline short_name problem_signature(const tuning *run, const problem *subject) {
    return weights_signature(run->target->packer, &subject->format, subject->rows, subject->cols,
                             &subject->activations);
}

#endif
