/* Races on a made-up machine, forecasts of a made-up space, and slices of a made-up kernel. */
#include <math.h>

#include "tests/unit/unit.h"
#include "tuner/check/timing.h"
#include "tuner/search/forecast.h"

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
/* As that of a low-rank format, its last step takes fewer rows at a time. */
static const opscope_plan uneven_plan = {
    .row_multiple = 1,
    .step_count = 2,
    .steps = (const opscope_step *const[]){&step, &(const opscope_step){.rows_per_task = 1}}};
static const opscope_plan *const uneven_plans[] = {&uneven_plan};

/* An operation's `kernels` points to one. */
typedef struct {
    double seconds_per_row, first_stall;
    size_t samples;
} pace;

static size_t samples_taken;
static double next_row; /* of W, where the last slice ended */

/* The machine halves its speed and regains it every seven samples. */
static double drifting_seconds(const opscope_op *op, size_t m) {
    pace *own = op->kernels;
    return own->seconds_per_row * (double)m * (samples_taken++ / 7 % 2 ? 2 : 1) +
           (own->samples++ ? 0 : own->first_stall);
}

static status time_whole(const machine *self, const opscope_op *op, const opscope_args *args,
                         const call_supply *supply, size_t calls, double *seconds) {
    *seconds = (double)calls * drifting_seconds(op, args->m);
    return OK;
}

static status time_slice(const machine *self, const opscope_op *op, const opscope_args *args,
                         row_span span, double *seconds) {
    assert_true(args->m == TASK_ROWS || args->m == LEFT_OVER);
    assert_true(span.first == next_row || (span.first == 0 && next_row + span.width > 1));
    next_row = span.first + span.width;
    *seconds = ((const pace *)op->kernels)->seconds_per_row * (double)args->m;
    return OK;
}

static void race_paces(pace *paces, size_t m, race_terms terms, timing *results) {
    platform made_up = cpu_platform;
    made_up.time = time_whole;
    made_up.time_slice = time_slice;
    opscope_op ops[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        ops[i] = (opscope_op){.rows = SIDE, .cols = SIDE, uneven_plans, 1, &paces[i], .threads = 1};
    weight_copies only = {.bytes = (uint8_t[1]){0}, .count = 1};
    terms.seconds_each = 1e4; /* so long that only the count of laps ends it */
    assert_ok(race(&(machine){.platform = &made_up}, ops, RACERS, &only, m, terms, results));
}

static void a_race_sees_through_drift_and_stalls(void **state) {
    pace paces[RACERS] = {
        {.seconds_per_row = 1.005}, {1, .first_stall = 30}, {.seconds_per_row = 3}};
    timing results[RACERS];
    race_paces(paces, 1, (race_terms){0}, results);
    assert_float_equal(results[0].seconds / results[1].seconds, 1.005, 1e-4);
    assert_true(4 * paces[2].samples < paces[1].samples);
}

static void in_a_duel_the_slowest_runs_every_lap(void **state) {
    pace paces[RACERS] = {{.seconds_per_row = 1}, {1, .first_stall = 30}, {.seconds_per_row = 3}};
    timing results[RACERS];
    race_paces(paces, 1, (race_terms){.is_duel = true}, results);
    assert_float_equal(results[2].seconds / results[0].seconds, 3, 1e-4);
    assert_int_equal(paces[2].samples, paces[0].samples);
}

static void slices_follow_one_another_and_add_up_to_a_call(void **state) {
    pace paces[RACERS] = {
        {.seconds_per_row = 1000}, {.seconds_per_row = 1001}, {.seconds_per_row = 3000}};
    timing results[RACERS];
    const size_t m = 5 * TASK_ROWS + LEFT_OVER;
    race_paces(paces, m, (race_terms){.may_slice = true}, results);
    for (size_t i = 0; i < RACERS; i++) {
        assert_true(results[i].is_sliced);
        assert_float_equal(results[i].seconds / paces[i].seconds_per_row, m, 1e-3);
    }
}

static void a_slice_runs_each_of_its_tasks_once(void **state) {
    SCOPED(machine_close) machine where = {0};
    assert_ok(machine_open(&cpu_platform, &(device){.threads = 2}, &where));
    const opscope_op op = {&where.session, .rows = SIDE, .cols = SIDE, plans, 1, .threads = 2};
    float x[SIDE] = {0}, y[SIDE] = {0};
    opscope_args args = where.defaults;
    args.m = 1;
    args.x.pointer = x;
    args.y.pointer = y;
    double seconds;
    assert_ok(cpu_platform.time_slice(&where, &op, &args, (row_span){0.25, 0.125}, &seconds));
    /* Each thread gets a task, though that is more than was asked and than is left. */
    assert_ok(cpu_platform.time_slice(&where, &op, &args, (row_span){0.999, 0.001}, &seconds));
    for (size_t task = 0; task < SIDE; task++)
        assert_float_equal(y[task], (task >= 16 && task < 24) || task >= SIDE - 2, 0);
}

enum { TILES = 12, DEPTHS = 4, POINTS = 2 * TILES * DEPTHS, TRIALS = 10 };

/* The model is right about the tile, blind to the depth, and wrong about the switch. */
static double true_seconds(const candidate *point) {
    return (1 + 0.1 * point->family) * (point->parameters[1] == 8 ? 1 : 1.05) *
           (point->parameters[2] ? 1.2 : 1);
}

static void a_forecast_finds_what_the_model_dismisses(void **state) {
    candidate points[POINTS];
    for (unsigned i = 0; i < POINTS; i++) {
        const unsigned tile = i % TILES, depth = 1u << i / TILES % DEPTHS, is_on = i < POINTS / 2;
        points[i] = (candidate){
            .parameters = {1 + tile, depth, is_on}, tile, (1 + 0.1 * tile) * (is_on ? 1 : 1.1)};
    }
    search_space space = {POINTS, points};
    search_space_sort(&space);
    const candidate *tried[TRIALS + 1] = {points};
    double best = INFINITY;
    for (size_t count = 1; count <= TRIALS; count++) {
        best = fmin(best, true_seconds(tried[count - 1]));
        SCOPED(forecast_free) forecast outlook = {0};
        assert_ok(forecast_create(&space, count + 1, &outlook));
        for (size_t i = 0; i < count; i++)
            forecast_learn(&outlook, (size_t)(tried[i] - points), true_seconds(tried[i]) / best,
                           true);
        tried[count] = forecast_take(&outlook);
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
    cmocka_unit_test(a_forecast_finds_what_the_model_dismisses),
    {0}};
