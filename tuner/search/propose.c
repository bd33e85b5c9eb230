/* Chooses the candidates for a search's next round. */
#include "tuner/search/propose.h"

#include <math.h>
#include <string.h>

#include "tuner/search/surrogate.h"

const candidate_t *find_candidate(const search_t *search, const char *name) {
    if (!name)
        return NULL;
    return strcmp(name, UNTUNED_NAME) == 0 ? &search->untuned
                                           : search_space_find(&search->space, name);
}

static bool is_in_round(const round_t *round, const candidate_t *candidate) {
    for (const trial_t *trial = round->trials; trial < round->trials + round->count; trial++)
        if (strcmp(trial->candidate.name, candidate->name) == 0)
            return true;
    return false;
}

void propose(search_t *search, const candidate_t *candidate) {
    if (candidate && !is_in_round(&search->round, candidate) &&
        !json_is_string(json_object_get(search->record.trials, candidate->name)))
        search->round.trials[search->round.count++].candidate = *candidate;
}

static bool is_untried(const search_t *search, const candidate_t *candidate) {
    return !json_object_get(search->record.trials, candidate->name) &&
           !is_in_round(&search->round, candidate);
}

static bool family_is_untried(const search_t *search, unsigned family) {
    for (size_t i = 0; i < search->space.count; i++)
        if (search->space.candidates[i].tile_family == family &&
            !is_untried(search, &search->space.candidates[i]))
            return false;
    return true;
}

void propose_family_bests(search_t *search, size_t count) {
    const size_t limit = search->round.count + count;
    for (size_t i = 0; i < search->space.count && search->round.count < limit; i++)
        if (family_is_untried(search, search->space.candidates[i].tile_family))
            propose(search, &search->space.candidates[i]);
}

/* Each parameter that differs from the leader's adds 10% to a candidate's cost. */
static double distance(const candidate_t *from, const candidate_t *to) {
    double differences = from->tile_family != to->tile_family ? 0.5 : 0;
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        differences += from->parameters[i] != to->parameters[i];
    return to->cost * (1 + 0.1 * differences);
}

void propose_neighbours(search_t *search, size_t count) {
    const candidate_t leader = search->round.trials[0].candidate;
    for (size_t proposed = 0; proposed < count; proposed++) {
        const candidate_t *nearest = NULL;
        for (const candidate_t *candidate = search->space.candidates;
             candidate < search->space.candidates + search->space.count; candidate++)
            if (is_untried(search, candidate) &&
                (!nearest || distance(&leader, candidate) < distance(&leader, nearest)))
                nearest = candidate;
        propose(search, nearest);
    }
}

/* The fastest by these trials, or if asked the fastest that this search has not tried. NULL if none
 * has a time. */
static const candidate_t *fastest_of(const search_t *search, const json_t *trials,
                                     bool must_be_untried) {
    const candidate_t *fastest = NULL;
    for (const candidate_t *candidate = search->space.candidates;
         candidate < search->space.candidates + search->space.count; candidate++) {
        const double seconds = trial_seconds(trials, candidate->name);
        if (seconds > 0 && (!must_be_untried || is_untried(search, candidate)) &&
            (!fastest || seconds < trial_seconds(trials, fastest->name)))
            fastest = candidate;
    }
    return fastest;
}

void propose_warm_start(search_t *search, size_t count) {
    for (size_t proposed = 0; proposed < count; proposed++)
        propose(search, fastest_of(search, search->warm_start_trials, true));
}

/* A rejected candidate counts as infinitely slow. */
static void observe_trials(surrogate_t *surrogate, const search_t *search, const json_t *trials) {
    const candidate_t *fastest = fastest_of(search, trials, false);
    for (size_t i = 0; fastest && i < search->space.count; i++) {
        const char *name = search->space.candidates[i].name;
        const double ratio = trial_seconds(trials, name) / trial_seconds(trials, fastest->name);
        if (json_object_get(trials, name))
            surrogate_observe(surrogate, i, ratio > 0 ? ratio : INFINITY,
                              trials == search->record.trials);
    }
}

status_t propose_by_surrogate(search_t *search, size_t count) {
    SCOPED(surrogate_free) surrogate_t surrogate = {0};
    const size_t observed =
        json_object_size(search->record.trials) + json_object_size(search->warm_start_trials);
    TRY(surrogate_create(&search->space, observed + count, &surrogate));
    observe_trials(&surrogate, search, search->record.trials);
    observe_trials(&surrogate, search, search->warm_start_trials);
    for (size_t proposed = 0; proposed < count; proposed++)
        propose(search, surrogate_propose(&surrogate));
    return OK;
}
