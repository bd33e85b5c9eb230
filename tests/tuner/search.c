/* Interleaved timing on a mock device, the surrogate on a made-up space, and partial calls. */
#include <math.h>
#include <time.h>

#include "base/thread_clock.h"
#include "runtime/cpu.h"
#include "tests/support/unit.h"
#include "tuner/search/surrogate.h"
#include "tuner/timing/timing.h"

enum { SIDE = 64, TASK_M = 4, LEFT_OVER = 3, KERNELS = 3 };

static void mark_tasks(const struct opscope_launch *launch, int64_t first, int64_t last) {
    while (first < last)
        ((float *)launch->output)[first++] += 1;
}

static const opscope_step step = {mark_tasks, .output.buffer = OPSCOPE_Y, .rows_per_task = TASK_M,
                                  .column_tasks = SIDE};
static const opscope_plan plan = {
    .row_multiple = 1, .step_count = 1, .steps = (const opscope_step *const[]){&step}};
static const opscope_plan *const plans[] = {&plan};
/* As in a low-rank format's plan, its last step takes fewer tokens at a time. */
static const opscope_plan uneven_plan = {
    .row_multiple = 1,
    .step_count = 2,
    .steps = (const opscope_step *const[]){&step, &(const opscope_step){.rows_per_task = 1}}};
static const opscope_plan *const uneven_plans[] = {&uneven_plan};

/* An operation's `kernels` points to one. */
typedef struct {
    double seconds_per_token, first_stall;
    size_t samples;
} mock_kernel_t;

static size_t samples_taken;
static double next_channel; /* as a share of N: where the last partial call ended */

/* The machine halves its speed and regains it every seven samples. */
static double drifting_seconds(const opscope_op *op, size_t m) {
    mock_kernel_t *kernel = op->kernels;
    return kernel->seconds_per_token * (double)m * (samples_taken++ / 7 % 2 ? 2 : 1) +
           (kernel->samples++ ? 0 : kernel->first_stall);
}

static status_t time_whole(const device_context_t *context, const opscope_op *op,
                           const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                           double *seconds) {
    *seconds = (double)calls * drifting_seconds(op, args->m);
    return OK;
}

static status_t time_partial_call(const device_context_t *context, const opscope_op *op,
                                  const opscope_args *args, n_range_t span, double *seconds) {
    assert_true(args->m == TASK_M || args->m == LEFT_OVER);
    assert_true(span.first == next_channel || (span.first == 0 && next_channel + span.width > 1));
    next_channel = span.first + span.width;
    *seconds = ((const mock_kernel_t *)op->kernels)->seconds_per_token * (double)args->m;
    return OK;
}

static void time_mock_kernels(mock_kernel_t *kernels, size_t m, timing_options_t options,
                              timing_t *results) {
    platform_t mock = cpu_platform;
    mock.time = time_whole;
    mock.time_partial_call = time_partial_call;
    opscope_op ops[KERNELS];
    for (size_t i = 0; i < KERNELS; i++)
        ops[i] = (opscope_op){.n = SIDE, .k = SIDE, uneven_plans, 1, &kernels[i], .threads = 1};
    weight_copies_t only = {.bytes = (uint8_t[1]){0}, .count = 1};
    options.seconds_per_kernel = 1e4; /* so long that only the count of repetitions ends it */
    assert_ok(time_interleaved(&(device_context_t){.platform = &mock}, ops, KERNELS, &only, m,
                               options, results));
}

static void interleaving_cancels_drift_and_stalls(void **state) {
    mock_kernel_t kernels[KERNELS] = {
        {.seconds_per_token = 1.005}, {1, .first_stall = 30}, {.seconds_per_token = 3}};
    timing_t results[KERNELS];
    time_mock_kernels(kernels, 1, (timing_options_t){0}, results);
    assert_float_equal(results[0].seconds / results[1].seconds, 1.005, 1e-4);
    assert_true(4 * kernels[2].samples < kernels[1].samples);
}

