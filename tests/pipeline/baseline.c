/* Judges made-up reports. */
#include <string.h>

#include "pipeline/baseline/baseline.h"
#include "tests/support/unit.h"

static json_t *made_up_tensor(const char *target_name, const char *device_name, double microseconds,
                              double output_error) {
    return json_pack("{s:s, s:f, s:[{s:s, s:s, s:i, s:s, s:s, s:f, s:f, s:f}]}", "name", "w",
                     "weight_error", 0.0, "kernels", "target", target_name, "arch", "any", "batch",
                     1, "device", device_name, "timing", "measured", "microseconds", microseconds,
                     "reference_microseconds", 2.0, "output_error", output_error);
}

static json_t *usual_tensor(void) {
    return made_up_tensor("cpu", "one", 1, 2e-7);
}

/* Takes the baseline's tensors, which are under their names, and the report. */
static status_t check(json_t *before, json_t *report) {
    SCOPED(baseline_free) baseline_t baseline = {"earlier.json", DEFAULT_TOLERANCES, before};
    json_auto_t *now = report;
    return baseline_check(&baseline, now);
}

static status_t check_pair(json_t *before, json_t *now) {
    return check(json_pack("{s:o}", "w", before), json_pack("{s:[o]}", "tensors", now));
}

static void the_usual_tolerances_part_noise_from_a_quarter_more_time(void **state) {
    assert_ok(check_pair(usual_tensor(), made_up_tensor("cpu", "one", 1.1, 2e-6)));
    assert_int_equal(check_pair(usual_tensor(), made_up_tensor("cpu", "one", 1.2, 2e-7)),
                     CHECK_FAILED);
    assert_int_equal(check_pair(usual_tensor(), made_up_tensor("cpu", "one", 1, 2e-4)),
                     CHECK_FAILED);
}

static void another_cpu_is_compared_and_another_gpu_is_not(void **state) {
    assert_ok(check_pair(usual_tensor(), made_up_tensor("cpu", "other", 1, 0)));
    assert_int_equal(
        check_pair(made_up_tensor("cuda", "one", 1, 0), made_up_tensor("cuda", "other", 1, 0)),
        CHECK_FAILED);
}

static void only_a_shard_may_leave_tensors_out(void **state) {
    json_auto_t *before = json_pack("{s:o}", "w", usual_tensor());
    assert_ok(check(json_incref(before), json_pack("{s:[], s:{}}", "tensors", "shard")));
    assert_int_equal(check(json_incref(before), json_pack("{s:[]}", "tensors")), CHECK_FAILED);
}

static void weights_alone_are_judged_by_their_error(void **state) {
    assert_ok(
        check_pair(usual_tensor(), json_pack("{s:s, s:f}", "name", "w", "weight_error", 0.0)));
    assert_int_equal(
        check_pair(usual_tensor(), json_pack("{s:s, s:f}", "name", "w", "weight_error", 1e-6)),
        CHECK_FAILED);
}

static void the_worst_of_very_many_are_named(void **state) {
    enum { TENSORS = 100000 };
    json_t *before = json_object(), *now = json_array();
    for (int i = 0; i < TENSORS; i++) {
        short_name_t name = {0};
        name_append(&name, "t%d", i);
        const double error = 2 + (i + TENSORS / 2) % TENSORS;
        json_object_set_new(before, name.text, json_pack("{s:f}", "weight_error", 1.0));
        json_array_append_new(now,
                              json_pack("{s:s, s:f}", "name", name.text, "weight_error", error));
    }
    assert_int_equal(check(before, json_pack("{s:o}", "tensors", now)), CHECK_FAILED);
    assert_non_null(strstr(failure_message(), "100000 got worse:\n  weight_error of t49999:"));
    assert_non_null(strstr(failure_message(), "t49997"));
    assert_non_null(strstr(failure_message(), "and 99997 more"));
}

const struct CMUnitTest baseline_tests[] = {
    cmocka_unit_test(the_usual_tolerances_part_noise_from_a_quarter_more_time),
    cmocka_unit_test(another_cpu_is_compared_and_another_gpu_is_not),
    cmocka_unit_test(only_a_shard_may_leave_tensors_out),
    cmocka_unit_test(weights_alone_are_judged_by_their_error),
    cmocka_unit_test(the_worst_of_very_many_are_named),
    {0}};
