/* The search: first the model's best guess from each of its best families, or the best of a like
 * search; then rounds of challengers. The finalists of each round race again in the next. */
#include "tuner/search/search.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "tuner/search/budget.h"
#include "tuner/search/propose.h"
#include "tuner/search/reference.h"

enum { MAX_RESCUES = 3, RESCUERS = 4 };

static void search_free(search_t *state) {
    search_space_free(&state->space);
    record_free(&state->record);
    json_decref(state->warm_start_trials);
    round_free(&state->round);
}

/* A space is made for an architecture, and a device that runs it may have less shared memory. */
static status_t drop_oversized(const tuner_t *run, const problem_t *subject,
                               search_space_t *space) {
    if (!subject->arch->gpu || subject->arch->gpu->block_shared_bytes <= run->device.shared_bytes)
        return OK;
    size_t kept = 0;
    for (const candidate_t *each = space->candidates; each < space->candidates + space->count;
         each++) {
        SCOPED(generated_plan_free) generated_plan_t plan = {0};
        TRY(run->target->generator->emit(subject, each, run->templates, &plan));
        bool fits = true;
        for (size_t i = 0; i < plan.descriptor.step_count; i++)
            fits &= plan.descriptor.steps[i].shared_bytes <= run->device.shared_bytes;
        space->candidates[kept] = *each;
        kept += fits;
    }
    space->count = kept;
    return OK;
}

void search_result_free(search_result_t *result) {
    json_decref(result->trials);
    *result = (search_result_t){0};
}

static bool report_winner(const search_t *state, search_result_t *out) {
    const candidate_t *winner = find_candidate(state, record_finalist(&state->record, 0));
    if (!winner)
        return false;
    out->winner = *winner;
    out->completed = state->record.completed;
    out->trials = json_incref(state->record.trials);
    out->seconds = state->record.seconds;
    out->was_contended = state->record.was_contended;
    out->reference_seconds = state->record.reference_seconds;
    memcpy(out->measured_on, state->record.measured_on, sizeof out->measured_on);
    return true;
}

/* On a simulator no effort could improve on a measurement. */
static bool is_beyond_estimates(const tuner_t *run, const search_record_t *record) {
    return run->device.is_simulated && record->measured_on[0];
}

static status_t search_begin(const tuner_t *run, const problem_t *subject, size_t batch,
                             search_t *state) {
    state->untuned = run->target->generator->untuned(subject);
    record_load(run, subject, batch, &state->record);
    TRY(run->target->generator->search_space(subject, batch, &state->space));
    if (!is_beyond_estimates(run, &state->record))
        return OK;
    /* One GPU's winner may not fit the others that a bundle made without any must serve. */
    TRY(drop_oversized(run, subject, &state->space));
    if (!find_candidate(state, record_finalist(&state->record, 0)))
        record_load_for_this_device(run, &state->record);
    return OK;
}

effort_t next_search_effort(const tuner_t *run) {
    if (clock_seconds() >= run->deadline)
        return EFFORT_NONE;
    return run->is_low_priority && run->effort == EFFORT_NORMAL ? EFFORT_QUICK : run->effort;
}

status_t search_lookup_cached(const tuner_t *run, const problem_t *subject, size_t batch,
                              search_result_t *out) {
    *out = (search_result_t){0};
    SCOPED(search_free) search_t state = {0};
    TRY(search_begin(run, subject, batch, &state));
    const effort_t needed = next_search_effort(run);
    out->was_cached =
        (state.record.completed >= needed || is_beyond_estimates(run, &state.record)) &&
        report_winner(&state, out);
    return OK;
}

static void note_entrant(search_t *state, const trial_t *each, search_result_t *out) {
    const char *name = each->candidate.name;
    const bool was_built = each->is_verified || each->rejection; /* not merely ranked */
    out->tried += was_built && !json_object_get(state->record.trials, name);
    json_object_set_new(state->record.trials, name,
                        each->rejection ? json_from_text(each->rejection)
                                        : json_real(1e6 * each->time.seconds));
    if (each->rejection) {
        out->rejected++;
        snprintf(state->last_rejection, sizeof state->last_rejection, "%s", each->rejection);
        log_warning("kernel %s for M = %zu was rejected: %s", name, state->round.batch,
                    each->rejection);
    }
}

