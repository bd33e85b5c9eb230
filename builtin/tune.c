/* The usual search finds the fastest open kernels for one shape. The best of those, and the kernel
 * that the table has, are then timed on several, and the lowest geometric mean wins. */
#include "builtin/tune.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "builtin/tiles.h"
#include "pipeline/fallback.h"
#include "probes/select/calibration.h"
#include "tuner/search/plans.h"
#include "tuner/search/record.h"
#include "tuner/search/search.h"
#include "tuner/search/winners.h"
#include "tuner/verify/synthetic.h"

/* Layers of small and middling models. The search runs on the first. */
static const size_t tuning_shapes[][2] = {{2048, 2048}, {1536, 576}, {768, 3072}, {4096, 4096}};

enum { MAX_RETIMED = 6 };

typedef struct {
    size_t count;
    library_plan_t plans[MAX_RETIMED];
    double log_seconds[MAX_RETIMED]; /* summed over the shapes */
} finalists_t;

typedef struct {
    finalists_t batches[BUILTIN_BATCHES];
} rounds_t;

static void rounds_free(rounds_t *rounds) {
    for (size_t i = 0; i < BUILTIN_BATCHES; i++)
        for (size_t j = 0; j < rounds->batches[i].count; j++)
            library_plan_free(&rounds->batches[i].plans[j]);
}

static bool has_finalist(const finalists_t *finalists, const char *name) {
    for (size_t i = 0; i < finalists->count; i++)
        if (strcmp(finalists->plans[i].name, name) == 0)
            return true;
    return false;
}

/* NULL if every candidate that was timed is a finalist already. */
static const candidate_t *fastest_remaining(const search_space_t *space, const json_t *trials,
                                            const finalists_t *finalists) {
    const candidate_t *fastest = NULL;
    double fastest_seconds = INFINITY;
    for (const candidate_t *next = space->candidates; next < space->candidates + space->count;
         next++) {
        const double seconds = trial_seconds(trials, next->name);
        if (seconds > 0 && seconds < fastest_seconds && !has_finalist(finalists, next->name)) {
            fastest = next;
            fastest_seconds = seconds;
        }
    }
    return fastest;
}

static status_t find_finalists(tuner_t *tuner, const problem_t *problem, size_t batch,
                               effort_t effort, const json_t *entry, finalists_t *out) {
    SCOPED(search_result_free) search_result_t search = {0};
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(search_run(tuner, problem, batch, &(search_limits_t){effort, .deadline = INFINITY}, true,
                   &search));
    TRY(cpu_generator.search_space(problem, batch, &space));
    candidate_t current;
    if (tiles_get(entry, problem, batch, &current) == OK)
        TRY(build_and_verify_plan(tuner, problem, &current, &out->plans[out->count++]));
    const candidate_t *next;
    while (out->count < MAX_RETIMED && (next = fastest_remaining(&space, search.trials, out)))
        TRY(build_plan(tuner, problem, next, &out->plans[out->count++]));
    return OK;
}

static status_t time_finalists(tuner_t *tuner, const problem_t *problem, size_t batch,
                               finalists_t *finalists) {
    const library_plan_t *plans[MAX_RETIMED];
    for (size_t i = 0; i < finalists->count; i++) {
        finalists->plans[i].generated.descriptor.inner_dim = problem->format.inner_dim;
        plans[i] = &finalists->plans[i];
    }
    timing_t times[MAX_RETIMED];
    const timing_options_t options = {.seconds_per_kernel = 0.02, .allows_partial_calls = true};
    TRY(worker_time_plans(&tuner->worker, plans, finalists->count, batch, options, times));
    for (size_t i = 0; i < finalists->count; i++)
        finalists->log_seconds[i] += log(times[i].seconds);
    return OK;
}

/* Speed does not depend on the weights' values, so the synthetic ones serve as real ones. */
static status_t create_fixture(const problem_t *problem, test_fixture_t *out) {
    SCOPED(encoded_free) encoded_t weights = {0};
    SCOPED(matrix_free) matrix_t x = {0};
    TRY(periodic_synthetic_weights(&problem->format, problem->n, problem->k, &weights));
    TRY(default_activations(problem->k, &x));
    return test_fixture_create(&weights, cpu_target.packer, &problem->activations, problem->io_type,
                               &x, out);
}

static status_t try_shape(tuner_t *tuner, const char *signature, size_t shape, effort_t effort,
                          const json_t *entry, rounds_t *rounds) {
    problem_t problem;
    TRY(builtin_problem(signature, tuner->arch, tuning_shapes[shape][0], tuning_shapes[shape][1],
                        &problem));
    SCOPED(test_fixture_free) test_fixture_t fixture = {0};
    TRY(create_fixture(&problem, &fixture));
    worker_set_fixture(&tuner->worker, &fixture);
    for (size_t i = 0; i < BUILTIN_BATCHES; i++) {
        finalists_t *finalists = &rounds->batches[i];
        if (shape == 0)
            TRY(find_finalists(tuner, &problem, builtin_batches[i], effort, entry, finalists));
        TRY(time_finalists(tuner, &problem, builtin_batches[i], finalists));
    }
    return OK;
}

/* An extended architecture needs tiles of its own only for a storage that uses the extensions. */
static status_t takes_base_tiles(const tuner_t *tuner, const char *signature, bool *out) {
    *out = tuner->arch->base;
    problem_t problem;
    TRY(builtin_problem(signature, tuner->arch, 1, 1, &problem));
    for (size_t i = 0; *out && i < BUILTIN_BATCHES; i++) {
        candidate_t candidate;
        bool differs;
        TRY(tiles_get(NULL, &problem, builtin_batches[i], &candidate));
        TRY(uses_extensions(tuner, &problem, &candidate, &differs));
        *out = !differs;
    }
    return OK;
}

status_t builtin_tune(tuner_t *tuner, const char *signature, effort_t effort, json_t *entry) {
    bool is_as_base;
    TRY(takes_base_tiles(tuner, signature, &is_as_base));
    if (is_as_base) {
        json_object_del(entry, tuner->arch->name);
        return OK;
    }
    SCOPED(rounds_free) rounds_t rounds = {0};
    for (size_t shape = 0; shape < COUNT_OF(tuning_shapes); shape++)
        TRY(try_shape(tuner, signature, shape, effort, entry, &rounds));
    for (size_t i = 0; i < BUILTIN_BATCHES; i++) {
        const finalists_t *finalists = &rounds.batches[i];
        size_t best = 0;
        for (size_t j = 1; j < finalists->count; j++)
            best = finalists->log_seconds[j] < finalists->log_seconds[best] ? j : best;
        const size_t shapes = COUNT_OF(tuning_shapes);
        const double gain = finalists->log_seconds[0] - finalists->log_seconds[best];
        log_info("%s, %s, M = %zu: %s, %.2f times as fast as %s", signature, tuner->arch->name,
                 builtin_batches[i], finalists->plans[best].name, exp(gain / (double)shapes),
                 finalists->plans[0].name);
        TRY(tiles_set(entry, tuner->arch, builtin_batches[i], finalists->plans[best].name));
    }
    return OK;
}
