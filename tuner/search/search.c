/* The search: first the model's best guess from each of its best families, then the untried
 * candidates nearest the leader. The finalists of each round race again in the next. */
#include "tuner/search/search.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "tuner/search/heat.h"
#include "tuner/search/record.h"

typedef struct {
    size_t leaders, later_rounds, neighbours;
    double seconds_each, final_seconds_each; /* with none, there is no final */
} programme;

static const programme timed[] = {[EFFORT_NONE] = {1, 0, 0, 0.01, 0},
                                  [EFFORT_QUICK] = {2, 0, 0, 0.03, 0},
                                  [EFFORT_NORMAL] = {6, 2, 4, 0.08, 0},
                                  [EFFORT_EXHAUSTIVE] = {8, SIZE_MAX, 8, 0.15, 0}};

static const programme sliced[] = {[EFFORT_NONE] = {1, 0, 0, 0.01, 0},
                                   [EFFORT_QUICK] = {2, 0, 0, 0.02, 0},
                                   [EFFORT_NORMAL] = {6, 2, 4, 0.025, 0.08},
                                   [EFFORT_EXHAUSTIVE] = {8, SIZE_MAX, 8, 0.08, 0.6}};

/* A candidate costs seconds on a simulator, and an estimate cannot tell close ones apart. */
static const programme simulated[] = {[EFFORT_NONE] = {1, 0, 0, 0, 0},
                                      [EFFORT_QUICK] = {2, 0, 0, 0, 0},
                                      [EFFORT_NORMAL] = {4, 1, 2, 0, 0},
                                      [EFFORT_EXHAUSTIVE] = {8, SIZE_MAX, 8, 0, 0}};

enum { MOST_RESCUES = 3, RESCUERS = 4 };

typedef struct {
    search_space space;
    candidate untuned;
    search_record record;
    heat round;
    char last_rejection[512];
} search;

static void search_free(search *state) {
    search_space_free(&state->space);
    record_free(&state->record);
    heat_free(&state->round);
}

/* A space is made for an architecture, and a device that runs it may have less shared memory. */
static status drop_oversized(const tuning *run, const problem *subject, search_space *space) {
    if (!subject->arch->gpu || subject->arch->gpu->block_shared_bytes <= run->device.shared_bytes)
        return OK;
    size_t kept = 0;
    for (const candidate *each = space->candidates; each < space->candidates + space->count;
         each++) {
        SCOPED(draft_free) draft plan = {0};
        TRY(run->target->generator->emit(subject, each, run->templates, &plan));
        bool fits = true;
        for (size_t i = 0; i < plan.outline.step_count; i++)
            fits &= plan.outline.steps[i].shared_bytes <= run->device.shared_bytes;
        space->candidates[kept] = *each;
        kept += fits;
    }
    space->count = kept;
    return OK;
}

static const candidate *find_candidate(const search *state, const char *name) {
    for (size_t i = 0; name && i < state->space.count; i++)
        if (strcmp(state->space.candidates[i].name, name) == 0)
            return &state->space.candidates[i];
    return name && strcmp(state->untuned.name, name) == 0 ? &state->untuned : NULL;
}

static bool report_winner(const search *state, search_result *out) {
    const candidate *winner = find_candidate(state, record_finalist(&state->record, 0));
    if (!winner)
        return false;
    out->winner = *winner;
    out->seconds = state->record.seconds;
    out->reference_seconds = state->record.reference_seconds;
    memcpy(out->measured_on, state->record.measured_on, sizeof out->measured_on);
    return true;
}

/* On a simulator no effort could improve on a measurement. */
static bool is_beyond_estimates(const tuning *run, const search_record *record) {
    return run->device.is_simulated && record->measured_on[0];
}

static status search_begin(const tuning *run, const problem *subject, size_t batch, search *state) {
    state->untuned = run->target->generator->untuned(subject);
    record_load(run, subject, batch, &state->record);
    TRY(run->target->generator->space(subject, batch, &state->space));
    if (!is_beyond_estimates(run, &state->record))
        return OK;
    /* One GPU's winner may not fit the others that a bundle made without any must serve. */
    TRY(drop_oversized(run, subject, &state->space));
    if (!find_candidate(state, record_finalist(&state->record, 0)))
        record_load_own(run, &state->record);
    return OK;
}

static effort effort_now(const tuning *run) {
    if (clock_seconds() >= run->deadline)
        return EFFORT_NONE;
    return run->is_light && run->effort == EFFORT_NORMAL ? EFFORT_QUICK : run->effort;
}

