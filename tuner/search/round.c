/* Runs a round. Compiling is over before timing begins, so the two never compete for a core. */
#include "tuner/search/round.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/parallel.h"

status_t trial_reject_on_failure(trial_t *trial, status_t outcome) {
    if (outcome != CHECK_FAILED)
        return outcome;
    trial->rejection = strdup(failure_message());
    return trial->rejection ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t compile_trials(void *context, size_t first, size_t last) {
    round_t *round = context;
    for (trial_t *trial = round->trials + first; trial < round->trials + last; trial++)
        if (!trial->is_verified)
            TRY(trial_reject_on_failure(
                trial, build_plan(round->tuner, round->problem, &trial->candidate, &trial->plan)));
    return OK;
}

/* At the real shape, in the tuner's worker. */
static status_t verify_trial(const round_t *round, trial_t *trial, verify_level_t level) {
    worker_t *worker = &round->tuner->worker;
    runner_t runner;
    status_t outcome = worker_prepare(worker, round->problem, &trial->plan, &runner);
    if (outcome == OK)
        outcome = verify_synthetic_once(round->tuner, &trial->plan, &runner, level);
    if (outcome == OK && level == VERIFY_FULL)
        outcome = verify_on_real_weights(worker->fixture, &runner, round->batch);
    trial->is_verified = outcome == OK;
    trial->is_fully_verified = outcome == OK && level == VERIFY_FULL;
    if (outcome != OK)
        worker_stop(worker);
    return trial_reject_on_failure(trial, outcome);
}

/* On a large problem, full verification would cost more than the rest of the search. */
static verify_level_t level_before_timing(const round_t *round) {
    enum { MIN_LARGE_WEIGHTS = 1 << 20 }; /* weights */
    const bool is_large = round->problem->n * round->problem->k >= MIN_LARGE_WEIGHTS;
    return is_large && can_time_partial_calls(round->tuner) && !round->always_verify_fully
               ? VERIFY_QUICK
               : VERIFY_FULL;
}

/* One thread at a time uses the worker, while the others compile. */
static status_t compile_and_verify_trials(void *context, size_t first, size_t last) {
    static pthread_mutex_t worker_lock = PTHREAD_MUTEX_INITIALIZER;
    round_t *round = context;
    TRY(compile_trials(round, first, last));
    status_t outcome = OK;
    for (trial_t *trial = round->trials + first; trial < round->trials + last && outcome == OK;
         trial++) {
        if (trial->is_verified || trial->rejection)
            continue;
        pthread_mutex_lock(&worker_lock);
        outcome = verify_trial(round, trial, level_before_timing(round));
        pthread_mutex_unlock(&worker_lock);
    }
    return outcome;
}

/* Times those of trials first to last - 1 that were not rejected. */
static status_t time_trials(round_t *round, size_t first, size_t last, timing_options_t options) {
    const library_plan_t *plans[MAX_TIMED_PLANS];
    timing_t times[MAX_TIMED_PLANS];
    size_t count = 0;
    for (size_t i = first; i < last; i++)
        if (!round->trials[i].rejection)
            plans[count++] = &round->trials[i].plan;
    if (count == 0)
        return OK;
    options.discounts_contention = true;
    TRY(worker_time_plans(&round->tuner->worker, plans, count, round->batch, options, times));
    for (size_t i = last; i-- > first;)
        if (!round->trials[i].rejection)
            round->trials[i].time = times[--count];
    return OK;
}

static double rank_of(const trial_t *trial, bool is_incumbent) {
    if (trial->rejection)
        return INFINITY;
    /* However noisy the timing, a leader that measured far behind has lost. */
    const double incumbent_margin = fmin(fmax(trial->time.noise, 0.005), 0.05);
    return trial->time.seconds * (is_incumbent ? 1 - incumbent_margin : 1);
}

static void rank_trials(round_t *round) {
    double ranks[MAX_TIMED_PLANS];
    for (size_t i = 0; i < round->count; i++) {
        const trial_t moved = round->trials[i];
        const double rank = rank_of(&moved, i == 0);
        size_t place = i;
        for (; place > 0 && ranks[place - 1] > rank; place--) {
            ranks[place] = ranks[place - 1];
            round->trials[place] = round->trials[place - 1];
        }
        ranks[place] = rank;
        round->trials[place] = moved;
    }
}

static status_t run_on_device(round_t *round, timing_options_t options) {
    TRY(test_fixture_ensure_synthetic(round->tuner->worker.fixture)); /* while every core is free */
    TRY(parallel_ranges(round->count, 1, compile_and_verify_trials, round));
    const status_t joint_outcome = time_trials(round, 0, round->count, options);
    if (joint_outcome != OK && joint_outcome != CHECK_FAILED)
        return joint_outcome;
    /* One of them failed only while it was timed; timing each alone shows which. */
    for (size_t i = 0; joint_outcome != OK && i < round->count; i++)
        TRY(trial_reject_on_failure(&round->trials[i], time_trials(round, i, i + 1, options)));
    rank_trials(round);
    return OK;
}

/* Nothing is timed, so each trial has a worker of its own, and all cores can be busy. */
static status_t estimate_trial(const round_t *round, trial_t *trial) {
    const tuner_t *tuner = round->tuner;
    SCOPED(worker_stop) worker_t worker = {
        .target = tuner->target, .device = tuner->device, .fixture = tuner->worker.fixture};
    TRY(build_plan(tuner, round->problem, &trial->candidate, &trial->plan));
    TRY(verify_on_proxy_problem(tuner, &worker, round->problem, &trial->candidate, &trial->plan));
    TRY(worker_estimate(&worker, &trial->plan, round->batch, &trial->time.seconds));
    trial->is_verified = true;
    return OK;
}

static status_t estimate_trials(void *context, size_t first, size_t last) {
    round_t *round = context;
    for (trial_t *trial = round->trials + first; trial < round->trials + last; trial++)
        if (!trial->is_verified)
            TRY(trial_reject_on_failure(trial, estimate_trial(round, trial)));
    return OK;
}

static status_t run_on_simulator(round_t *round) {
    TRY(parallel_ranges(round->count, 1, estimate_trials, round));
    trial_t *leader = &round->trials[0];
    for (rank_trials(round); round->count && !leader->rejection && !leader->is_fully_verified;
         rank_trials(round))
        TRY(verify_trial(round, leader, VERIFY_FULL));
    return OK;
}

/* With no device to time on, the cost model ranks them. Only the leader is compiled, and verified
 * if there is an emulator. */
static status_t run_on_cost_model(round_t *round) {
    for (trial_t *trial = round->trials; trial < round->trials + round->count; trial++)
        trial->time.seconds = trial->candidate.cost;
    trial_t *leader = &round->trials[0];
    for (rank_trials(round); round->count && !leader->rejection && !leader->is_verified;
         rank_trials(round)) {
        TRY(compile_trials(round, 0, 1));
        leader->is_verified = !leader->rejection;
        if (leader->is_verified && round->tuner->device.is_emulated)
            TRY(verify_trial(round, leader, VERIFY_FULL));
    }
    return OK;
}

status_t round_run(round_t *round, timing_options_t options) {
    if (ranks_by_cost_model(round->tuner))
        return run_on_cost_model(round);
    return round->tuner->device.is_simulated ? run_on_simulator(round)
                                             : run_on_device(round, options);
}

status_t round_confirm_leader(round_t *round, double seconds_per_kernel) {
    trial_t *leader = &round->trials[0];
    if (!is_timed(&round->tuner->device))
        return OK;
    if (!leader->is_fully_verified)
        TRY(verify_trial(round, leader, VERIFY_FULL));
    if (leader->rejection || !leader->time.is_extrapolated)
        return OK;
    return trial_reject_on_failure(
        leader,
        time_trials(round, 0, 1, (timing_options_t){.seconds_per_kernel = seconds_per_kernel}));
}

void trial_free(trial_t *trial) {
    library_plan_free(&trial->plan);
    free(trial->rejection);
    *trial = (trial_t){0};
}

void round_truncate(round_t *round, size_t count) {
    while (round->count > count)
        trial_free(&round->trials[--round->count]);
}

void round_free(round_t *round) {
    round_truncate(round, 0);
}
