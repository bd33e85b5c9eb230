/* One round of a search: compile some candidates, verify them, and time those that pass.
 *
 * On a large problem that is timed by partial calls they get only the quick test, and
 * round_confirm_leader() verifies the winner in full. On a simulator they are verified on their
 * proxy problems and ranked by estimate, and only the leader is then verified at the real shape.
 * With an emulator or no device, the cost model ranks them. */
#ifndef TUNER_SEARCH_ROUND_H
#define TUNER_SEARCH_ROUND_H

#include "tuner/search/plans.h"

typedef struct {
    candidate_t candidate;
    library_plan_t plan;
    bool is_verified;
    bool is_fully_verified; /* in full, at the real shape */
    char *rejection;        /* the reason, or NULL */
    timing_t time;
} trial_t;

typedef struct {
    tuner_t *tuner;
    const problem_t *problem;
    size_t batch;
    bool always_verify_fully; /* before a trial is timed */
    size_t count;
    trial_t trials[MAX_TIMED_PLANS];
} round_t;

/* Turns a failure that is the candidate's own into its rejection. */
status_t trial_reject_on_failure(trial_t *trial, status_t outcome);
void trial_free(trial_t *trial);

/* A candidate's own faults only reject it. The rest end up first, fastest first, except that the
 * previous leader stays in front unless it is beaten by more than the noise. */
status_t round_run(round_t *round, timing_options_t options);

/* Makes the leader fit to ship and to report, or rejects it: verifies it in full and times whole
 * calls, if it has not had those. */
status_t round_confirm_leader(round_t *round, double seconds_per_kernel);

/* Drops all but the first `count`. */
void round_truncate(round_t *round, size_t count);
void round_free(round_t *round);

#endif
