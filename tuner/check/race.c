/* Races, in laps of one short sample from each racer. A machine's speed drifts by more than good
 * kernels differ, so a racer is judged by the ratios of its samples to the leader's, lap by lap. */
#include <math.h>

#include "base/clock.h"
#include "tuner/check/timing.h"
#include "weights/matrix.h"

enum {
    MOST_LAPS = 64,
    MOST_DUEL_LAPS = 256,
    LEAST_LAPS = 3,
    SLICED_LAPS = 24, /* that slices are cut to allow */
    MOST_CALLS = 1 << 16
};
static const double usual_sample_seconds = 1e-3;
/* Most samples this short fit in the scheduler's time slice, on however busy a machine. */
static const double brief_sample_seconds = 2.5e-4;
/* No kernel is much faster than this many multiply-adds a second, on one thread. */
static const double fastest_rate = 2e11;

typedef struct {
    opscope_op op;
    size_t calls, laps;
    double briefest;     /* of its turns, on the clock */
    double ratio, noise; /* to the leader */
    float samples[MOST_DUEL_LAPS], fastest;
    bool has_stopped;
} racer;

/* What all racers share. */
typedef struct {
    const machine *where;
    opscope_args args;
    weight_copies *copies;
    size_t most_laps;
    double sample_seconds; /* the least */
    bool is_sliced;
    double share; /* of a call that a slice takes */
    /* Each slice begins where the last ended, so that W, X and Y are as cold as in a whole call. */
    double position;
    bool stays;    /* so that they are as warm as can be instead */
    size_t passes; /* over W */
} course;

static void next_weights(void *context, opscope_op *op) {
    const course *track = context;
    op->weights = weight_copies_take(track->copies, track->args.m <= LARGEST_COLD_BATCH);
}

/* The time for `rows` rows of X, which are at most those of a task, from a slice of that width. */
static status time_slice(course *track, opscope_op op, size_t rows, double width, double *seconds) {
    width = fmin(width, 1);
    op.weights = weight_copies_take(track->copies, false);
    if (track->position + width > 1) {
        track->position = 0;
        track->passes++;
        next_weights(track, &op);
    }
    opscope_args args = track->args;
    const size_t first_row = track->passes % (args.m / rows) * rows;
    const size_t element = opscope_type_size((opscope_type)op.plans[0]->io_type);
    args.m = rows;
    args.x.offset = first_row * op.cols * element;
    args.y.offset = first_row * op.rows * element;
    const row_span span = {track->position, width};
    track->position += track->stays ? 0 : width;
    return track->where->platform->time_slice(track->where, &op, &args, span, seconds);
}

