/* One round of a search: compile some candidates, verify them, and race those that pass. On a large
 * problem that is timed by slices they are verified briefly, and heat_confirm() does the rest for
 * the winner. On a simulator they are verified on their miniatures and ranked by estimate, and only
 * the leader is then verified at the real shape. With an emulator or no device, the generator's
 * model ranks them. */
#ifndef TUNER_SEARCH_HEAT_H
#define TUNER_SEARCH_HEAT_H

#include "tuner/search/plans.h"

typedef struct {
    candidate point;
    library_plan plan;
    bool is_verified;
    bool is_confirmed; /* in full, at the real shape */
    char *rejection;   /* why it is out, or NULL */
    timing time;
} entrant;

typedef struct {
    tuning *run;
    const problem *subject;
    size_t batch;
    bool is_wary; /* so that every entrant is confirmed before it races */
    size_t count;
    entrant entrants[MOST_RACERS];
} heat;

/* Turns a failure that is the candidate's own into its rejection. */
status judge_entrant(entrant *each, status outcome);
void entrant_free(entrant *each);

/* A candidate's own faults only reject it. Survivors end up first, fastest first, except that the
 * entrant that began first stays there unless it is beaten by more than the noise. */
status heat_run(heat *round, race_terms terms);

/* Makes the leader fit to ship and to report, or rejects it: verifies it in full and times whole
 * calls, if it has not had those. */
status heat_confirm(heat *round, double seconds_each);

/* Drops all but the first `count`. */
void heat_keep(heat *round, size_t count);
void heat_free(heat *round);

#endif