static void for_a_repeatable_ratio_the_slowest_runs_every_repetition(void **state) {
    mock_kernel_t kernels[KERNELS] = {
        {.seconds_per_token = 1}, {1, .first_stall = 30}, {.seconds_per_token = 3}};
    timing_t results[KERNELS];
    time_mock_kernels(kernels, 1, (timing_options_t){.is_repeatable_ratio = true}, results);
    assert_float_equal(results[2].seconds / results[0].seconds, 3, 1e-4);
    assert_int_equal(kernels[2].samples, kernels[0].samples);
}

static void partial_calls_follow_one_another_and_add_up_to_a_call(void **state) {
    mock_kernel_t kernels[KERNELS] = {
        {.seconds_per_token = 1000}, {.seconds_per_token = 1001}, {.seconds_per_token = 3000}};
    timing_t results[KERNELS];
    const size_t m = 5 * TASK_M + LEFT_OVER;
    time_mock_kernels(kernels, m, (timing_options_t){.allows_partial_calls = true}, results);
    for (size_t i = 0; i < KERNELS; i++) {
        assert_true(results[i].is_extrapolated);
        assert_float_equal(results[i].seconds / kernels[i].seconds_per_token, m, 1e-3);
    }
}

static void a_partial_call_runs_each_of_its_tasks_once(void **state) {
    SCOPED(device_context_close) device_context_t context = {0};
    assert_ok(device_context_open(&cpu_platform, &(device_t){.threads = 2}, &context));
    const opscope_op op = {&context.session, .n = SIDE, .k = SIDE, plans, 1, .threads = 2};
    float x[SIDE] = {0}, y[SIDE] = {0};
    opscope_args args = context.defaults;
    args.m = 1;
    args.x.pointer = x;
    args.y.pointer = y;
    double seconds;
    assert_ok(
        cpu_platform.time_partial_call(&context, &op, &args, (n_range_t){0.25, 0.125}, &seconds));
    /* Each thread gets a task, though that is more than was asked and than is left. */
    assert_ok(
        cpu_platform.time_partial_call(&context, &op, &args, (n_range_t){0.999, 0.001}, &seconds));
    for (size_t task = 0; task < SIDE; task++)
        assert_float_equal(y[task], (task >= 16 && task < 24) || task >= SIDE - 2, 0);
}

/* An operation's `kernels` points to one. A bit of `stalls` makes that sample 30 times as long. */
typedef struct {
    double seconds;
    uint64_t stalls;
    size_t samples;
} script_t;

static size_t busy_samples; /* that are still to come, in which a thread has no core */
static double seconds_lost;

static status_t time_script(const device_context_t *context, const opscope_op *op,
                            const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                            double *seconds) {
    script_t *script = op->kernels;
    const bool stalls = script->samples < 64 && script->stalls >> script->samples & 1;
    script->samples++;
    *seconds = (double)calls * script->seconds * (stalls ? 30 : 1);
    if (busy_samples) { /* which hurts the fastest most */
        busy_samples--;
        seconds_lost += 1e6;
        *seconds = 10 - *seconds;
    }
    return OK;
}

static status_t time_script_on_cores(const device_context_t *context, const opscope_op *op,
                                     const opscope_args *args, const before_call_hook_t *hook,
                                     size_t calls, double *seconds) {
    *seconds = (double)calls * ((const script_t *)op->kernels)->seconds;
    return OK;
}

static double script_lost_seconds(const device_context_t *context) {
    return seconds_lost;
}

static void time_scripts(script_t *scripts, size_t busy, timing_options_t options,
                         timing_t *results) {
    platform_t mock = cpu_platform;
    mock.time = time_script;
    mock.time_uncontended = time_script_on_cores;
    mock.lost_seconds = script_lost_seconds;
    busy_samples = busy;
    opscope_op ops[KERNELS];
    for (size_t i = 0; i < KERNELS; i++)
        ops[i] = (opscope_op){.n = SIDE, .k = SIDE, plans, 1, &scripts[i], .threads = 2};
    weight_copies_t only = {.bytes = (uint8_t[1]){0}, .count = 1};
    assert_ok(time_interleaved(&(device_context_t){.platform = &mock}, ops, KERNELS, &only, 1,
                               options, results));
}

