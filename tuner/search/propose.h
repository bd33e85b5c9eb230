/* A search in progress, and the ways to propose candidates for its next round. */
#ifndef TUNER_SEARCH_PROPOSE_H
#define TUNER_SEARCH_PROPOSE_H

#include "tuner/search/record.h"
#include "tuner/search/round.h"

typedef struct {
    search_space_t space;
    candidate_t untuned;
    search_record_t record;
    json_t *warm_start_trials; /* of a similar search, or NULL */
    round_t round;
    char last_rejection[512];
} search_t;

/* NULL if there is none of that name, or no name. */
const candidate_t *find_candidate(const search_t *search, const char *name);

/* Adds a candidate to the round, unless it is NULL, already there, or was rejected. */
void propose(search_t *search, const candidate_t *candidate);

/* Each of these proposes up to `count` untried candidates. */

/* The cost model's best from each of its best untried tile families. */
void propose_family_bests(search_t *search, size_t count);
/* The fastest of the warm-start trials. */
void propose_warm_start(search_t *search, size_t count);
/* Those with a low cost that differ from the round's leader in few parameters. */
void propose_neighbours(search_t *search, size_t count);
/* Those that the surrogate model says could be fastest. */
status_t propose_by_surrogate(search_t *search, size_t count);

#endif
