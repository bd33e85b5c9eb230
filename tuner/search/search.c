/* The search. Its first round has the cost model's best from each of the best tile families, or the
 * fastest of a similar search. Each later round times the finalists so far against new candidates.
 */
#include "tuner/search/search.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "tuner/search/budget.h"
#include "tuner/search/propose.h"
#include "tuner/search/reference.h"

enum { MAX_RETRY_ROUNDS = 3, TRIALS_PER_RETRY = 4 };

static void search_free(search_t *search) {
    search_space_free(&search->space);
    record_free(&search->record);
    json_decref(search->warm_start_trials);
    round_free(&search->round);
}

/* A space is made for an architecture, and a device that runs it may have less shared memory. */
static status_t drop_oversized(const tuner_t *tuner, const problem_t *problem,
                               search_space_t *space) {
    if (!problem->arch->gpu || problem->arch->gpu->block_shared_bytes <= tuner->device.shared_bytes)
        return OK;
    size_t kept = 0;
    for (const candidate_t *candidate = space->candidates;
         candidate < space->candidates + space->count; candidate++) {
        SCOPED(generated_plan_free) generated_plan_t plan = {0};
        TRY(tuner->target->generator->emit(problem, candidate, tuner->templates, &plan));
        bool fits = true;
        for (size_t i = 0; i < plan.descriptor.step_count; i++)
            fits &= plan.descriptor.steps[i].shared_bytes <= tuner->device.shared_bytes;
        space->candidates[kept] = *candidate;
        kept += fits;
    }
    space->count = kept;
    return OK;
}

void search_result_free(search_result_t *result) {
    json_decref(result->trials);
    *result = (search_result_t){0};
}

static bool report_winner(const search_t *search, search_result_t *out) {
    const candidate_t *winner = find_candidate(search, record_finalist(&search->record, 0));
    if (!winner)
        return false;
    out->winner = *winner;
    out->completed = search->record.completed;
    out->trials = json_incref(search->record.trials);
    out->seconds = search->record.seconds;
    out->was_contended = search->record.was_contended;
    out->reference_seconds = search->record.reference_seconds;
    memcpy(out->measured_on, search->record.measured_on, sizeof out->measured_on);
    return true;
}

/* On a simulator no effort could improve on a measurement. */
static bool is_measured_elsewhere(const tuner_t *tuner, const search_record_t *record) {
    return tuner->device.is_simulated && record->measured_on[0];
}

static status_t search_begin(const tuner_t *tuner, const problem_t *problem, size_t batch,
                             search_t *search) {
    search->untuned = tuner->target->generator->untuned(problem);
    record_load(tuner, problem, batch, &search->record);
    if (is_measured_elsewhere(tuner, &search->record)) {
        /* A bundle made with no GPU must fit every GPU of its architecture; one GPU's winner may
         * not. */
        problem_t as_measured = *problem;
        as_measured.multiprocessors = search->record.multiprocessors;
        TRY(tuner->target->generator->search_space(&as_measured, batch, &search->space));
        TRY(drop_oversized(tuner, problem, &search->space));
        if (find_candidate(search, record_finalist(&search->record, 0)))
            return OK;
        search_space_free(&search->space);
        record_load_for_this_device(tuner, &search->record);
    }
    return tuner->target->generator->search_space(problem, batch, &search->space);
}

effort_t effort_within_deadline(const search_limits_t *limits) {
    return clock_seconds() < limits->deadline ? limits->effort : EFFORT_NONE;
}

status_t search_lookup_cached(const tuner_t *tuner, const problem_t *problem, size_t batch,
                              effort_t min_effort, search_result_t *out) {
    *out = (search_result_t){0};
    SCOPED(search_free) search_t search = {0};
    TRY(search_begin(tuner, problem, batch, &search));
    out->was_cached =
        (search.record.completed >= min_effort || is_measured_elsewhere(tuner, &search.record)) &&
        report_winner(&search, out);
    return OK;
}

static void record_trial(search_t *search, const trial_t *trial, search_result_t *out) {
    const char *name = trial->candidate.name;
    const bool was_built = trial->is_verified || trial->rejection; /* not merely ranked */
    out->tried += was_built && !json_object_get(search->record.trials, name);
    json_object_set_new(search->record.trials, name,
                        trial->rejection ? json_from_text(trial->rejection)
                                         : json_real(1e6 * trial->time.seconds));
    if (trial->rejection) {
        out->rejected++;
        snprintf(search->last_rejection, sizeof search->last_rejection, "%s", trial->rejection);
        log_warning("kernel %s for M = %zu was rejected: %s", name, search->round.batch,
                    trial->rejection);
    }
}

