/* Times kernels round-robin, one short sample each per repetition. A machine's speed drifts by more
 * than good kernels differ, so a kernel is ranked by the ratios of its samples to the leader's in
 * the same repetitions. */
#include <math.h>

#include "base/clock.h"
#include "tuner/timing/samples.h"
#include "weights/matrix.h"

enum {
    MAX_REPETITIONS = 64,
    MIN_REPETITIONS = 3,
    MAX_ATTEMPTS = 3, /* before contention is discounted */
    MAX_EXTENSION = 4 /* a disturbed run may take this many times its planned length */
};
static const double default_sample_seconds = 1e-3;
/* Medians are not affected by stalls that add up to this share of a run. */
static const double max_lost_share = 0.05;
/* Undisturbed, a ratio of medians is within this factor of the ratio of the fastest samples. */
static const double max_discrepancy = 1.25;

static double quantile(const float *sorted, size_t count, double share) {
    const double place = share * (double)(count - 1), below = floor(place);
    return sorted[(size_t)below] * (1 + below - place) +
           sorted[(size_t)ceil(place)] * (place - below);
}

static void compare_with(timed_kernel_t *kernel, const timed_kernel_t *leader) {
    float ratios[MAX_RATIO_REPETITIONS];
    for (size_t repetition = 0; repetition < kernel->repetitions; repetition++)
        ratios[repetition] = kernel->samples[repetition] / leader->samples[repetition];
    qsort(ratios, kernel->repetitions, sizeof *ratios, compare_floats);
    kernel->ratio = quantile(ratios, kernel->repetitions, 0.5);
    /* A median's standard error is about the interquartile range over the root of the count. */
    kernel->noise = (quantile(ratios, kernel->repetitions, 0.75) -
                     quantile(ratios, kernel->repetitions, 0.25)) /
                    kernel->ratio / sqrt((double)kernel->repetitions);
    /* A later leader may have stalled in the few repetitions that this kernel ran. */
    kernel->ratio = fmax(kernel->ratio, kernel->min_ratio);
}

/* The leader is always a kernel that has run every repetition. */
static const timed_kernel_t *update_leader(timed_kernel_t *kernels, size_t count,
                                           const timed_kernel_t *leader) {
    const timed_kernel_t *best = leader;
    for (timed_kernel_t *kernel = kernels; kernel < kernels + count; kernel++)
        compare_with(kernel, leader);
    for (const timed_kernel_t *kernel = kernels; kernel < kernels + count; kernel++)
        if (!kernel->has_stopped && kernel->ratio < best->ratio)
            best = kernel;
    for (timed_kernel_t *kernel = kernels; best != leader && kernel < kernels + count; kernel++)
        compare_with(kernel, best);
    return best;
}

/* Leaves stalls out, so that one stall cannot use up the time budget. */
static double seconds_spent(const timed_kernel_t *kernel) {
    return (double)kernel->repetitions * kernel->min_turn_seconds;
}

/* Noise only ever adds time, so a kernel stops only if its fastest sample is behind too. A single
 * long sample may have been a stall, unless the leader's was long as well. */
static void stop_if_behind(timed_kernel_t *kernel, const timed_kernel_t *leader,
                           double seconds_per_kernel) {
    const double lag =
        fmin(kernel->fastest / leader->fastest, kernel->ratio * (1 - 2 * kernel->noise));
    const bool has_enough_samples =
        kernel->repetitions >= MIN_REPETITIONS ||
        seconds_spent(kernel->repetitions > 1 ? kernel : leader) >= seconds_per_kernel;
    if (kernel->has_stopped || !has_enough_samples || lag <= 1 + 0.5 / (double)kernel->repetitions)
        return;
    kernel->has_stopped = true;
    kernel->min_ratio = lag;
}

/* False if the medians contradict the fastest samples. That is how unreported stalls show, such as
 * those of a shared GPU. */
static bool is_plausible(const timed_kernel_t *kernels, size_t count,
                         const timed_kernel_t *leader) {
    for (const timed_kernel_t *kernel = kernels; kernel < kernels + count; kernel++)
        if (!kernel->has_stopped &&
            fabs(log(kernel->ratio * leader->fastest / kernel->fastest)) > log(max_discrepancy))
            return false;
    return true;
}

static bool has_enough_time(const timed_kernel_t *leader, const sampler_t *sampler,
                            double seconds_per_kernel) {
    const size_t long_call_repetitions =
        sampler->uses_partial_calls ? 1 : 2; /* a first whole call is cold */
    return leader->repetitions == sampler->max_repetitions ||
           (leader->repetitions >= MIN_REPETITIONS &&
            seconds_spent(leader) >= seconds_per_kernel) ||
           (leader->repetitions >= long_call_repetitions &&
            seconds_spent(leader) >= 3 * seconds_per_kernel);
}

/* Watches for threads that lose their cores. With no device context, it reports none. */
typedef struct {
    const device_context_t *device_context;
    double start, lost_before;
} contention_watch_t;

static contention_watch_t watch_contention(const device_context_t *device_context) {
    return (contention_watch_t){device_context, clock_seconds(),
                                device_context->platform->lost_seconds(device_context)};
}

/* Whether threads lost too large a share of the time so far, or of `expected_seconds` if that is
 * more. */