static void expect_true_times(const script_t *scripts, const timing_t *results,
                              bool was_contended) {
    for (size_t i = 0; i < KERNELS; i++) {
        assert_float_equal(results[i].seconds / scripts[i].seconds, 1, 1e-4);
        assert_int_equal(results[i].was_contended, was_contended);
    }
}

static void a_loser_does_not_gain_from_the_winners_early_stalls(void **state) {
    script_t scripts[KERNELS] = {{1.02}, {1, .stalls = 6}, {3}};
    timing_t results[KERNELS];
    time_scripts(scripts, 0, (timing_options_t){.seconds_per_kernel = 1e4}, results);
    assert_float_equal(results[1].seconds, 1, 1e-4);
    assert_float_equal(results[2].seconds, 3, 0.1);
}

static void short_timing_goes_on_while_a_stall_decides_it(void **state) {
    script_t scripts[KERNELS] = {{1, .stalls = 2}, {1.1}, {1.2}};
    timing_t results[KERNELS];
    time_scripts(scripts, 0, (timing_options_t){0}, results);
    expect_true_times(scripts, results, false);
}

static void timing_that_lost_a_core_is_repeated(void **state) {
    script_t scripts[KERNELS] = {{1}, {2}, {3}};
    timing_t results[KERNELS];
    const timing_options_t options = {1e4, .discounts_contention = true};
    time_scripts(scripts, 0, options, results);
    const size_t repetitions = scripts[0].samples;
    time_scripts(scripts, KERNELS, options, results);
    assert_int_equal(scripts[0].samples - repetitions,
                     1 + repetitions); /* one repetition was discarded */
    expect_true_times(scripts, results, false);
}

static void lasting_contention_is_discounted_only_when_asked(void **state) {
    script_t scripts[KERNELS] = {{1}, {2}, {3}};
    timing_t results[KERNELS];
    time_scripts(scripts, SIZE_MAX, (timing_options_t){1e4, .discounts_contention = true}, results);
    expect_true_times(scripts, results, true);
    time_scripts(scripts, SIZE_MAX, (timing_options_t){0}, results);
    assert_false(results[2].was_contended);
    assert_float_equal(results[2].seconds, 7, 1e-4);
}

static const double nap_seconds = 0.3, task_seconds = 1e-3;

/* Each task keeps a core busy, and one of them also leaves its core for far longer. */
static void work_and_nap(const struct opscope_launch *launch, int64_t first, int64_t last) {
    const double end = thread_cpu_seconds() + task_seconds * (double)(last - first);
    while (thread_cpu_seconds() < end)
        continue;
    if (first == 0)
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * nap_seconds)}, NULL);
}

static void keep_operation(void *context, opscope_op *op) {}

static void expect_seconds_on_cores(double seconds, size_t threads) {
    const double busy_seconds =
        SIDE * task_seconds / (double)min_size(threads, opscope_cpu_count());
    assert_true(seconds >= 0.999 * busy_seconds && seconds < busy_seconds + nap_seconds / 3);
}

