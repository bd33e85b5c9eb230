/* A search in progress, and the ways to choose who enters its next round. */
#ifndef TUNER_SEARCH_ENTRANTS_H
#define TUNER_SEARCH_ENTRANTS_H

#include "tuner/search/heat.h"
#include "tuner/search/record.h"

typedef struct {
    search_space space;
    candidate untuned;
    search_record record;
    json_t *borrowed; /* the trials of a like search, or NULL */
    heat round;
    char last_rejection[512];
} search;

/* NULL if there is none of that name, or no name. */
const candidate *find_candidate(const search *state, const char *name);

/* Unless it is NULL, already entered, or was rejected. */
void enter(search *state, const candidate *point);

/* Each of these enters up to `count` untried candidates. */

/* The model's best guess from each of its best untried families. */
void enter_leaders(search *state, size_t count);
/* The fastest of the borrowed trials. */
void enter_borrowed(search *state, size_t count);
/* Those that the model ranks best, of those most like the round's leader. */
void enter_neighbours(search *state, size_t count);
/* Those that the times so far give the best hope for. */
status enter_hopefuls(search *state, size_t count);

#endif
