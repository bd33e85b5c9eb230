/* The order in which a job converts its tensors, and how its time is shared among their searches.
 *
 * Tensors of one shape, stored alike and asked the same of, form a class, and nearly always get
 * one format. A model's time goes where its weights are, so a class counts for as many as its
 * tensors have. The first tensor of each class goes first, heaviest class foremost: what a search
 * leaves of its share then passes to lighter ones, and once they are done the rest is only
 * conversion. */
#ifndef PIPELINE_SCHEDULE_H
#define PIPELINE_SCHEDULE_H

#include "weights/import/selection.h"

typedef struct {
    size_t tensor;
    double own_weights, class_weights;
    bool leads;            /* its class */
    bool expects_searches; /* as a leader does, unless the cache has them */
} turn_t;

/* Seconds spent on some units of work, which begin at a guess that measurements soon outweigh. */
typedef struct {
    double seconds, units;
} pace_t;

typedef struct {
    size_t count, current;
    turn_t *turns;
    bool *is_light;          /* by tensor: its shape is too little of the model to search long */
    size_t searches_each;    /* for each tensor */
    double follower_weights; /* of those that lead no class */
    double start, deadline;

    /* Of the current turn and those after it. */
    double weights_left;
    double class_weights_left, searches_left; /* of those that expect searches */

    double turn_start, search_start, turn_search_seconds;
    pace_t converting, searching, trying; /* by weights, searches and candidates */
} schedule_t;

/* Layers of which the same is asked have equal `overrides`. The times are on clock_seconds(); a
 * deadline may be infinite. */
status_t schedule_create(const selection_t *tensors, const size_t *overrides, size_t searches_each,
                         double start, double deadline, schedule_t *out);
void schedule_free(schedule_t *subject);

/* Before the first turn. `recalled` has an object for each tensor whose searches are in the cache,
 * and false for each that is to have no turn. */
void schedule_begin(schedule_t *subject, const json_t *recalled);

static inline const turn_t *schedule_turn(const schedule_t *subject) {
    return subject->current < subject->count ? &subject->turns[subject->current] : NULL;
}

void schedule_end_turn(schedule_t *subject);

/* Gives the time by which the current tensor's next search should end. */
double schedule_begin_search(schedule_t *subject);
/* `tried` is 0 if the search was not needed. */
void schedule_end_search(schedule_t *subject, size_t tried);

double schedule_candidate_seconds(const schedule_t *subject);

/* The share of the job's expected time that has passed. */
double schedule_progress(const schedule_t *subject);

#endif
