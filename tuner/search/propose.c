/* Chooses entrants. */
#include "tuner/search/propose.h"

#include <math.h>
#include <string.h>

#include "tuner/search/surrogate.h"

const candidate_t *find_candidate(const search_t *state, const char *name) {
    if (!name)
        return NULL;
    return strcmp(name, UNTUNED_NAME) == 0 ? &state->untuned
                                           : search_space_find(&state->space, name);
}

static bool is_entered(const round_t *round, const candidate_t *point) {
    for (const trial_t *each = round->trials; each < round->trials + round->count; each++)
        if (strcmp(each->candidate.name, point->name) == 0)
            return true;
    return false;
}

void propose(search_t *state, const candidate_t *point) {
    if (point && !is_entered(&state->round, point) &&
        !json_is_string(json_object_get(state->record.trials, point->name)))
        state->round.trials[state->round.count++].candidate = *point;
}

static bool is_untried(const search_t *state, const candidate_t *point) {
    return !json_object_get(state->record.trials, point->name) && !is_entered(&state->round, point);
}

static bool family_is_untried(const search_t *state, unsigned family) {
    for (size_t i = 0; i < state->space.count; i++)
        if (state->space.candidates[i].tile_family == family &&
            !is_untried(state, &state->space.candidates[i]))
            return false;
    return true;
}

void propose_family_bests(search_t *state, size_t count) {
    const size_t limit = state->round.count + count;
    for (size_t i = 0; i < state->space.count && state->round.count < limit; i++)
        if (family_is_untried(state, state->space.candidates[i].tile_family))
            propose(state, &state->space.candidates[i]);
}

/* Each parameter that differs counts as a tenth more cost. */
static double distance(const candidate_t *from, const candidate_t *to) {
    double differences = from->tile_family != to->tile_family ? 0.5 : 0;
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        differences += from->parameters[i] != to->parameters[i];
    return to->cost * (1 + 0.1 * differences);
}

void propose_neighbours(search_t *state, size_t count) {
    const candidate_t leader = state->round.trials[0].candidate;
    for (size_t entered = 0; entered < count; entered++) {
        const candidate_t *nearest = NULL;
        for (const candidate_t *each = state->space.candidates;
             each < state->space.candidates + state->space.count; each++)
            if (is_untried(state, each) &&
                (!nearest || distance(&leader, each) < distance(&leader, nearest)))
                nearest = each;
        propose(state, nearest);
    }
}

/* The fastest in the space, of those that are untried here if that is asked; NULL if none has a
 * time. */
static const candidate_t *fastest_of(const search_t *state, const json_t *trials,
                                     bool must_be_untried) {
    const candidate_t *fastest = NULL;
    for (const candidate_t *each = state->space.candidates;
         each < state->space.candidates + state->space.count; each++) {
        const double seconds = trial_seconds(trials, each->name);
        if (seconds > 0 && (!must_be_untried || is_untried(state, each)) &&
            (!fastest || seconds < trial_seconds(trials, fastest->name)))
            fastest = each;
    }
    return fastest;
}

void propose_warm_start(search_t *state, size_t count) {
    for (size_t entered = 0; entered < count; entered++)
        propose(state, fastest_of(state, state->warm_start_trials, true));
}

/* A rejection counts as an endless time. */
static void teach(surrogate_t *outlook, const search_t *state, const json_t *trials) {
    const candidate_t *fastest = fastest_of(state, trials, false);
    for (size_t i = 0; fastest && i < state->space.count; i++) {
        const char *name = state->space.candidates[i].name;
        const double ratio = trial_seconds(trials, name) / trial_seconds(trials, fastest->name);
        if (json_object_get(trials, name))
            surrogate_observe(outlook, i, ratio > 0 ? ratio : INFINITY,
                              trials == state->record.trials);
    }
}

status_t propose_by_surrogate(search_t *state, size_t count) {
    SCOPED(surrogate_free) surrogate_t outlook = {0};
    const size_t known =
        json_object_size(state->record.trials) + json_object_size(state->warm_start_trials);
    TRY(surrogate_create(&state->space, known + count, &outlook));
    teach(&outlook, state, state->record.trials);
    teach(&outlook, state, state->warm_start_trials);
    for (size_t entered = 0; entered < count; entered++)
        propose(state, surrogate_propose(&outlook));
    return OK;
}