status search_recall(const tuning *run, const problem *subject, size_t batch, search_result *out) {
    *out = (search_result){0};
    SCOPED(search_free) search state = {0};
    TRY(search_begin(run, subject, batch, &state));
    const effort needed = effort_now(run);
    out->was_cached =
        (state.record.completed >= needed || is_beyond_estimates(run, &state.record)) &&
        report_winner(&state, out);
    return OK;
}

static bool is_entered(const heat *round, const candidate *point) {
    for (const entrant *each = round->entrants; each < round->entrants + round->count; each++)
        if (strcmp(each->point.name, point->name) == 0)
            return true;
    return false;
}

static void enter(search *state, const candidate *point) {
    if (point && !is_entered(&state->round, point) &&
        !json_is_string(json_object_get(state->record.trials, point->name)))
        state->round.entrants[state->round.count++].point = *point;
}

static bool is_untried(const search *state, const candidate *point) {
    return !json_object_get(state->record.trials, point->name) && !is_entered(&state->round, point);
}

static bool family_is_untried(const search *state, unsigned family) {
    for (size_t i = 0; i < state->space.count; i++)
        if (state->space.candidates[i].family == family &&
            !is_untried(state, &state->space.candidates[i]))
            return false;
    return true;
}

static void enter_leaders(search *state, size_t count) {
    const size_t limit = state->round.count + count;
    for (size_t i = 0; i < state->space.count && state->round.count < limit; i++)
        if (family_is_untried(state, state->space.candidates[i].family))
            enter(state, &state->space.candidates[i]);
}

/* Each parameter that differs counts as a tenth more cost. */
static double distance(const candidate *from, const candidate *to) {
    double differences = from->family != to->family ? 0.5 : 0;
    for (size_t i = 0; i < MOST_PARAMETERS; i++)
        differences += from->parameters[i] != to->parameters[i];
    return to->cost * (1 + 0.1 * differences);
}

static void enter_neighbours(search *state, size_t count) {
    const candidate leader = state->round.entrants[0].point;
    for (size_t entered = 0; entered < count; entered++) {
        const candidate *nearest = NULL;
        for (const candidate *each = state->space.candidates;
             each < state->space.candidates + state->space.count; each++)
            if (is_untried(state, each) &&
                (!nearest || distance(&leader, each) < distance(&leader, nearest)))
                nearest = each;
        enter(state, nearest);
    }
}

/* Returns whether any candidate was left to enter. */
static bool enter_challengers(search *state, size_t count) {
    const size_t finalists = state->round.count;
    if (strcmp(state->round.entrants[0].point.name, state->untuned.name) == 0)
        enter_leaders(state, count); /* no family has proved good, so try others */
    enter_neighbours(state, finalists + count - state->round.count);
    return state->round.count > finalists;
}

static void note_entrant(search *state, const entrant *each, search_result *out) {
    const char *name = each->point.name;
    out->tried += !json_object_get(state->record.trials, name);
    json_object_set_new(state->record.trials, name,
                        each->rejection ? json_from_text(each->rejection)
                                        : json_real(1e6 * each->time.seconds));
    if (each->rejection) {
        out->rejected++;
        snprintf(state->last_rejection, sizeof state->last_rejection, "%s", each->rejection);
        log_warning("kernel %s for M = %zu was rejected: %s", name, state->round.batch,
                    each->rejection);
        return;
    }
    log_detail("%-44s %10.2f us%s", name, 1e6 * each->time.seconds,
               is_timed(&state->round.run->device) ? "" : ", estimated");
    if (strcmp(name, state->untuned.name) == 0)
        state->record.reference_seconds = each->time.seconds;
}

/* A machine's speed drifts. Entrants that raced before tell by how much, and the earlier times are
 * brought into line with theirs. */
static void follow_drift(search *state, size_t count) {
    double sum = 0, veterans = 0;
    for (const entrant *each = state->round.entrants; each < state->round.entrants + count;
         each++) {
        const double before = record_seconds(&state->record, each->point.name);
        if (before > 0 && !each->rejection) {
            sum += log(each->time.seconds / before);
            veterans++;
        }
    }
    if (veterans > 0)
        record_rescale(&state->record, exp(sum / veterans));
}

static status play_round(search *state, double seconds_each, search_result *out) {
    heat *round = &state->round;
    TRY(heat_run(round, (race_terms){seconds_each, .may_slice = true}));
    follow_drift(state, round->count);
    json_array_clear(state->record.finalists);
    for (const entrant *each = round->entrants; each < round->entrants + round->count; each++) {
        note_entrant(state, each, out);
        const bool is_close = each->time.seconds < 1.1 * round->entrants[0].time.seconds;
        if (!each->rejection && is_close &&
            json_array_size(state->record.finalists) < MOST_FINALISTS)
            json_array_append_new(state->record.finalists, json_string(each->point.name));
    }
    state->record.seconds = round->entrants[0].time.seconds;
    if (is_timed(&round->run->device))
        memcpy(state->record.measured_on, round->run->device.name,
               sizeof state->record.measured_on);
    heat_keep(round, json_array_size(state->record.finalists));
    record_save(round->run, &state->record);
    return OK;
}