/* A machine's speed drifts. Entrants that raced before tell by how much, and the earlier times are
 * brought into line with theirs. */
static void follow_drift(search_t *state, size_t count) {
    double sum = 0, veterans = 0;
    for (const trial_t *each = state->round.trials; each < state->round.trials + count; each++) {
        const double before = trial_seconds(state->record.trials, each->candidate.name);
        if (before > 0 && !each->rejection) {
            sum += log(each->time.seconds / before);
            veterans++;
        }
    }
    if (veterans > 0)
        record_rescale(&state->record, exp(sum / veterans));
}

static void note_leader_time(search_t *state) {
    state->record.seconds = state->round.trials[0].time.seconds;
    state->record.was_contended = state->round.trials[0].time.was_contended;
}

static status_t play_round(search_t *state, double seconds_each, search_result_t *out) {
    round_t *round = &state->round;
    TRY(round_run(round, (timing_options_t){.seconds_per_kernel = seconds_each,
                                            .allows_partial_calls = true}));
    follow_drift(state, round->count);
    json_array_clear(state->record.finalists);
    for (const trial_t *each = round->trials; each < round->trials + round->count; each++) {
        note_entrant(state, each, out);
        const bool is_close = each->time.seconds < 1.1 * round->trials[0].time.seconds;
        if (!each->rejection && is_close &&
            json_array_size(state->record.finalists) < MAX_FINALISTS)
            json_array_append_new(state->record.finalists, json_string(each->candidate.name));
    }
    note_leader_time(state);
    if (is_timed(&round->tuner->device))
        memcpy(state->record.measured_on, round->tuner->device.name,
               sizeof state->record.measured_on);
    /* First, so that no time that was shown is lost. */
    record_save_checkpoint(round->tuner, &state->record);
    for (const trial_t *each = round->trials; each < round->trials + round->count; each++)
        if (!each->rejection &&
            !ranks_by_cost_model(round->tuner)) /* a model's costs are not times */
            log_verbose("%-44s %10.2f us%s", each->candidate.name, 1e6 * each->time.seconds,
                        is_timed(&round->tuner->device) ? "" : ", estimated");
    round_truncate(round, json_array_size(state->record.finalists));
    return OK;
}

/* How many of `wanted` more candidates there is time for. */
static size_t affordable(const tuner_t *run, size_t wanted) {
    const double seconds = run->deadline - clock_seconds();
    return seconds >= (double)wanted * run->candidate_seconds
               ? wanted
               : (size_t)fmax(seconds / run->candidate_seconds, 0);
}

static status_t enter_challengers(search_t *state, const search_budget_t *plan, size_t count) {
    const size_t places = state->round.count + count;
    if (strcmp(state->round.trials[0].candidate.name, UNTUNED_NAME) == 0)
        propose_family_bests(state, count); /* no family has proved good, so try others */
    if (plan->uses_surrogate)
        return propose_by_surrogate(state, places - state->round.count);
    propose_neighbours(state, places - state->round.count);
    return OK;
}

/* Leaves the finalists in the round. `is_complete` is whether there was time for all of it. */
static status_t play_rounds(search_t *state, const search_budget_t *plan, search_result_t *out,
                            bool *is_complete) {
    const tuner_t *run = state->round.tuner;
    const size_t leaders = plan->initial_trials ? 1 + affordable(run, plan->initial_trials - 1) : 0;
    propose_family_bests(state, leaders);
    if (is_timed(&run->device)) /* no model can tell that it would win */
        propose(state, &state->untuned);
    TRY(play_round(state, plan->seconds_per_kernel, out));

    /* Whatever the effort or the time, a bundle needs one kernel that passes. */
    for (size_t rescues = 0; state->round.count == 0 && rescues < MAX_RESCUES; rescues++) {
        propose_family_bests(state, RESCUERS);
        propose(state, &state->untuned);
        TRY(play_round(state, plan->seconds_per_kernel, out));
    }

    size_t left = plan->further_trials;
    while (left > 0 && state->round.count > 0) {
        const size_t finalists = state->round.count, count = min_size(left, plan->trials_per_round);
        if (affordable(run, count) < count)
            break;
        TRY(enter_challengers(state, plan, count));
        const bool has_more = state->round.count > finalists;
        if (has_more)
            TRY(play_round(state, plan->seconds_per_kernel, out));
        left = has_more ? left - count : 0;
    }
    *is_complete = left == 0 && leaders == plan->initial_trials;
    if (!*is_complete || plan->final_seconds_per_kernel == 0 || state->round.count == 0)
        return OK;
    return play_round(state, plan->final_seconds_per_kernel, out);
}

