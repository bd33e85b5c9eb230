/* The order in which a run takes its tensors, and how its time is shared among their searches.
 *
 * Tensors with the same shape, source type and options form a class, and nearly always get one
 * format. A model's time goes where its weights are, so a class's share of the time follows its
 * number of weights. The first tensor of each class goes first, largest class first: time that a
 * search leaves unused then passes to smaller classes, and after those only quantizing is left. */
#ifndef PIPELINE_SCHEDULE_H
#define PIPELINE_SCHEDULE_H

#include "tuner/search/search.h"
#include "weights/import/selection.h"

typedef enum { WORK_WITH_SEARCHES, WORK_WITHOUT_SEARCHES, WORK_NONE } tensor_work_t;

/* A shape may be too small a part of the model to search long, or never be multiplied by. */
typedef enum { PRIORITY_NORMAL, PRIORITY_LOW, PRIORITY_NONE } priority_t;

typedef struct {
    size_t index;
    double weights, class_weights;
    bool is_first_of_class;
    bool expects_searches; /* the first of a class does, unless they are cached */
} scheduled_tensor_t;

/* Seconds spent on some units of work. Both start at an estimate that measurements soon outweigh.
 */
typedef struct {
    double seconds, units;
} work_rate_t;

typedef struct {
    size_t count, position;
    scheduled_tensor_t *order;
    tensor_work_t *work;    /* by tensor; the caller may set it before schedule_begin() */
    priority_t *priorities; /* by tensor */
    size_t searches_per_tensor;
    double follower_weights; /* of the tensors that are not the first of their class */
    double start;
    search_limits_t limits; /* of the whole run */

    /* Of the current tensor and those after it. */
    double weights_left;
    double class_weights_left, searches_left; /* of those that expect searches */

    double tensor_start, search_start, tensor_search_seconds;
    work_rate_t per_weight, per_search, per_trial;
} schedule_t;

/* Tensors with the same options have equal `override_numbers`. Times are on clock_seconds(). */
status_t schedule_create(const selection_t *tensors, const size_t *override_numbers,
                         size_t searches_per_tensor, double start, search_limits_t limits,
                         schedule_t *out);
void schedule_free(schedule_t *schedule);

/* Gives every tensor the run's whole effort. */
void schedule_drop_priorities(schedule_t *schedule);

/* The run's limits, with less effort for a tensor of low priority. */
search_limits_t schedule_limits(const schedule_t *schedule, size_t tensor);

void schedule_begin(schedule_t *schedule);

/* NULL after the last. */
static inline const scheduled_tensor_t *schedule_current(const schedule_t *schedule) {
    return schedule->position < schedule->count ? &schedule->order[schedule->position] : NULL;
}

void schedule_end_tensor(schedule_t *schedule);

/* Whether error feedback for an N x K tensor would take the run past its deadline, even with the
 * shortest searches. Never for a limit of 0, which asks only for no tuning. */
bool schedule_lacks_time_for_feedback(const schedule_t *schedule, size_t n, size_t k);

/* Gives the limits of the current tensor's next search. */
search_limits_t schedule_begin_search(schedule_t *schedule);
/* `trials` is 0 if no search was needed. */
void schedule_end_search(schedule_t *schedule, size_t trials);
/* For those of the current tensor's searches that this run does not make. */
void schedule_skip_searches(schedule_t *schedule, size_t count);

/* The fraction of the run's expected time that has passed. */
double schedule_progress(const schedule_t *schedule);

#endif
