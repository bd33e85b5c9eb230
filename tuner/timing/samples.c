/* Decides how much of a call, or how many calls, make a sample, and times that. */
#include "tuner/timing/samples.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread_clock.h"

enum {
    PARTIAL_REPETITIONS = 24, /* partial calls are sized to allow this many */
    MAX_CALLS = 1 << 16
};
/* Most samples this short fit in one scheduler time slice, however busy the machine. */
static const double short_sample_seconds = 2.5e-4;
/* No kernel is much faster than this many multiply-adds a second, on one thread. */
static const double fastest_rate = 2e11;

static void next_weights(void *context, opscope_op *op) {
    const sampler_t *sampler = context;
    op->weights = weight_copies_next(sampler->copies, sampler->args.m <= MAX_COLD_BATCH);
}

/* The time for `tokens` tokens, at most one task's, extrapolated from the fraction `width` of N. */
static status_t time_partial_call(sampler_t *sampler, opscope_op op, size_t tokens, double width,
                                  double *seconds) {
    width = fmin(width, 1);
    op.weights = weight_copies_next(sampler->copies, false);
    if (sampler->position + width > 1) {
        sampler->position = 0;
        sampler->passes++;
        next_weights(sampler, &op);
    }
    opscope_args args = sampler->args;
    const size_t first_token = sampler->passes % (args.m / tokens) * tokens;
    const size_t element = opscope_type_size((opscope_type)op.plans[0]->io_type);
    args.m = tokens;
    args.x.offset = first_token * op.k * element;
    args.y.offset = first_token * op.n * element;
    const n_range_t range = {sampler->position, width};
    sampler->position += sampler->keeps_position ? 0 : width;
    return sampler->device_context->platform->time_partial_call(sampler->device_context, &op, &args,
                                                                range, seconds);
}

/* A call's M is some whole blocks of the largest task's M, and perhaps a shorter block. */
static status_t sample_partial_calls(const timed_kernel_t *kernel, sampler_t *sampler,
                                     double *seconds) {
    const opscope_plan *plan = kernel->op.plans[0];
    size_t tokens = 1;
    for (size_t i = 0; i < plan->step_count; i++)
        tokens = max_size(tokens, plan->steps[i]->rows_per_task);
    const size_t blocks = sampler->args.m / tokens, rest = sampler->args.m % tokens;
    double block_seconds = 0, rest_seconds = 0;
    if (blocks)
        TRY(time_partial_call(sampler, kernel->op, tokens, sampler->fraction * (double)blocks,
                              &block_seconds));
    if (rest)
        TRY(time_partial_call(sampler, kernel->op, rest, sampler->fraction, &rest_seconds));
    *seconds = (double)blocks * block_seconds + rest_seconds;
    return OK;
}

/* Doubles the number of calls until they fill a sample, which also warms up. A GPU's first call can
 * be slow enough to pass for a whole sample, so a later sample that is far too short replaces the
 * earlier ones. */
static status_t sample_calls(timed_kernel_t *kernel, sampler_t *sampler, double *seconds) {
    const platform_t *platform = sampler->device_context->platform;
    const size_t calls_before = kernel->calls;
    for (;; kernel->calls *= 2) {
        TRY((sampler->is_contended ? platform->time_uncontended : platform->time)(
            sampler->device_context, &kernel->op, &sampler->args,
            &(before_call_hook_t){next_weights, sampler}, kernel->calls, seconds));
        const bool is_settled = kernel->repetitions && kernel->calls == calls_before;
        if (*seconds >= sampler->sample_seconds / (is_settled ? 4 : 1) ||
            kernel->calls == MAX_CALLS)
            break;
    }
    *seconds /= (double)kernel->calls;
    for (size_t repetition = 0; kernel->calls != calls_before && repetition < kernel->repetitions;
         repetition++)
        kernel->samples[repetition] = (float)*seconds;
    return OK;
}

/* On a CPU, time that other programs take does not count against the time budget. */
static double budget_clock(const sampler_t *sampler) {
    return sampler->device_context->platform->time_uncontended ? thread_cpu_seconds()
                                                               : clock_seconds();
}

status_t take_sample(timed_kernel_t *kernel, sampler_t *sampler) {
    const double start = budget_clock(sampler);
    double seconds;
    TRY(sampler->uses_partial_calls ? sample_partial_calls(kernel, sampler, &seconds)
                                    : sample_calls(kernel, sampler, &seconds));
    kernel->min_turn_seconds = fmin(kernel->min_turn_seconds, budget_clock(sampler) - start);
    kernel->samples[kernel->repetitions++] = (float)seconds;
    kernel->fastest = fminf(kernel->fastest, (float)seconds);
    return OK;
}

status_t configure_partial_calls(const timed_kernel_t *first, sampler_t *sampler,
                                 double seconds_per_kernel) {
    const double sample_seconds =
        fmax(seconds_per_kernel / (double)PARTIAL_REPETITIONS, sampler->sample_seconds);
    const opscope_op *op = &first->op;
    const double work = (double)sampler->args.m * (double)op->n * (double)op->k;
    double seconds = INFINITY;
    sampler->fraction = fmin(sample_seconds / (work / fastest_rate / op->threads), 0.5);
    for (int attempt = 0; attempt < 2; attempt++) { /* the first also maps pages */
        double estimate;
        TRY(sample_partial_calls(first, sampler, &estimate));
        seconds = fmin(seconds, estimate);
        sampler->fraction = fmin(sample_seconds / seconds, 0.5);
    }
    sampler->uses_partial_calls = seconds > 2 * sample_seconds;
    return OK;
}

/* A ratio depends on how calls are cut and on where the weights are, so both are fixed. Large
 * batches reuse the same weights: otherwise other programs would decide whether those are in the
 * last-level cache. */
void configure_cpu_ratio(const opscope_op *op, sampler_t *sampler) {
    enum { PARTIAL_CALL_WORK = 1 << 24, MIN_WORK_PER_WEIGHT = 4 }; /* in multiply-adds */
    const double work =
        (double)max_size(sampler->args.m, MIN_WORK_PER_WEIGHT) * (double)op->n * (double)op->k;
    sampler->sample_seconds = short_sample_seconds;
    sampler->fraction = (double)PARTIAL_CALL_WORK / work;
    sampler->uses_partial_calls = sampler->fraction < 0.5;
    sampler->keeps_position = sampler->args.m > MAX_COLD_BATCH;
}
