/* How a run shares its time. The limit is so long that the test's own time is lost in it. */
#include "pipeline/schedule.h"

#include "base/clock.h"
#include "tests/support/unit.h"

static const double limit = 1e9;
static const layer_t small = {"small", .rows = 10, .cols = 10},
                     wide = {"wide", .rows = 10, .cols = 30},
                     packed = {"packed", .origin = "Q4_0", .rows = 10, .cols = 10};
/* Classes of 100, 300 and 600 weights. Half of the 500 that are not first in a class count against
 * every share. */
static const layer_t *model[] = {&packed, &wide, &small, &small, &small, &small, &small, &small};

static schedule_t schedule_of(double seconds) {
    const selection_t tensors = {.count = COUNT_OF(model), .layers = model};
    const double now = clock_seconds();
    schedule_t schedule;
    assert_ok(schedule_create(&tensors, (size_t[COUNT_OF(model)]){0}, 2, now,
                              (search_limits_t){.deadline = now + seconds}, &schedule));
    return schedule;
}

/* The searches take no time, so each passes its whole share on. */
static void expect_tensor(schedule_t *schedule, size_t tensor, double first_share,
                          double second_share) {
    assert_int_equal(schedule_current(schedule)->index, tensor);
    const double shares[] = {first_share, second_share};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        assert_float_equal((schedule_begin_search(schedule).deadline - clock_seconds()) / limit,
                           shares[i], 1e-5);
        schedule_end_search(schedule, 0);
    }
    schedule_end_tensor(schedule);
}

static void time_goes_where_the_weights_are(void **state) {
    SCOPED(schedule_free) schedule_t schedule = schedule_of(limit);
    schedule_begin(&schedule);
    expect_tensor(&schedule, 2, 300 / 1250.0, 300 / 950.0);
    expect_tensor(&schedule, 1, 150 / 650.0, 150 / 500.0);
    expect_tensor(&schedule, 0, 50 / 350.0, 50 / 300.0);
    expect_tensor(&schedule, 3, 50 / 500.0, 50 / 500.0);
}

static void only_a_shape_with_few_of_the_weights_gets_less_effort(void **state) {
    static const layer_t large = {"large", .rows = 40, .cols = 30},
                         thin = {"thin", .rows = 1, .cols = 100};
    const layer_t *layers[] = {&large, &thin, &small, &packed};
    SCOPED(schedule_free) schedule_t schedule = {0};
    assert_ok(schedule_create(&(selection_t){.count = 4, .layers = layers}, (size_t[4]){0}, 1, 0,
                              (search_limits_t){EFFORT_NORMAL, .deadline = limit}, &schedule));
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        assert_int_equal(schedule_limits(&schedule, i).effort,
                         i == 1 ? EFFORT_QUICK : EFFORT_NORMAL);
}

static void tuned_classes_take_no_share(void **state) {
    SCOPED(schedule_free) schedule_t schedule = schedule_of(limit);
    schedule.work[1] = WORK_WITHOUT_SEARCHES;
    schedule_begin(&schedule);
    expect_tensor(&schedule, 2, 300 / 950.0, 300 / 650.0);
}

static void time_is_kept_for_the_least_that_every_search_needs(void **state) {
    SCOPED(schedule_free) schedule_t schedule = schedule_of(1);
    schedule_begin(&schedule);
    const double deadline = schedule_begin_search(&schedule).deadline;
    assert_true(deadline < schedule.search_start);
}

const struct CMUnitTest schedule_tests[] = {
    cmocka_unit_test(time_goes_where_the_weights_are),
    cmocka_unit_test(only_a_shape_with_few_of_the_weights_gets_less_effort),
    cmocka_unit_test(tuned_classes_take_no_share),
    cmocka_unit_test(time_is_kept_for_the_least_that_every_search_needs),
    {0}};
