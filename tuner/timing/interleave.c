/* Races, in laps of one short sample from each racer. A machine's speed drifts by more than good
 * kernels differ, so a racer is judged by the ratios of its samples to the leader's, lap by lap. */
#include <math.h>

#include "base/clock.h"
#include "tuner/timing/samples.h"
#include "weights/matrix.h"

enum {
    MAX_LAPS = 64,
    MIN_LAPS = 3,
    MAX_ATTEMPTS = 3, /* before contention is discounted */
    MAX_EXTENSION = 4 /* how many times its usual length a disturbed race may take */
};
static const double usual_sample_seconds = 1e-3;
/* Medians see through stalls that add up to this share of a race. */
static const double max_lost_share = 0.05;
/* Undisturbed, a ratio of medians is within this factor of the ratio of the fastest samples. */
static const double max_discrepancy = 1.25;

static double quantile(const float *sorted, size_t count, double share) {
    const double place = share * (double)(count - 1), below = floor(place);
    return sorted[(size_t)below] * (1 + below - place) +
           sorted[(size_t)ceil(place)] * (place - below);
}

static void compare_with(racer_t *each, const racer_t *leader) {
    float ratios[MAX_DUEL_LAPS];
    for (size_t lap = 0; lap < each->laps; lap++)
        ratios[lap] = each->samples[lap] / leader->samples[lap];
    qsort(ratios, each->laps, sizeof *ratios, compare_floats);
    each->ratio = quantile(ratios, each->laps, 0.5);
    /* A median's standard error is about the middle half's spread, over the root of the count. */
    each->noise = (quantile(ratios, each->laps, 0.75) - quantile(ratios, each->laps, 0.25)) /
                  each->ratio / sqrt((double)each->laps);
    /* A later leader may have stalled in the few laps that this one ran. */
    each->ratio = fmax(each->ratio, each->min_ratio);
}

/* The leader is always one that has run every lap. */
static const racer_t *update_standings(racer_t *racers, size_t count, const racer_t *leader) {
    const racer_t *best = leader;
    for (racer_t *each = racers; each < racers + count; each++)
        compare_with(each, leader);
    for (const racer_t *each = racers; each < racers + count; each++)
        if (!each->has_stopped && each->ratio < best->ratio)
            best = each;
    for (racer_t *each = racers; best != leader && each < racers + count; each++)
        compare_with(each, best);
    return best;
}

/* Stalls are left out, so that one cannot cut a race short. */
static double seconds_spent(const racer_t *each) {
    return (double)each->laps * each->briefest;
}

/* Noise only ever adds time, so a racer's fastest sample must be behind too. Its first may have
 * been a stall, unless the leader's was long as well. */
static void stop_if_behind(racer_t *each, const racer_t *leader, double seconds_each) {
    const double lag = fmin(each->fastest / leader->fastest, each->ratio * (1 - 2 * each->noise));
    const bool has_enough_laps =
        each->laps >= MIN_LAPS || seconds_spent(each->laps > 1 ? each : leader) >= seconds_each;
    if (each->has_stopped || !has_enough_laps || lag <= 1 + 0.5 / (double)each->laps)
        return;
    each->has_stopped = true;
    each->min_ratio = lag;
}

/* Stalls that nothing reports, such as a shared GPU's, show as medians that the fastest samples
 * contradict. */
static bool is_plausible(const racer_t *racers, size_t count, const racer_t *leader) {
    for (const racer_t *rival = racers; rival < racers + count; rival++)
        if (!rival->has_stopped &&
            fabs(log(rival->ratio * leader->fastest / rival->fastest)) > log(max_discrepancy))
            return false;
    return true;
}

static bool is_over(const racer_t *leader, const course_t *track, double seconds_each) {
    const size_t laps_of_long_calls = track->is_sliced ? 1 : 2; /* a first whole call is cold */
    return leader->laps == track->max_laps ||
           (leader->laps >= MIN_LAPS && seconds_spent(leader) >= seconds_each) ||
           (leader->laps >= laps_of_long_calls && seconds_spent(leader) >= 3 * seconds_each);
}

/* Watches for threads that lose their cores. With no machine, it sees none. */
typedef struct {
    const device_context_t *where;
    double start, lost_before;
} core_watch_t;

static core_watch_t watch_cores(const device_context_t *where) {
    return (core_watch_t){where, clock_seconds(), where->platform->lost_seconds(where)};
}

/* Whether too much was lost of the time so far, or of `expected_seconds` if that is more. */
static bool is_disturbed(const core_watch_t *watch, double expected_seconds) {
    return watch->where &&
           watch->where->platform->lost_seconds(watch->where) - watch->lost_before >
               max_lost_share * fmax(clock_seconds() - watch->start, expected_seconds);
}