/* A machine's speed drifts. Candidates that were timed before show by how much, and the earlier
 * times are rescaled to match. */
static void correct_for_drift(search_t *search, size_t count) {
    double sum = 0, retimed = 0;
    for (const trial_t *trial = search->round.trials; trial < search->round.trials + count;
         trial++) {
        const double before = trial_seconds(search->record.trials, trial->candidate.name);
        if (before > 0 && !trial->rejection) {
            sum += log(trial->time.seconds / before);
            retimed++;
        }
    }
    if (retimed > 0)
        record_rescale(&search->record, exp(sum / retimed));
}

static void record_leader_time(search_t *search) {
    search->record.seconds = search->round.trials[0].time.seconds;
    search->record.was_contended = search->round.trials[0].time.was_contended;
}

static status_t run_round(search_t *search, double seconds_per_kernel, search_result_t *out) {
    round_t *round = &search->round;
    TRY(round_run(round, (timing_options_t){.seconds_per_kernel = seconds_per_kernel,
                                            .allows_partial_calls = true}));
    correct_for_drift(search, round->count);
    json_array_clear(search->record.finalists);
    for (const trial_t *trial = round->trials; trial < round->trials + round->count; trial++) {
        record_trial(search, trial, out);
        const bool is_close = trial->time.seconds < 1.1 * round->trials[0].time.seconds;
        if (!trial->rejection && is_close &&
            json_array_size(search->record.finalists) < MAX_FINALISTS)
            json_array_append_new(search->record.finalists, json_string(trial->candidate.name));
    }
    record_leader_time(search);
    if (is_timed(&round->tuner->device))
        memcpy(search->record.measured_on, round->tuner->device.name,
               sizeof search->record.measured_on);
    /* Before the log, so that no time that was shown is lost. */
    record_save_checkpoint(round->tuner, &search->record);
    for (const trial_t *trial = round->trials; trial < round->trials + round->count; trial++)
        if (!trial->rejection && !ranks_by_cost_model(round->tuner)) /* costs are not times */
            log_verbose("%-44s %10.2f us%s", trial->candidate.name, 1e6 * trial->time.seconds,
                        is_timed(&round->tuner->device) ? "" : ", estimated");
    round_truncate(round, json_array_size(search->record.finalists));
    return OK;
}

/* How many of `count` more trials there is time for. */
static size_t trials_within_deadline(const search_limits_t *limits, size_t count) {
    const double seconds = limits->deadline - clock_seconds();
    return seconds >= (double)count * limits->seconds_per_trial
               ? count
               : (size_t)fmax(seconds / limits->seconds_per_trial, 0);
}

static status_t propose_further_trials(search_t *search, const search_budget_t *budget,
                                       size_t count) {
    const size_t places = search->round.count + count;
    if (strcmp(search->round.trials[0].candidate.name, UNTUNED_NAME) == 0)
        propose_family_bests(search, count); /* no family has proved good, so try others */
    if (budget->uses_surrogate)
        return propose_by_surrogate(search, places - search->round.count);
    propose_neighbours(search, places - search->round.count);
    return OK;
}

/* Leaves the finalists in the round. `is_complete` is whether there was time for all of it. */
static status_t run_rounds(search_t *search, const search_budget_t *budget,
                           const search_limits_t *limits, search_result_t *out, bool *is_complete) {
    const tuner_t *tuner = search->round.tuner;
    const size_t initial_trials =
        budget->initial_trials ? 1 + trials_within_deadline(limits, budget->initial_trials - 1) : 0;
    propose_family_bests(search, initial_trials);
    if (is_timed(&tuner->device)) /* the cost model cannot predict when it wins */
        propose(search, &search->untuned);
    TRY(run_round(search, budget->seconds_per_kernel, out));

    /* Whatever the effort or the time, a bundle needs one kernel that passes. */
    for (size_t retries = 0; search->round.count == 0 && retries < MAX_RETRY_ROUNDS; retries++) {
        propose_family_bests(search, TRIALS_PER_RETRY);
        propose(search, &search->untuned);
        TRY(run_round(search, budget->seconds_per_kernel, out));
    }

    size_t left = budget->further_trials;
    while (left > 0 && search->round.count > 0) {
        const size_t finalists = search->round.count,
                     count = min_size(left, budget->trials_per_round);
        if (trials_within_deadline(limits, count) < count)
            break;
        TRY(propose_further_trials(search, budget, count));
        const bool has_more = search->round.count > finalists;
        if (has_more)
            TRY(run_round(search, budget->seconds_per_kernel, out));
        left = has_more ? left - count : 0;
    }
    *is_complete = left == 0 && initial_trials == budget->initial_trials;
    if (!*is_complete || budget->final_seconds_per_kernel == 0 || search->round.count == 0)
        return OK;
    return run_round(search, budget->final_seconds_per_kernel, out);
}