/* A call is some blocks of the tallest task's rows of X, and perhaps a shorter one. */
static status sample_slices(const racer *each, course *track, double *seconds) {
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
static status sample_calls(racer *each, course *track, double *seconds) {
    const size_t calls_before = each->calls;
    for (;; each->calls *= 2) {
        TRY(track->where->platform->time(track->where, &each->op, &track->args,
                                         &(call_supply){next_weights, track}, each->calls,
                                         seconds));
        const bool is_settled = each->laps && each->calls == calls_before;
        if (*seconds >= track->sample_seconds / (is_settled ? 4 : 1) || each->calls == MOST_CALLS)
            break;
    }
    *seconds /= (double)each->calls;
    for (size_t lap = 0; each->calls != calls_before && lap < each->laps; lap++)
        each->samples[lap] = (float)*seconds;
    return OK;
}

static status take_sample(racer *each, course *track) {
    const double start = clock_seconds();
    double seconds;
    TRY(track->is_sliced ? sample_slices(each, track, &seconds)
                         : sample_calls(each, track, &seconds));
    each->briefest = fmin(each->briefest, clock_seconds() - start);
    each->samples[each->laps++] = (float)seconds;
    each->fastest = fminf(each->fastest, (float)seconds);
    return OK;
}

/* Finds from trial slices whether whole calls are too long, and how much of one to take. */
static status cut_slices(const racer *first, course *track, double seconds_each) {
    const double wanted = fmax(seconds_each / (double)SLICED_LAPS, track->sample_seconds);
    const opscope_op *op = &first->op;
    const double work = (double)track->args.m * (double)op->rows * (double)op->cols;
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
static void arrange_cpu_duel(const opscope_op *op, course *track) {
    enum { SLICE_WORK = 1 << 24, LEAST_WORK_PER_WEIGHT = 4 }; /* in multiply-adds */
    const double work = (double)max_size(track->args.m, LEAST_WORK_PER_WEIGHT) * (double)op->rows *
                        (double)op->cols;
    track->sample_seconds = brief_sample_seconds;
    track->share = (double)SLICE_WORK / work;
    track->is_sliced = track->share < 0.5;
    track->stays = track->args.m > LARGEST_COLD_BATCH;
}

static double quantile(const float *sorted, size_t count, double share) {
    const double place = share * (double)(count - 1), below = floor(place);
    return sorted[(size_t)below] * (1 + below - place) +
           sorted[(size_t)ceil(place)] * (place - below);
}

static void compare_with(racer *each, const racer *leader) {
    float ratios[MOST_DUEL_LAPS];
    for (size_t lap = 0; lap < each->laps; lap++)
        ratios[lap] = each->samples[lap] / leader->samples[lap];
    qsort(ratios, each->laps, sizeof *ratios, compare_floats);
    each->ratio = quantile(ratios, each->laps, 0.5);
    /* A median's standard error is about the middle half's spread, over the root of the count. */
    each->noise = (quantile(ratios, each->laps, 0.75) - quantile(ratios, each->laps, 0.25)) /
                  each->ratio / sqrt((double)each->laps);
}

/* The leader is always one that has run every lap. */
static const racer *update_standings(racer *racers, size_t count, const racer *leader) {
    const racer *best = leader;
    for (racer *each = racers; each < racers + count; each++)
        compare_with(each, leader);
    for (const racer *each = racers; each < racers + count; each++)
        if (!each->has_stopped && each->ratio < best->ratio)
            best = each;
    for (racer *each = racers; best != leader && each < racers + count; each++)
        compare_with(each, best);
    return best;
}

/* Stalls are left out, so that one cannot cut a race short. */
static double seconds_spent(const racer *each) {
    return (double)each->laps * each->briefest;
}

/* Noise only ever adds time, so its fastest sample must be behind too. Its first may have been a
 * stall, unless the leader's was long as well. */
static bool is_clearly_behind(const racer *each, const racer *leader, double seconds_each) {
    const double lag = fmin(each->fastest / leader->fastest, each->ratio * (1 - 2 * each->noise));
    return (each->laps >= LEAST_LAPS ||
            seconds_spent(each->laps > 1 ? each : leader) >= seconds_each) &&
           lag > 1 + 0.5 / (double)each->laps;
}

static bool is_over(const racer *leader, const course *track, double seconds_each) {
    const size_t laps_of_long_calls = track->is_sliced ? 1 : 2; /* a first whole call is cold */
    return leader->laps == track->most_laps ||
           (leader->laps >= LEAST_LAPS && seconds_spent(leader) >= seconds_each) ||
           (leader->laps >= laps_of_long_calls && seconds_spent(leader) >= 3 * seconds_each);
}

/* Gives the leader's median. */
static status run_race(racer *racers, size_t count, course *track, race_terms terms,
                       double *seconds) {
    const racer *leader = racers;
    do {
        for (racer *each = racers; each < racers + count; each++)
            if (!each->has_stopped)
                TRY(take_sample(each, track));
        leader = update_standings(racers, count, leader);
        for (racer *each = racers; !terms.is_duel && each < racers + count; each++)
            each->has_stopped |= is_clearly_behind(each, leader, terms.seconds_each);
    } while (!is_over(leader, track, terms.seconds_each));
    racer sorted = *leader;
    qsort(sorted.samples, sorted.laps, sizeof(float), compare_floats);
    *seconds = sorted.samples[(sorted.laps - 1) / 2];
    return OK;
}

status race(const machine *where, const opscope_op *ops, size_t count, weight_copies *copies,
            size_t m, race_terms terms, timing *results) {
    if (count == 0)
        return OK;
    const bool is_cpu_duel = terms.is_duel && where->platform->time_slice;
    racer racers[MOST_RACERS];
    size_t workspace_size = 0;
    for (size_t i = 0; i < count; i++) {
        racers[i] = (racer){.op = ops[i], .calls = 1, .fastest = INFINITY, .briefest = INFINITY};
        if (is_cpu_duel)
            racers[i].op.threads = 1;
        workspace_size = max_size(workspace_size, opscope_workspace_size(&racers[i].op, m));
    }
    SCOPED(timing_buffers_free) timing_buffers buffers = {0};
    TRY(timing_buffers_create(where, (opscope_type)ops->plans[0]->io_type, m, ops->rows, ops->cols,
                              workspace_size, &buffers));
    course track = {.where = where,
                    .args = buffers.args,
                    .copies = copies,
                    .most_laps = terms.is_duel ? MOST_DUEL_LAPS : MOST_LAPS,
                    .sample_seconds = usual_sample_seconds};
    if (is_cpu_duel)
        arrange_cpu_duel(ops, &track);
    else if (terms.may_slice && where->platform->time_slice)
        TRY(cut_slices(racers, &track, terms.seconds_each));
    double seconds;
    TRY(run_race(racers, count, &track, terms, &seconds));
    for (size_t i = 0; i < count; i++)
        results[i] = (timing){seconds * racers[i].ratio, racers[i].noise, track.is_sliced};
    return OK;
}