static bool is_disturbed(const contention_watch_t *watch, double expected_seconds) {
    return watch->device_context &&
           watch->device_context->platform->lost_seconds(watch->device_context) -
                   watch->lost_before >
               max_lost_share * fmax(clock_seconds() - watch->start, expected_seconds);
}

static status_t run_repetition(timed_kernel_t *kernels, size_t count, sampler_t *sampler,
                               timing_options_t options, const timed_kernel_t **leader) {
    for (timed_kernel_t *kernel = kernels; kernel < kernels + count; kernel++)
        if (!kernel->has_stopped)
            TRY(take_sample(kernel, sampler));
    *leader = update_leader(kernels, count, *leader);
    for (timed_kernel_t *kernel = kernels; !options.is_repeatable_ratio && kernel < kernels + count;
         kernel++)
        stop_if_behind(kernel, *leader, options.seconds_per_kernel);
    return OK;
}

/* Gives the leader's median, or NaN if the watch saw a disturbance. */
static status_t run_repetitions(timed_kernel_t *kernels, size_t count, sampler_t *sampler,
                                timing_options_t options, contention_watch_t watch,
                                double *seconds) {
    for (timed_kernel_t *kernel = kernels; kernel < kernels + count; kernel++)
        *kernel = (timed_kernel_t){
            .op = kernel->op, .calls = 1, .fastest = INFINITY, .min_turn_seconds = INFINITY};
    const timed_kernel_t *leader = kernels;
    *seconds = NAN;
    size_t planned_repetitions = 0;
    for (bool is_last = false; !is_last;) {
        TRY(run_repetition(kernels, count, sampler, options, &leader));
        if (!planned_repetitions && has_enough_time(leader, sampler, options.seconds_per_kernel))
            planned_repetitions = leader->repetitions;
        is_last = planned_repetitions &&
                  (is_plausible(kernels, count, leader) ||
                   leader->repetitions ==
                       min_size(MAX_EXTENSION * planned_repetitions, sampler->max_repetitions));
        /* Helper threads may fall asleep during a check, which slows the next sample. So checks get
         * rarer. */
        const bool is_power_of_two = !(leader->repetitions & (leader->repetitions - 1));
        if ((is_last || is_power_of_two) &&
            is_disturbed(&watch, is_last ? 0 : options.seconds_per_kernel))
            return OK;
    }
    timed_kernel_t sorted = *leader;
    qsort(sorted.samples, sorted.repetitions, sizeof(float), compare_floats);
    *seconds = sorted.samples[(sorted.repetitions - 1) / 2];
    return OK;
}

/* Repeats a run in which threads lost their cores. Partial calls and calls on one thread are
 * measured in CPU time, so they cannot be disturbed. */
static status_t run_undisturbed(timed_kernel_t *kernels, size_t count, sampler_t *sampler,
                                timing_options_t options, double *seconds) {
    const bool can_be_disturbed = sampler->device_context->platform->lost_seconds &&
                                  !sampler->uses_partial_calls && kernels->op.threads > 1;
    const double deadline =
        clock_seconds() + (double)(MAX_EXTENSION * count) * options.seconds_per_kernel;
    for (int attempt = 1; can_be_disturbed; attempt++) {
        TRY(run_repetitions(kernels, count, sampler, options,
                            watch_contention(sampler->device_context), seconds));
        if (!isnan(*seconds))
            return OK;
        if (clock_seconds() > deadline || (options.discounts_contention && attempt == MAX_ATTEMPTS))
            break;
    }
    sampler->is_contended = can_be_disturbed && options.discounts_contention;
    return run_repetitions(kernels, count, sampler, options, (contention_watch_t){0}, seconds);
}

status_t time_interleaved(const device_context_t *device_context, const opscope_op *ops,
                          size_t count, weight_copies_t *copies, size_t m, timing_options_t options,
                          timing_t *results) {
    if (count == 0)
        return OK;
    const bool is_cpu_ratio =
        options.is_repeatable_ratio && device_context->platform->time_partial_call;
    timed_kernel_t kernels[MAX_TIMED_PLANS];
    size_t workspace_size = 0;
    for (size_t i = 0; i < count; i++) {
        kernels[i] = (timed_kernel_t){.op = ops[i]};
        if (is_cpu_ratio)
            kernels[i].op.threads = 1;
        workspace_size = max_size(workspace_size, opscope_workspace_size(&kernels[i].op, m));
    }
    SCOPED(timing_buffers_free) timing_buffers_t buffers = {0};
    TRY(timing_buffers_create(device_context, (opscope_type)ops->plans[0]->io_type, m, ops->n,
                              ops->k, workspace_size, &buffers));
    sampler_t sampler = {.device_context = device_context,
                         .args = buffers.args,
                         .copies = copies,
                         .max_repetitions =
                             options.is_repeatable_ratio ? MAX_RATIO_REPETITIONS : MAX_REPETITIONS,
                         .sample_seconds = default_sample_seconds};
    if (is_cpu_ratio)
        configure_cpu_ratio(ops, &sampler);
    else if (options.allows_partial_calls && device_context->platform->time_partial_call)
        TRY(configure_partial_calls(kernels, &sampler, options.seconds_per_kernel));
    double seconds;
    TRY(run_undisturbed(kernels, count, &sampler, options, &seconds));
    for (size_t i = 0; i < count; i++)
        results[i] = (timing_t){seconds * kernels[i].ratio, kernels[i].noise,
                                sampler.uses_partial_calls, sampler.is_contended};
    return OK;
}