/* A leader that fails only now may share its fault with any other, so all that passed is forgotten,
 * and the round is left empty and wary. */
static status_t confirm_leader(search_t *state, double seconds_each, search_result_t *out) {
    const trial_t *leader = &state->round.trials[0];
    TRY(round_confirm_leader(&state->round, seconds_each));
    follow_drift(state, 1);
    note_leader_time(state);
    if (!leader->rejection)
        return OK;
    note_entrant(state, leader, out);
    record_keep_rejections(&state->record);
    out->tried = out->rejected;
    round_truncate(&state->round, 0);
    state->round.always_verify_fully = true;
    return OK;
}

static status_t time_reference(search_t *state, effort_t level) {
    round_t *round = &state->round;
    if (!is_timed(&round->tuner->device))
        return OK;
    double gain;
    TRY(measure_speedup(round->tuner, round->problem, round->batch, &round->trials[0].plan,
                        SPEEDUP_SECONDS_PER_KERNEL / (level == EFFORT_NONE ? 10 : 1), &gain));
    state->record.reference_seconds = gain * state->record.seconds;
    return OK;
}

/* Enters what earlier searches recommend, and says how much is left to do. */
static search_budget_t inherit(search_t *state, effort_t level, bool afresh) {
    const tuner_t *run = state->round.tuner;
    const search_budget_t usual = search_budget_for_effort(run, level);
    effort_t of_kin;
    const candidate_t *inherited =
        find_candidate(state, record_format_family_winner(run, &state->record, &of_kin).text);
    propose(state, inherited);
    for (size_t place = 0; place < MAX_FINALISTS; place++)
        propose(state, find_candidate(state, record_finalist(&state->record, place)));
    propose(state, find_candidate(state, record_previous_winner(run, &state->record).text));
    if (afresh || level == EFFORT_NONE)
        return usual;
    if (inherited && of_kin >= level)
        return (search_budget_t){.seconds_per_kernel = usual.seconds_per_kernel};
    if (!usual.uses_surrogate)
        return usual;
    const size_t entered = state->round.count;
    similarity_t kind;
    state->warm_start_trials = record_similar_search_trials(run, &state->record, &kind);
    propose_warm_start(state, MAX_FINALISTS);
    return state->round.count > entered ? search_budget_for_warm_start(kind) : usual;
}

status_t search_run(tuner_t *run, const problem_t *subject, size_t batch, bool afresh,
                    search_result_t *out) {
    *out = (search_result_t){0};
    SCOPED(search_free) search_t state = {
        .round = {.tuner = run, .problem = subject, .batch = batch}};
    TRY(search_begin(run, subject, batch, &state));
    TRY(drop_oversized(run, subject, &state.space));
    record_resume(run, &state.record);
    if (afresh || is_beyond_estimates(run, &state.record))
        record_clear(&state.record);
    const effort_t level = next_search_effort(run);
    search_budget_t plan = inherit(&state, level, afresh);
    bool is_complete;
    do {
        TRY(play_rounds(&state, &plan, out, &is_complete));
        if (state.round.count == 0)
            return FAIL(CHECK_FAILED,
                        "all %zu kernels for M = %zu were rejected; the last because %s",
                        out->rejected, batch, state.last_rejection);
        TRY(confirm_leader(&state, fmax(plan.seconds_per_kernel, plan.final_seconds_per_kernel / 2),
                           out));
        plan = search_budget_for_effort(run, level); /* for another try, with nothing inherited */
    } while (state.round.count == 0);
    TRY(time_reference(&state, level));
    if (is_complete && level > state.record.completed)
        state.record.completed = level;
    record_save(run, &state.record);
    report_winner(&state, out);
    return OK;
}