/* How many of `wanted` more candidates there is time for. */
static size_t affordable(const tuning *run, size_t wanted) {
    const double seconds = run->deadline - clock_seconds();
    return seconds >= (double)wanted * run->candidate_seconds
               ? wanted
               : (size_t)fmax(seconds / run->candidate_seconds, 0);
}

/* Leaves the finalists in the round. `is_complete` is whether there was time for all of it. */
static status play_rounds(search *state, const programme *plan, search_result *out,
                          bool *is_complete) {
    const tuning *run = state->round.run;
    const size_t leaders = plan->leaders ? 1 + affordable(run, plan->leaders - 1) : 0;
    enter_leaders(state, leaders);
    if (is_timed(&run->device)) /* gains are not reported there */
        enter(state, &state->untuned);
    TRY(play_round(state, plan->seconds_each, out));

    /* Whatever the effort or the time, a bundle needs one kernel that passes. */
    for (size_t rescues = 0; state->round.count == 0 && rescues < MOST_RESCUES; rescues++) {
        enter_leaders(state, RESCUERS);
        enter(state, &state->untuned);
        TRY(play_round(state, plan->seconds_each, out));
    }

    size_t rounds_left = plan->later_rounds;
    while (rounds_left > 0 && state->round.count > 0 &&
           affordable(run, plan->neighbours) == plan->neighbours) {
        const bool has_more = enter_challengers(state, plan->neighbours);
        if (has_more)
            TRY(play_round(state, plan->seconds_each, out));
        rounds_left = has_more ? rounds_left - 1 : 0;
    }
    *is_complete = rounds_left == 0 && leaders == plan->leaders;
    if (*is_complete && plan->final_seconds_each > 0 && state->round.count > 1)
        TRY(play_round(state, plan->final_seconds_each, out));
    return OK;
}

/* A leader that fails only now may share its fault with any other, so all that passed is forgotten,
 * and the round is left empty and wary. */
static status confirm_leader(search *state, double seconds_each, search_result *out) {
    const entrant *leader = &state->round.entrants[0];
    TRY(heat_confirm(&state->round, seconds_each));
    follow_drift(state, 1);
    state->record.seconds = leader->time.seconds;
    if (!leader->rejection)
        return OK;
    note_entrant(state, leader, out);
    record_keep_rejections(&state->record);
    out->tried = out->rejected;
    heat_keep(&state->round, 0);
    state->round.is_wary = true;
    return OK;
}

status search_run(tuning *run, const problem *subject, size_t batch, bool afresh,
                  search_result *out) {
    *out = (search_result){0};
    SCOPED(search_free) search state = {.round = {.run = run, .subject = subject, .batch = batch}};
    TRY(search_begin(run, subject, batch, &state));
    TRY(drop_oversized(run, subject, &state.space));
    if (afresh || is_beyond_estimates(run, &state.record))
        record_clear(&state.record);
    const effort level = effort_now(run);
    programme plan = (is_sliceable(run)        ? sliced
                      : is_timed(&run->device) ? timed
                                               : simulated)[level];
    effort of_kin;
    const candidate *inherited =
        find_candidate(&state, record_kin_winner(run, &state.record, &of_kin).text);
    if (inherited && !afresh && level > EFFORT_NONE && of_kin >= level)
        plan = (programme){.seconds_each = plan.seconds_each};
    enter(&state, inherited);
    for (size_t place = 0; place < MOST_FINALISTS; place++)
        enter(&state, find_candidate(&state, record_finalist(&state.record, place)));
    enter(&state, find_candidate(&state, record_seed(run, &state.record).text));

    bool is_complete;
    do {
        TRY(play_rounds(&state, &plan, out, &is_complete));
        if (state.round.count == 0)
            return FAIL(CHECK_FAILED,
                        "all %zu kernels for M = %zu were rejected; the last because %s",
                        out->rejected, batch, state.last_rejection);
        TRY(confirm_leader(&state, fmax(plan.seconds_each, plan.final_seconds_each / 2), out));
    } while (state.round.count == 0);
    if (is_complete && level > state.record.completed)
        state.record.completed = level;
    record_save(run, &state.record);
    report_winner(&state, out);
    return OK;
}
