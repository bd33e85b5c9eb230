/* Interleaved timing on a mock device, the surrogate on a made-up space, and partial calls. */
#include <math.h>
#include <time.h>

#include "base/thread_clock.h"
#include "runtime/cpu.h"
#include "tests/support/unit.h"
#include "tuner/search/surrogate.h"
#include "tuner/timing/timing.h"

enum { SIDE = 64, TASK_ROWS = 4, LEFT_OVER = 3, RACERS = 3 };

static void mark_tasks(const struct opscope_launch *launch, int64_t first, int64_t last) {
    while (first < last)
        ((float *)launch->output)[first++] += 1;
}

static const opscope_step step = {mark_tasks, .output.buffer = OPSCOPE_Y,
                                  .rows_per_task = TASK_ROWS, .column_tasks = SIDE};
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
    double seconds_per_row, first_stall;
    size_t samples;
} pace_t;

static size_t samples_taken;
static double next_row; /* as a share of N: where the last partial call ended */

/* The machine halves its speed and regains it every seven samples. */
static double drifting_seconds(const opscope_op *op, size_t m) {
    pace_t *own = op->kernels;
    return own->seconds_per_row * (double)m * (samples_taken++ / 7 % 2 ? 2 : 1) +
           (own->samples++ ? 0 : own->first_stall);
}

static status_t time_whole(const device_context_t *self, const opscope_op *op,
                           const opscope_args *args, const before_call_hook_t *supply, size_t calls,
                           double *seconds) {
    *seconds = (double)calls * drifting_seconds(op, args->m);
    return OK;
}

static status_t time_slice(const device_context_t *self, const opscope_op *op,
                           const opscope_args *args, n_range_t span, double *seconds) {
    assert_true(args->m == TASK_ROWS || args->m == LEFT_OVER);
    assert_true(span.first == next_row || (span.first == 0 && next_row + span.width > 1));
    next_row = span.first + span.width;
    *seconds = ((const pace_t *)op->kernels)->seconds_per_row * (double)args->m;
    return OK;
}