static status_t run_lap(racer_t *racers, size_t count, course_t *track, timing_options_t terms,
                        const racer_t **leader) {
    for (racer_t *each = racers; each < racers + count; each++)
        if (!each->has_stopped)
            TRY(take_sample(each, track));
    *leader = update_standings(racers, count, *leader);
    for (racer_t *each = racers; !terms.is_repeatable_ratio && each < racers + count; each++)
        stop_if_behind(each, *leader, terms.seconds_per_kernel);
    return OK;
}

/* Gives the leader's median, or NaN if the watch saw a disturbance. */
static status_t run_race(racer_t *racers, size_t count, course_t *track, timing_options_t terms,
                         core_watch_t watch, double *seconds) {
    for (racer_t *each = racers; each < racers + count; each++)
        *each = (racer_t){.op = each->op, .calls = 1, .fastest = INFINITY, .briefest = INFINITY};
    const racer_t *leader = racers;
    *seconds = NAN;
    size_t usual_laps = 0;
    for (bool is_last = false; !is_last;) {
        TRY(run_lap(racers, count, track, terms, &leader));
        if (!usual_laps && is_over(leader, track, terms.seconds_per_kernel))
            usual_laps = leader->laps;
        is_last =
            usual_laps && (is_plausible(racers, count, leader) ||
                           leader->laps == min_size(MAX_EXTENSION * usual_laps, track->max_laps));
        /* Helpers may fall asleep during a look, which slows the next sample. So looks get rarer.
         */
        const bool is_power_of_two = !(leader->laps & (leader->laps - 1));
        if ((is_last || is_power_of_two) &&
            is_disturbed(&watch, is_last ? 0 : terms.seconds_per_kernel))
            return OK;
    }
    racer_t sorted = *leader;
    qsort(sorted.samples, sorted.laps, sizeof(float), compare_floats);
    *seconds = sorted.samples[(sorted.laps - 1) / 2];
    return OK;
}

/* Slices, and calls on one thread, are timed on cores in any case. */
static status_t run_undisturbed(racer_t *racers, size_t count, course_t *track,
                                timing_options_t terms, double *seconds) {
    const bool can_be_disturbed =
        track->where->platform->lost_seconds && !track->is_sliced && racers->op.threads > 1;
    const double deadline =
        clock_seconds() + (double)(MAX_EXTENSION * count) * terms.seconds_per_kernel;
    for (int attempt = 1; can_be_disturbed; attempt++) {
        TRY(run_race(racers, count, track, terms, watch_cores(track->where), seconds));
        if (!isnan(*seconds))
            return OK;
        if (clock_seconds() > deadline || (terms.discounts_contention && attempt == MAX_ATTEMPTS))
            break;
    }
    track->is_contended = can_be_disturbed && terms.discounts_contention;
    return run_race(racers, count, track, terms, (core_watch_t){0}, seconds);
}

status_t time_interleaved(const device_context_t *where, const opscope_op *ops, size_t count,
                          weight_copies_t *copies, size_t m, timing_options_t terms,
                          timing_t *results) {
    if (count == 0)
        return OK;
    const bool is_cpu_duel = terms.is_repeatable_ratio && where->platform->time_partial_call;
    racer_t racers[MAX_TIMED_PLANS];
    size_t workspace_size = 0;
    for (size_t i = 0; i < count; i++) {
        racers[i] = (racer_t){.op = ops[i]};
        if (is_cpu_duel)
            racers[i].op.threads = 1;
        workspace_size = max_size(workspace_size, opscope_workspace_size(&racers[i].op, m));
    }
    SCOPED(timing_buffers_free) timing_buffers_t buffers = {0};
    TRY(timing_buffers_create(where, (opscope_type)ops->plans[0]->io_type, m, ops->n, ops->k,
                              workspace_size, &buffers));
    course_t track = {.where = where,
                      .args = buffers.args,
                      .copies = copies,
                      .max_laps = terms.is_repeatable_ratio ? MAX_DUEL_LAPS : MAX_LAPS,
                      .sample_seconds = usual_sample_seconds};
    if (is_cpu_duel)
        arrange_cpu_duel(ops, &track);
    else if (terms.allows_partial_calls && where->platform->time_partial_call)
        TRY(cut_slices(racers, &track, terms.seconds_per_kernel));
    double seconds;
    TRY(run_undisturbed(racers, count, &track, terms, &seconds));
    for (size_t i = 0; i < count; i++)
        results[i] = (timing_t){seconds * racers[i].ratio, racers[i].noise, track.is_sliced,
                                track.is_contended};
    return OK;
}
