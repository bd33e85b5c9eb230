/* Runs a round. Compiling is over before timing begins, so the two never compete for a core. */
#include "tuner/search/heat.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/parallel.h"

status build_plan(tuning *run, const problem *subject, const candidate *point, library_plan *out) {
    *out = (library_plan){.signature = problem_signature(run, subject),
                          .target = run->target->packer->target,
                          .arch = subject->arch};
    snprintf(out->name, sizeof out->name, "%s", point->name);
    TRY(run->target->generator->emit(subject, point, run->templates, &out->draft));
    return compile_plan(&run->tools, out);
}

/* Turns a failure that is the candidate's own into its rejection. */
static status judge_entrant(entrant *each, status outcome) {
    if (outcome != CHECK_FAILED)
        return outcome;
    each->rejection = strdup(failure_message());
    return each->rejection ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static status compile_entrants(void *context, size_t first, size_t last) {
    heat *round = context;
    for (entrant *each = round->entrants + first; each < round->entrants + last; each++)
        if (!each->is_verified)
            TRY(judge_entrant(each,
                              build_plan(round->run, round->subject, &each->point, &each->plan)));
    return OK;
}

static status verify_entrant(const heat *round, const entrant *each) {
    worker *helper = &round->run->worker;
    runner plan;
    TRY(worker_prepare(helper, &each->plan, &plan));
    TRY(verify_on_patterns(helper->exam, &plan));
    return verify_on_real_weights(helper->exam, &plan, round->batch);
}

/* Races the survivors among entrants first to last - 1. */
static status race_entrants(heat *round, size_t first, size_t last, double seconds_each) {
    const library_plan *plans[MOST_RACERS];
    timing times[MOST_RACERS];
    size_t count = 0;
    for (size_t i = first; i < last; i++)
        if (!round->entrants[i].rejection)
            plans[count++] = &round->entrants[i].plan;
    if (count == 0)
        return OK;
    TRY(worker_race(&round->run->worker, plans, count, round->batch, seconds_each, times));
    for (size_t i = last; i-- > first;)
        if (!round->entrants[i].rejection)
            round->entrants[i].time = times[--count];
    return OK;
}

static double rank_of(const entrant *each, bool is_incumbent) {
    if (each->rejection)
        return INFINITY;
    return each->time.seconds * (is_incumbent ? 1 - fmax(each->time.noise, 0.005) : 1);
}

static void rank_entrants(heat *round) {
    double ranks[MOST_RACERS];
    for (size_t i = 0; i < round->count; i++) {
        const entrant moved = round->entrants[i];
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

status heat_run(heat *round, double seconds_each) {
    TRY(parallel_ranges(round->count, 1, compile_entrants, round));
    for (entrant *each = round->entrants; each < round->entrants + round->count; each++) {
        if (each->is_verified || each->rejection)
            continue;
        TRY(judge_entrant(each, verify_entrant(round, each)));
        each->is_verified = !each->rejection;
        if (each->rejection)
            worker_stop(&round->run->worker);
    }
    const status together = race_entrants(round, 0, round->count, seconds_each);
    if (together != OK && together != CHECK_FAILED)
        return together;
    /* One of them failed only under timing; racing each alone shows which. */
    for (size_t i = 0; together != OK && i < round->count; i++)
        TRY(judge_entrant(&round->entrants[i], race_entrants(round, i, i + 1, seconds_each)));
    rank_entrants(round);
    return OK;
}

void heat_keep(heat *round, size_t count) {
    while (round->count > count) {
        entrant *last = &round->entrants[--round->count];
        library_plan_free(&last->plan);
        free(last->rejection);
        *last = (entrant){0};
    }
}

void heat_free(heat *round) {
    heat_keep(round, 0);
}