static void race_paces(pace_t *paces, size_t m, timing_options_t terms, timing_t *results) {
    platform_t made_up = cpu_platform;
    made_up.time = time_whole;
    made_up.time_partial_call = time_slice;
    opscope_op ops[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        ops[i] = (opscope_op){.n = SIDE, .k = SIDE, uneven_plans, 1, &paces[i], .threads = 1};
    weight_copies_t only = {.bytes = (uint8_t[1]){0}, .count = 1};
    terms.seconds_per_kernel = 1e4; /* so long that only the count of repetitions ends it */
    assert_ok(time_interleaved(&(device_context_t){.platform = &made_up}, ops, RACERS, &only, m,
                               terms, results));
}

static void a_race_sees_through_drift_and_stalls(void **state) {
    pace_t paces[RACERS] = {
        {.seconds_per_row = 1.005}, {1, .first_stall = 30}, {.seconds_per_row = 3}};
    timing_t results[RACERS];
    race_paces(paces, 1, (timing_options_t){0}, results);
    assert_float_equal(results[0].seconds / results[1].seconds, 1.005, 1e-4);
    assert_true(4 * paces[2].samples < paces[1].samples);
}

static void in_a_duel_the_slowest_runs_every_lap(void **state) {
    pace_t paces[RACERS] = {{.seconds_per_row = 1}, {1, .first_stall = 30}, {.seconds_per_row = 3}};
    timing_t results[RACERS];
    race_paces(paces, 1, (timing_options_t){.is_repeatable_ratio = true}, results);
    assert_float_equal(results[2].seconds / results[0].seconds, 3, 1e-4);
    assert_int_equal(paces[2].samples, paces[0].samples);
}

static void slices_follow_one_another_and_add_up_to_a_call(void **state) {
    pace_t paces[RACERS] = {
        {.seconds_per_row = 1000}, {.seconds_per_row = 1001}, {.seconds_per_row = 3000}};
    timing_t results[RACERS];
    const size_t m = 5 * TASK_ROWS + LEFT_OVER;
    race_paces(paces, m, (timing_options_t){.allows_partial_calls = true}, results);
    for (size_t i = 0; i < RACERS; i++) {
        assert_true(results[i].is_extrapolated);
        assert_float_equal(results[i].seconds / paces[i].seconds_per_row, m, 1e-3);
    }
}

static void a_slice_runs_each_of_its_tasks_once(void **state) {
    SCOPED(device_context_close) device_context_t where = {0};
    assert_ok(device_context_open(&cpu_platform, &(device_t){.threads = 2}, &where));
    const opscope_op op = {&where.session, .n = SIDE, .k = SIDE, plans, 1, .threads = 2};
    float x[SIDE] = {0}, y[SIDE] = {0};
    opscope_args args = where.defaults;
    args.m = 1;
    args.x.pointer = x;
    args.y.pointer = y;
    double seconds;
    assert_ok(
        cpu_platform.time_partial_call(&where, &op, &args, (n_range_t){0.25, 0.125}, &seconds));
    /* Each thread gets a task, though that is more than was asked and than is left. */
    assert_ok(
        cpu_platform.time_partial_call(&where, &op, &args, (n_range_t){0.999, 0.001}, &seconds));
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

static status_t time_script(const device_context_t *self, const opscope_op *op,
                            const opscope_args *args, const before_call_hook_t *supply,
                            size_t calls, double *seconds) {
    script_t *own = op->kernels;
    const bool stalls = own->samples < 64 && own->stalls >> own->samples & 1;
    own->samples++;
    *seconds = (double)calls * own->seconds * (stalls ? 30 : 1);
    if (busy_samples) { /* which hurts the fastest most */
        busy_samples--;
        seconds_lost += 1e6;
        *seconds = 10 - *seconds;
    }
    return OK;
}

static status_t time_script_on_cores(const device_context_t *self, const opscope_op *op,
                                     const opscope_args *args, const before_call_hook_t *supply,
                                     size_t calls, double *seconds) {
    *seconds = (double)calls * ((const script_t *)op->kernels)->seconds;
    return OK;
}

static double script_lost_seconds(const device_context_t *self) {
    return seconds_lost;
}

static void race_scripts(script_t *scripts, size_t busy, timing_options_t terms,
                         timing_t *results) {
    platform_t made_up = cpu_platform;
    made_up.time = time_script;
    made_up.time_uncontended = time_script_on_cores;
    made_up.lost_seconds = script_lost_seconds;
    busy_samples = busy;
    opscope_op ops[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        ops[i] = (opscope_op){.n = SIDE, .k = SIDE, plans, 1, &scripts[i], .threads = 2};
    weight_copies_t only = {.bytes = (uint8_t[1]){0}, .count = 1};
    assert_ok(time_interleaved(&(device_context_t){.platform = &made_up}, ops, RACERS, &only, 1,
                               terms, results));
}

static void expect_true_times(const script_t *scripts, const timing_t *results,
                              bool was_contended) {
    for (size_t i = 0; i < RACERS; i++) {
        assert_float_equal(results[i].seconds / scripts[i].seconds, 1, 1e-4);
        assert_int_equal(results[i].was_contended, was_contended);
    }
}

static void a_loser_does_not_gain_from_the_winners_early_stalls(void **state) {
    script_t scripts[RACERS] = {{1.02}, {1, .stalls = 6}, {3}};
    timing_t results[RACERS];
    race_scripts(scripts, 0, (timing_options_t){.seconds_per_kernel = 1e4}, results);
    assert_float_equal(results[1].seconds, 1, 1e-4);
    assert_float_equal(results[2].seconds, 3, 0.1);
}

static void a_short_race_goes_on_while_a_stall_decides_it(void **state) {
    script_t scripts[RACERS] = {{1, .stalls = 2}, {1.1}, {1.2}};
    timing_t results[RACERS];
    race_scripts(scripts, 0, (timing_options_t){0}, results);
    expect_true_times(scripts, results, false);
}

static void a_race_that_lost_a_core_is_run_again(void **state) {
    script_t scripts[RACERS] = {{1}, {2}, {3}};
    timing_t results[RACERS];
    const timing_options_t terms = {1e4, .discounts_contention = true};
    race_scripts(scripts, 0, terms, results);
    const size_t laps = scripts[0].samples;
    race_scripts(scripts, RACERS, terms, results);
    assert_int_equal(scripts[0].samples - laps, 1 + laps); /* one repetition was discarded */
    expect_true_times(scripts, results, false);
}

static void lasting_contention_is_discounted_only_when_asked(void **state) {
    script_t scripts[RACERS] = {{1}, {2}, {3}};
    timing_t results[RACERS];
    race_scripts(scripts, SIZE_MAX, (timing_options_t){1e4, .discounts_contention = true}, results);
    expect_true_times(scripts, results, true);
    race_scripts(scripts, SIZE_MAX, (timing_options_t){0}, results);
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
    const double work = SIDE * task_seconds / (double)min_size(threads, opscope_cpu_count());
    assert_true(seconds >= 0.999 * work && seconds < work + nap_seconds / 3);
}

static void time_off_a_core_is_lost_and_not_counted(void **state) {
    const opscope_step napping = {work_and_nap, .output.buffer = OPSCOPE_Y, .rows_per_task = 1,
                                  .column_tasks = SIDE, .work_per_row = 1 << 30};
    const opscope_plan only = {
        .row_multiple = 1, .step_count = 1, .steps = (const opscope_step *const[]){&napping}};
    for (uint32_t threads = 1; threads <= 2; threads++) {
        SCOPED(device_context_close) device_context_t where = {0};
        assert_ok(device_context_open(&cpu_platform, &(device_t){.threads = threads}, &where));
        const opscope_op op = {
            &where.session,    .n = SIDE, .k = SIDE, (const opscope_plan *const[]){&only}, 1,
            .threads = threads};
        float x[SIDE], y[SIDE];
        opscope_args args = where.defaults;
        args.m = 1;
        args.x.pointer = x;
        args.y.pointer = y;
        const double lost_before = cpu_platform.lost_seconds(&where);
        double seconds;
        assert_ok((threads == 1 ? cpu_platform.time : cpu_platform.time_uncontended)(
            &where, &op, &args, &(before_call_hook_t){keep_operation}, 1, &seconds));
        assert_true(threads > 1 ||
                    cpu_platform.lost_seconds(&where) - lost_before > nap_seconds / 2);
        expect_seconds_on_cores(seconds, threads);
        assert_ok(
            cpu_platform.time_partial_call(&where, &op, &args, (n_range_t){0, 0.75}, &seconds));
        expect_seconds_on_cores(seconds, threads);
    }
}

enum { TILES = 12, DEPTHS = 4, POINTS = 2 * TILES * DEPTHS, TRIALS = 10 };

/* The cost model is right about the tile, blind to the depth, and wrong about the switch. */
static double true_seconds(const candidate_t *point) {
    return (1 + 0.1 * point->tile_family) * (point->parameters[1] == 8 ? 1 : 1.05) *
           (point->parameters[2] ? 1.2 : 1);
}

static void a_forecast_finds_what_the_model_dismisses(void **state) {
    candidate_t points[POINTS];
    for (unsigned i = 0; i < POINTS; i++) {
        const unsigned tile = i % TILES, depth = 1u << i / TILES % DEPTHS, is_on = i < POINTS / 2;
        points[i] = (candidate_t){
            .parameters = {1 + tile, depth, is_on}, tile, (1 + 0.1 * tile) * (is_on ? 1 : 1.1)};
    }
    search_space_t space = {POINTS, points};
    search_space_sort(&space);
    const candidate_t *tried[TRIALS + 1] = {points};
    double best = INFINITY;
    for (size_t count = 1; count <= TRIALS; count++) {
        best = fmin(best, true_seconds(tried[count - 1]));
        SCOPED(surrogate_free) surrogate_t outlook = {0};
        assert_ok(surrogate_create(&space, count + 1, &outlook));
        for (size_t i = 0; i < count; i++)
            surrogate_observe(&outlook, (size_t)(tried[i] - points), true_seconds(tried[i]) / best,
                              true);
        tried[count] = surrogate_propose(&outlook);
    }
    assert_float_equal(best, 1, 1e-6);
    size_t switched_on = 0;
    for (size_t i = 0; i < TRIALS; i++)
        switched_on += tried[i]->parameters[2];
    assert_in_range(switched_on, 1, TRIALS / 2 - 1);
}

const struct CMUnitTest search_tests[] = {
    cmocka_unit_test(a_race_sees_through_drift_and_stalls),
    cmocka_unit_test(in_a_duel_the_slowest_runs_every_lap),
    cmocka_unit_test(slices_follow_one_another_and_add_up_to_a_call),
    cmocka_unit_test(a_slice_runs_each_of_its_tasks_once),
    cmocka_unit_test(a_loser_does_not_gain_from_the_winners_early_stalls),
    cmocka_unit_test(a_short_race_goes_on_while_a_stall_decides_it),
    cmocka_unit_test(a_race_that_lost_a_core_is_run_again),
    cmocka_unit_test(lasting_contention_is_discounted_only_when_asked),
    cmocka_unit_test(time_off_a_core_is_lost_and_not_counted),
    cmocka_unit_test(a_forecast_finds_what_the_model_dismisses),
    {0}};
