/* Runs a round. Compiling is over before timing begins, so the two never compete for a core. */
#include "tuner/search/round.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/parallel.h"

status_t trial_reject_on_failure(trial_t *each, status_t outcome) {
    if (outcome != CHECK_FAILED)
        return outcome;
    each->rejection = strdup(failure_message());
    return each->rejection ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t compile_entrants(void *context, size_t first, size_t last) {
    round_t *round = context;
    for (trial_t *each = round->trials + first; each < round->trials + last; each++)
        if (!each->is_verified)
            TRY(trial_reject_on_failure(
                each, build_plan(round->tuner, round->problem, &each->candidate, &each->plan)));
    return OK;
}

/* At the real shape, in the run's own worker. */
static status_t verify_entrant(const round_t *round, trial_t *each, verify_level_t how) {
    worker_t *helper = &round->tuner->worker;
    runner_t plan;
    status_t outcome = worker_prepare(helper, round->problem, &each->plan, &plan);
    if (outcome == OK)
        outcome = verify_synthetic_once(round->tuner, &each->plan, &plan, how);
    if (outcome == OK && how == VERIFY_FULL)
        outcome = verify_on_real_weights(helper->fixture, &plan, round->batch);
    each->is_verified = outcome == OK;
    each->is_fully_verified = outcome == OK && how == VERIFY_FULL;
    if (outcome != OK)
        worker_stop(helper);
    return trial_reject_on_failure(each, outcome);
}

/* The long calls of a full verification would cost a large problem more than all the rest. */
static verify_level_t needed_to_race(const round_t *round) {
    enum { MIN_LARGE = 1 << 20 }; /* weights */
    const bool is_large = round->problem->n * round->problem->k >= MIN_LARGE;
    return is_large && can_time_partial_calls(round->tuner) && !round->always_verify_fully
               ? VERIFY_QUICK
               : VERIFY_FULL;
}

/* One at a time has the worker, while the other threads compile. */
static status_t qualify_entrants(void *context, size_t first, size_t last) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    round_t *round = context;
    TRY(compile_entrants(round, first, last));
    status_t outcome = OK;
    for (trial_t *each = round->trials + first; each < round->trials + last && outcome == OK;
         each++) {
        if (each->is_verified || each->rejection)
            continue;
        pthread_mutex_lock(&turn);
        outcome = verify_entrant(round, each, needed_to_race(round));
        pthread_mutex_unlock(&turn);
    }
    return outcome;
}

/* Races the survivors among entrants first to last - 1. */
static status_t race_entrants(round_t *round, size_t first, size_t last, timing_options_t terms) {
    const library_plan_t *plans[MAX_TIMED_PLANS];
    timing_t times[MAX_TIMED_PLANS];
    size_t count = 0;
    for (size_t i = first; i < last; i++)
        if (!round->trials[i].rejection)
            plans[count++] = &round->trials[i].plan;
    if (count == 0)
        return OK;
    terms.discounts_contention = true;
    TRY(worker_time_plans(&round->tuner->worker, plans, count, round->batch, terms, times));
    for (size_t i = last; i-- > first;)
        if (!round->trials[i].rejection)
            round->trials[i].time = times[--count];
    return OK;
}

static double rank_of(const trial_t *each, bool is_incumbent) {
    if (each->rejection)
        return INFINITY;
    /* However noisy the race, a leader that measured far behind has lost. */
    const double benefit_of_doubt = fmin(fmax(each->time.noise, 0.005), 0.05);
    return each->time.seconds * (is_incumbent ? 1 - benefit_of_doubt : 1);
}

static void rank_entrants(round_t *round) {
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

static status_t measure(round_t *round, timing_options_t terms) {
    TRY(test_fixture_ensure_synthetic(round->tuner->worker.fixture)); /* while every core is free */
    TRY(parallel_ranges(round->count, 1, qualify_entrants, round));
    const status_t together = race_entrants(round, 0, round->count, terms);
    if (together != OK && together != CHECK_FAILED)
        return together;
    /* One of them failed only under timing; racing each alone shows which. */
    for (size_t i = 0; together != OK && i < round->count; i++)
        TRY(trial_reject_on_failure(&round->trials[i], race_entrants(round, i, i + 1, terms)));
    rank_entrants(round);
    return OK;
}

/* Nothing is timed, so each entrant has a worker of its own, and all cores can be busy. */
static status_t screen_entrant(const round_t *round, trial_t *each) {
    const tuner_t *run = round->tuner;
    SCOPED(worker_stop) worker_t helper = {
        .target = run->target, .device = run->device, .fixture = run->worker.fixture};
    TRY(build_plan(run, round->problem, &each->candidate, &each->plan));
    TRY(verify_on_proxy_problem(run, &helper, round->problem, &each->candidate, &each->plan));
    TRY(worker_estimate(&helper, &each->plan, round->batch, &each->time.seconds));
    each->is_verified = true;
    return OK;
}

static status_t screen_entrants(void *context, size_t first, size_t last) {
    round_t *round = context;
    for (trial_t *each = round->trials + first; each < round->trials + last; each++)
        if (!each->is_verified)
            TRY(trial_reject_on_failure(each, screen_entrant(round, each)));
    return OK;
}

static status_t estimate(round_t *round) {
    TRY(parallel_ranges(round->count, 1, screen_entrants, round));
    trial_t *leader = &round->trials[0];
    for (rank_entrants(round); round->count && !leader->rejection && !leader->is_fully_verified;
         rank_entrants(round))
        TRY(verify_entrant(round, leader, VERIFY_FULL));
    return OK;
}

/* With nothing to time on, the generator's own guess ranks them. Only the leader is compiled, and
 * verified if there is an emulator. */
static status_t guess(round_t *round) {
    for (trial_t *each = round->trials; each < round->trials + round->count; each++)
        each->time.seconds = each->candidate.cost;
    trial_t *leader = &round->trials[0];
    for (rank_entrants(round); round->count && !leader->rejection && !leader->is_verified;
         rank_entrants(round)) {
        TRY(compile_entrants(round, 0, 1));
        leader->is_verified = !leader->rejection;
        if (leader->is_verified && round->tuner->device.is_emulated)
            TRY(verify_entrant(round, leader, VERIFY_FULL));
    }
    return OK;
}

status_t round_run(round_t *round, timing_options_t terms) {
    if (ranks_by_cost_model(round->tuner))
        return guess(round);
    return round->tuner->device.is_simulated ? estimate(round) : measure(round, terms);
}

status_t round_confirm_leader(round_t *round, double seconds_each) {
    trial_t *leader = &round->trials[0];
    if (!is_timed(&round->tuner->device))
        return OK;
    if (!leader->is_fully_verified)
        TRY(verify_entrant(round, leader, VERIFY_FULL));
    if (leader->rejection || !leader->time.is_extrapolated)
        return OK;
    return trial_reject_on_failure(
        leader, race_entrants(round, 0, 1, (timing_options_t){.seconds_per_kernel = seconds_each}));
}

void trial_free(trial_t *each) {
    library_plan_free(&each->plan);
    free(each->rejection);
    *each = (trial_t){0};
}

void round_truncate(round_t *round, size_t count) {
    while (round->count > count)
        trial_free(&round->trials[--round->count]);
}

void round_free(round_t *round) {
    round_truncate(round, 0);
}