/* A leader that fails only now may share its fault with other candidates. So every pass is
 * forgotten, the round is emptied, and later trials are verified in full before they are timed. */
static status_t confirm_leader(search_t *search, double seconds_per_kernel, search_result_t *out) {
    const trial_t *leader = &search->round.trials[0];
    TRY(round_confirm_leader(&search->round, seconds_per_kernel));
    correct_for_drift(search, 1);
    record_leader_time(search);
    if (!leader->rejection)
        return OK;
    record_trial(search, leader, out);
    record_keep_rejections(&search->record);
    out->tried = out->rejected;
    round_truncate(&search->round, 0);
    search->round.always_verify_fully = true;
    return OK;
}

static status_t time_reference(search_t *search, effort_t effort) {
    round_t *round = &search->round;
    if (!is_timed(&round->tuner->device))
        return OK;
    double speedup;
    TRY(measure_speedup(round->tuner, round->problem, round->batch, &round->trials[0].plan,
                        SPEEDUP_SECONDS_PER_KERNEL / (effort == EFFORT_NONE ? 10 : 1), &speedup));
    search->record.reference_seconds = speedup * search->record.seconds;
    return OK;
}

/* Proposes what earlier searches found, and gives the budget for the rest. */
static search_budget_t warm_start(search_t *search, effort_t effort, bool ignores_cache) {
    const tuner_t *tuner = search->round.tuner;
    const search_budget_t default_budget = search_budget_for_effort(tuner, effort);
    effort_t family_effort;
    const candidate_t *family_winner = find_candidate(
        search, record_format_family_winner(tuner, &search->record, &family_effort).text);
    propose(search, family_winner);
    for (size_t place = 0; place < MAX_FINALISTS; place++)
        propose(search, find_candidate(search, record_finalist(&search->record, place)));
    propose(search, find_candidate(search, record_previous_winner(tuner, &search->record).text));
    if (ignores_cache || effort == EFFORT_NONE)
        return default_budget;
    if (family_winner && family_effort >= effort)
        return (search_budget_t){.seconds_per_kernel = default_budget.seconds_per_kernel};
    if (!default_budget.uses_surrogate)
        return default_budget;
    const size_t proposed = search->round.count;
    similarity_t similarity;
    search->warm_start_trials = record_similar_search_trials(tuner, &search->record, &similarity);
    propose_warm_start(search, MAX_FINALISTS);
    return search->round.count > proposed ? search_budget_for_warm_start(similarity)
                                          : default_budget;
}

status_t search_run(tuner_t *tuner, const problem_t *problem, size_t batch,
                    const search_limits_t *limits, bool ignores_cache, search_result_t *out) {
    *out = (search_result_t){0};
    SCOPED(search_free) search_t search = {
        .round = {.tuner = tuner, .problem = problem, .batch = batch}};
    TRY(search_begin(tuner, problem, batch, &search));
    TRY(drop_oversized(tuner, problem, &search.space));
    record_resume(tuner, &search.record);
    if (ignores_cache || is_measured_elsewhere(tuner, &search.record))
        record_clear(&search.record);
    const effort_t effort = effort_within_deadline(limits);
    search_budget_t budget = warm_start(&search, effort, ignores_cache);
    bool is_complete;
    do {
        TRY(run_rounds(&search, &budget, limits, out, &is_complete));
        if (search.round.count == 0)
            return FAIL(CHECK_FAILED,
                        "all %zu kernels for M = %zu were rejected; the last because %s",
                        out->rejected, batch, search.last_rejection);
        TRY(confirm_leader(
            &search, fmax(budget.seconds_per_kernel, budget.final_seconds_per_kernel / 2), out));
        budget = search_budget_for_effort(tuner, effort); /* for a retry, with no warm start */
    } while (search.round.count == 0);
    TRY(time_reference(&search, effort));
    if (is_complete && effort > search.record.completed)
        search.record.completed = effort;
    record_save(tuner, &search.record);
    report_winner(&search, out);
    return OK;
}
