/* One round of a search: compile some candidates, verify them, and race those that pass. On a large
 * problem that is timed by slices they are verified briefly, and heat_confirm() does the rest for
 * the winner. On a simulator they are verified on their miniatures and ranked by estimate, and only
 * the leader is then verified at the real shape. With an emulator or no device, the generator's
 * model ranks them. */
#ifndef TUNER_SEARCH_ROUND_H
#define TUNER_SEARCH_ROUND_H

#include "tuner/search/plans.h"

typedef struct {
    candidate_t point;
    library_plan_t plan;
    bool is_verified;
    bool is_confirmed; /* in full, at the real shape */
    char *rejection;   /* why it is out, or NULL */
    timing_t time;
} entrant_t;

typedef struct {
    tuning_t *run;
    const problem_t *subject;
    size_t batch;
    bool is_wary; /* so that every entrant is confirmed before it races */
    size_t count;
    entrant_t entrants[MAX_RACERS];
} heat_t;

/* Turns a failure that is the candidate's own into its rejection. */
status_t judge_entrant(entrant_t *each, status_t outcome);
void entrant_free(entrant_t *each);

/* A candidate's own faults only reject it. Survivors end up first, fastest first, except that the
 * entrant that began first stays there unless it is beaten by more than the noise. */
status_t heat_run(heat_t *round, race_terms_t terms);

/* Makes the leader fit to ship and to report, or rejects it: verifies it in full and times whole
 * calls, if it has not had those. */
status_t heat_confirm(heat_t *round, double seconds_each);

/* Drops all but the first `count`. */
void heat_keep(heat_t *round, size_t count);
void heat_free(heat_t *round);

#endif
