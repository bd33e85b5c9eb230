/* Runs a round. Compiling is over before timing begins, so the two never compete for a core. */
#include "tuner/search/round.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/parallel.h"

status_t judge_entrant(entrant_t *each, status_t outcome) {
    if (outcome != CHECK_FAILED)
        return outcome;
    each->rejection = strdup(failure_message());
    return each->rejection ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t compile_entrants(void *context, size_t first, size_t last) {
    heat_t *round = context;
    for (entrant_t *each = round->entrants + first; each < round->entrants + last; each++)
        if (!each->is_verified)
            TRY(judge_entrant(each,
                              build_plan(round->run, round->subject, &each->point, &each->plan)));
    return OK;
}

/* At the real shape, in the run's own worker. */
static status_t verify_entrant(const heat_t *round, entrant_t *each, thoroughness_t how) {
    worker_t *helper = &round->run->worker;
    runner_t plan;
    status_t outcome = worker_prepare(helper, round->subject, &each->plan, &plan);
    if (outcome == OK)
        outcome = pass_patterns(round->run, &each->plan, &plan, how);
    if (outcome == OK && how == IN_FULL)
        outcome = verify_on_real_weights(helper->exam, &plan, round->batch);
    each->is_verified = outcome == OK;
    each->is_confirmed = outcome == OK && how == IN_FULL;
    if (outcome != OK)
        worker_stop(helper);
    return judge_entrant(each, outcome);
}

/* The long calls of a full verification would cost a large problem more than all the rest. */
static thoroughness_t needed_to_race(const heat_t *round) {
    enum { MIN_LARGE = 1 << 20 }; /* weights */
    const bool is_large = round->subject->n * round->subject->k >= MIN_LARGE;
    return is_large && is_sliceable(round->run) && !round->is_wary ? BRIEFLY : IN_FULL;
}

/* One at a time has the worker, while the other threads compile. */
static status_t qualify_entrants(void *context, size_t first, size_t last) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    heat_t *round = context;
    TRY(compile_entrants(round, first, last));
    status_t outcome = OK;
    for (entrant_t *each = round->entrants + first; each < round->entrants + last && outcome == OK;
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
static status_t race_entrants(heat_t *round, size_t first, size_t last, race_terms_t terms) {
    const library_plan_t *plans[MAX_RACERS];
    timing_t times[MAX_RACERS];
    size_t count = 0;
    for (size_t i = first; i < last; i++)
        if (!round->entrants[i].rejection)
            plans[count++] = &round->entrants[i].plan;
    if (count == 0)
        return OK;
    terms.discounts_contention = true;
    TRY(worker_race(&round->run->worker, plans, count, round->batch, terms, times));
    for (size_t i = last; i-- > first;)
        if (!round->entrants[i].rejection)
            round->entrants[i].time = times[--count];
    return OK;
}

static double rank_of(const entrant_t *each, bool is_incumbent) {
    if (each->rejection)
        return INFINITY;
    /* However noisy the race, a leader that measured far behind has lost. */
    const double benefit_of_doubt = fmin(fmax(each->time.noise, 0.005), 0.05);
    return each->time.seconds * (is_incumbent ? 1 - benefit_of_doubt : 1);
}

static void rank_entrants(heat_t *round) {
    double ranks[MAX_RACERS];
    for (size_t i = 0; i < round->count; i++) {
        const entrant_t moved = round->entrants[i];
        const double rank = rank_of(&moved, i == 0);
        size_t place = i;
        for (; place > 0 && ranks[place - 1] > rank; place--) {
            ranks[place] = ranks[place - 1];
            round->entrants[place] = round->entrants[place - 1];
        }
        ranks[place] = rank;
        round->entrants[place] = moved;
    }
}

static status_t measure(heat_t *round, race_terms_t terms) {
    TRY(examination_need_patterns(round->run->worker.exam)); /* while every core is free */
    TRY(parallel_ranges(round->count, 1, qualify_entrants, round));
    const status_t together = race_entrants(round, 0, round->count, terms);
    if (together != OK && together != CHECK_FAILED)
        return together;
    /* One of them failed only under timing; racing each alone shows which. */
    for (size_t i = 0; together != OK && i < round->count; i++)
        TRY(judge_entrant(&round->entrants[i], race_entrants(round, i, i + 1, terms)));
    rank_entrants(round);
    return OK;
}

/* Nothing is timed, so each entrant has a worker of its own, and all cores can be busy. */
static status_t screen_entrant(const heat_t *round, entrant_t *each) {
    const tuning_t *run = round->run;
    SCOPED(worker_stop) worker_t helper = {
        .target = run->target, .device = run->device, .exam = run->worker.exam};
    TRY(build_plan(run, round->subject, &each->point, &each->plan));
    TRY(verify_miniature(run, &helper, round->subject, &each->point, &each->plan));
    TRY(worker_estimate(&helper, &each->plan, round->batch, &each->time.seconds));
    each->is_verified = true;
    return OK;
}

static status_t screen_entrants(void *context, size_t first, size_t last) {
    heat_t *round = context;
    for (entrant_t *each = round->entrants + first; each < round->entrants + last; each++)
        if (!each->is_verified)
            TRY(judge_entrant(each, screen_entrant(round, each)));
    return OK;
}

static status_t estimate(heat_t *round) {
    TRY(parallel_ranges(round->count, 1, screen_entrants, round));
    entrant_t *leader = &round->entrants[0];
    for (rank_entrants(round); round->count && !leader->rejection && !leader->is_confirmed;
         rank_entrants(round))
        TRY(verify_entrant(round, leader, IN_FULL));
    return OK;
}

/* With nothing to time on, the generator's own guess ranks them. Only the leader is compiled, and
 * verified if there is an emulator. */
static status_t guess(heat_t *round) {
    for (entrant_t *each = round->entrants; each < round->entrants + round->count; each++)
        each->time.seconds = each->point.cost;
    entrant_t *leader = &round->entrants[0];
    for (rank_entrants(round); round->count && !leader->rejection && !leader->is_verified;
         rank_entrants(round)) {
        TRY(compile_entrants(round, 0, 1));
        leader->is_verified = !leader->rejection;
        if (leader->is_verified && round->run->device.is_emulated)
            TRY(verify_entrant(round, leader, IN_FULL));
    }
    return OK;
}

status_t heat_run(heat_t *round, race_terms_t terms) {
    if (is_guessed(round->run))
        return guess(round);
    return round->run->device.is_simulated ? estimate(round) : measure(round, terms);
}

status_t heat_confirm(heat_t *round, double seconds_each) {
    entrant_t *leader = &round->entrants[0];
    if (!is_timed(&round->run->device))
        return OK;
    if (!leader->is_confirmed)
        TRY(verify_entrant(round, leader, IN_FULL));
    if (leader->rejection || !leader->time.is_sliced)
        return OK;
    return judge_entrant(leader,
                         race_entrants(round, 0, 1, (race_terms_t){.seconds_each = seconds_each}));
}

void entrant_free(entrant_t *each) {
    library_plan_free(&each->plan);
    free(each->rejection);
    *each = (entrant_t){0};
}

void heat_keep(heat_t *round, size_t count) {
    while (round->count > count)
        entrant_free(&round->entrants[--round->count]);
}

void heat_free(heat_t *round) {
    heat_keep(round, 0);
}