static void time_off_a_core_is_lost_and_not_counted(void **state) {
    const opscope_step napping = {work_and_nap, .output.buffer = OPSCOPE_Y, .rows_per_task = 1,
                                  .column_tasks = SIDE, .work_per_row = 1 << 30};
    const opscope_plan only = {
        .row_multiple = 1, .step_count = 1, .steps = (const opscope_step *const[]){&napping}};
    for (uint32_t threads = 1; threads <= 2; threads++) {
        SCOPED(device_context_close) device_context_t context = {0};
        assert_ok(device_context_open(&cpu_platform, &(device_t){.threads = threads}, &context));
        const opscope_op op = {
            &context.session,  .n = SIDE, .k = SIDE, (const opscope_plan *const[]){&only}, 1,
            .threads = threads};
        float x[SIDE], y[SIDE];
        opscope_args args = context.defaults;
        args.m = 1;
        args.x.pointer = x;
        args.y.pointer = y;
        const double lost_before = cpu_platform.lost_seconds(&context);
        double seconds;
        assert_ok((threads == 1 ? cpu_platform.time : cpu_platform.time_uncontended)(
            &context, &op, &args, &(before_call_hook_t){keep_operation}, 1, &seconds));
        assert_true(threads > 1 ||
                    cpu_platform.lost_seconds(&context) - lost_before > nap_seconds / 2);
        expect_seconds_on_cores(seconds, threads);
        assert_ok(
            cpu_platform.time_partial_call(&context, &op, &args, (n_range_t){0, 0.75}, &seconds));
        expect_seconds_on_cores(seconds, threads);
    }
}

enum { TILES = 12, DEPTHS = 4, CANDIDATES = 2 * TILES * DEPTHS, TRIALS = 10 };

/* The cost model is right about the tile, blind to the depth, and wrong about the switch. */
static double true_seconds(const candidate_t *candidate) {
    return (1 + 0.1 * candidate->tile_family) * (candidate->parameters[1] == 8 ? 1 : 1.05) *
           (candidate->parameters[2] ? 1.2 : 1);
}

static void the_surrogate_finds_what_the_cost_model_dismisses(void **state) {
    candidate_t candidates[CANDIDATES];
    for (unsigned i = 0; i < CANDIDATES; i++) {
        const unsigned tile = i % TILES, depth = 1u << i / TILES % DEPTHS,
                       is_on = i < CANDIDATES / 2;
        candidates[i] = (candidate_t){
            .parameters = {1 + tile, depth, is_on}, tile, (1 + 0.1 * tile) * (is_on ? 1 : 1.1)};
    }
    search_space_t space = {CANDIDATES, candidates};
    search_space_sort(&space);
    const candidate_t *tried[TRIALS + 1] = {candidates};
    double best = INFINITY;
    for (size_t count = 1; count <= TRIALS; count++) {
        best = fmin(best, true_seconds(tried[count - 1]));
        SCOPED(surrogate_free) surrogate_t surrogate = {0};
        assert_ok(surrogate_create(&space, count + 1, &surrogate));
        for (size_t i = 0; i < count; i++)
            surrogate_observe(&surrogate, (size_t)(tried[i] - candidates),
                              true_seconds(tried[i]) / best, true);
        tried[count] = surrogate_propose(&surrogate);
    }
    assert_float_equal(best, 1, 1e-6);
    size_t switched_on = 0;
    for (size_t i = 0; i < TRIALS; i++)
        switched_on += tried[i]->parameters[2];
    assert_in_range(switched_on, 1, TRIALS / 2 - 1);
}

const struct CMUnitTest search_tests[] = {
    cmocka_unit_test(interleaving_cancels_drift_and_stalls),
    cmocka_unit_test(for_a_repeatable_ratio_the_slowest_runs_every_repetition),
    cmocka_unit_test(partial_calls_follow_one_another_and_add_up_to_a_call),
    cmocka_unit_test(a_partial_call_runs_each_of_its_tasks_once),
    cmocka_unit_test(a_loser_does_not_gain_from_the_winners_early_stalls),
    cmocka_unit_test(short_timing_goes_on_while_a_stall_decides_it),
    cmocka_unit_test(timing_that_lost_a_core_is_repeated),
    cmocka_unit_test(lasting_contention_is_discounted_only_when_asked),
    cmocka_unit_test(time_off_a_core_is_lost_and_not_counted),
    cmocka_unit_test(the_surrogate_finds_what_the_cost_model_dismisses),
    {0}};
