/* A search in progress, and the ways to choose who enters its next round. */
#ifndef TUNER_SEARCH_PROPOSE_H
#define TUNER_SEARCH_PROPOSE_H

#include "tuner/search/record.h"
#include "tuner/search/round.h"

typedef struct {
    search_space_t space;
    candidate_t untuned;
    search_record_t record;
    json_t *warm_start_trials; /* the trials of a like search, or NULL */
    round_t round;
    char last_rejection[512];
} search_t;

/* NULL if there is none of that name, or no name. */
const candidate_t *find_candidate(const search_t *search, const char *name);

/* Unless it is NULL, already entered, or was rejected. */
void propose(search_t *search, const candidate_t *candidate);

/* Each of these enters up to `count` untried candidates. */

/* The model's best guess from each of its best untried families. */
void propose_family_bests(search_t *search, size_t count);
/* The fastest of the borrowed trials. */
void propose_warm_start(search_t *search, size_t count);
/* Those that the model ranks best, of those most like the round's leader. */
void propose_neighbours(search_t *search, size_t count);
/* Those that the times so far give the best hope for. */
status_t propose_by_surrogate(search_t *search, size_t count);

#endif
