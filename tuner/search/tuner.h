/* What a search works with. It reaches a target only through these interfaces. */
#ifndef TUNER_SEARCH_TUNER_H
#define TUNER_SEARCH_TUNER_H

#include "cache/objects.h"
#include "tuner/worker/worker.h"

typedef enum { EFFORT_NONE, EFFORT_QUICK, EFFORT_NORMAL, EFFORT_EXHAUSTIVE } effort_t;

static inline const char *effort_name(effort_t effort) {
    static const char *const names[] = {"none", "quick", "normal", "exhaustive"};
    return (size_t)effort < COUNT_OF(names) ? names[effort] : NULL;
}

/* One architecture of one target, and the device that its kernels are tried on. */
typedef struct {
    const target_t *target;
    const architecture_t *arch;
    device_t device;
    unsigned failed_selftests;
    toolchain_t *tools;
    const template_set_t *templates;
    digest_t templates_digest; /* of this target's templates only */
    worker_t worker;
    /* How thoroughly each binary has passed the synthetic tests; NULL remembers nothing. */
    json_t *verified_binaries;
} tuner_t;

/* Whether a long call can be timed in part, which makes a sample far cheaper than compiling. */
static inline bool can_time_partial_calls(const tuner_t *tuner) {
    return is_timed(&tuner->device) && tuner->target->platform->time_partial_call;
}

/* Whether there is nothing to rank candidates by but the cost model. */
static inline bool ranks_by_cost_model(const tuner_t *tuner) {
    return tuner->device.is_absent || tuner->device.is_emulated;
}

static inline short_name_t shape_name(size_t n, size_t k) {
    short_name_t name = {0};
    name_append(&name, "%zux%zu", n, k);
    return name;
}

static inline short_name_t problem_signature(const tuner_t *tuner, const problem_t *problem) {
    if (problem->is_open)
        return open_signature(tuner->target->packer, &problem->format, &problem->activations);
    return weights_signature(tuner->target->packer, &problem->format, problem->n, problem->k,
                             &problem->activations);
}

#endif
