/* Decides how much of a call, or how many calls, make a sample, and times that. */
#include "tuner/timing/samples.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread_clock.h"

enum {
    SLICED_LAPS = 24, /* that slices are cut to allow */
    MAX_CALLS = 1 << 16
};
/* Most samples this short fit in the scheduler's time slice, on however busy a machine. */
static const double brief_sample_seconds = 2.5e-4;
/* No kernel is much faster than this many multiply-adds a second, on one thread. */
static const double fastest_rate = 2e11;

static void next_weights(void *context, opscope_op *op) {
    const course_t *track = context;
    op->weights = weight_copies_next(track->copies, track->args.m <= MAX_COLD_BATCH);
}

/* The time for `rows` rows of X, which are at most those of a task, from a slice of that width. */
static status_t time_slice(course_t *track, opscope_op op, size_t rows, double width,
                           double *seconds) {
    width = fmin(width, 1);
    op.weights = weight_copies_next(track->copies, false);
    if (track->position + width > 1) {
        track->position = 0;
        track->passes++;
        next_weights(track, &op);
    }
    opscope_args args = track->args;
    const size_t first_row = track->passes % (args.m / rows) * rows;
    const size_t element = opscope_type_size((opscope_type)op.plans[0]->io_type);
    args.m = rows;
    args.x.offset = first_row * op.k * element;
    args.y.offset = first_row * op.n * element;
    const n_range_t span = {track->position, width};
    track->position += track->stays ? 0 : width;
    return track->where->platform->time_partial_call(track->where, &op, &args, span, seconds);
}

/* A call is some blocks of the tallest task's rows of X, and perhaps a shorter one. */
static status_t sample_slices(const racer_t *each, course_t *track, double *seconds) {
    const opscope_plan *plan = each->op.plans[0];
    size_t rows = 1;
    for (size_t i = 0; i < plan->step_count; i++)
        rows = max_size(rows, plan->steps[i]->rows_per_task);
    const size_t blocks = track->args.m / rows, rest = track->args.m % rows;
    double of_block = 0, of_rest = 0;
    if (blocks)
        TRY(time_slice(track, each->op, rows, track->share * (double)blocks, &of_block));
    if (rest)
        TRY(time_slice(track, each->op, rest, track->share, &of_rest));
    *seconds = (double)blocks * of_block + of_rest;
    return OK;
}

/* Finding how many calls make a sample also warms up. A GPU's first call can be slow enough to pass
 * for a whole sample, so one that is far too short replaces those before it. */
static status_t sample_calls(racer_t *each, course_t *track, double *seconds) {
    const platform_t *kind = track->where->platform;
    const size_t calls_before = each->calls;
    for (;; each->calls *= 2) {
        TRY((track->is_contended ? kind->time_uncontended : kind->time)(
            track->where, &each->op, &track->args, &(before_call_hook_t){next_weights, track},
            each->calls, seconds));
        const bool is_settled = each->laps && each->calls == calls_before;
        if (*seconds >= track->sample_seconds / (is_settled ? 4 : 1) || each->calls == MAX_CALLS)
            break;
    }
    *seconds /= (double)each->calls;
    for (size_t lap = 0; each->calls != calls_before && lap < each->laps; lap++)
        each->samples[lap] = (float)*seconds;
    return OK;
}

/* On a CPU, other programs' turns do not use up a race's time. */
static double race_clock(const course_t *track) {
    return track->where->platform->time_uncontended ? thread_cpu_seconds() : clock_seconds();
}

status_t take_sample(racer_t *each, course_t *track) {
    const double start = race_clock(track);
    double seconds;
    TRY(track->is_sliced ? sample_slices(each, track, &seconds)
                         : sample_calls(each, track, &seconds));
    each->briefest = fmin(each->briefest, race_clock(track) - start);
    each->samples[each->laps++] = (float)seconds;
    each->fastest = fminf(each->fastest, (float)seconds);
    return OK;
}

status_t cut_slices(const racer_t *first, course_t *track, double seconds_each) {
    const double wanted = fmax(seconds_each / (double)SLICED_LAPS, track->sample_seconds);
    const opscope_op *op = &first->op;
    const double work = (double)track->args.m * (double)op->n * (double)op->k;
    double seconds = INFINITY;
    track->share = fmin(wanted / (work / fastest_rate / op->threads), 0.5);
    for (int trial = 0; trial < 2; trial++) { /* the first also maps pages */
        double estimate;
        TRY(sample_slices(first, track, &estimate));
        seconds = fmin(seconds, estimate);
        track->share = fmin(wanted / seconds, 0.5);
    }
    track->is_sliced = seconds > 2 * wanted;
    return OK;
}

/* A ratio depends on how calls are cut and on where the weights are, so neither is left to chance.
 * Large batches would find theirs in the last-level cache or not, as neighbours allow. */
void arrange_cpu_duel(const opscope_op *op, course_t *track) {
    enum { SLICE_WORK = 1 << 24, MIN_WORK_PER_WEIGHT = 4 }; /* in multiply-adds */
    const double work =
        (double)max_size(track->args.m, MIN_WORK_PER_WEIGHT) * (double)op->n * (double)op->k;
    track->sample_seconds = brief_sample_seconds;
    track->share = (double)SLICE_WORK / work;
    track->is_sliced = track->share < 0.5;
    track->stays = track->args.m > MAX_COLD_BATCH;
}
