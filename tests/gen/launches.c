/* What the host side does for GPU plans and their weights. Nothing is run. */
#include <math.h>

#include "tests/support/unit.h"
#include "tuner/timing/cuda_estimate.h"
#include "tuner/verify/expected_outputs.h"
#include "tuner/verify/synthetic.h"
#include "weights/layout/packer.h"

static void samples_spread_from_the_first_tile_to_the_ragged_one(void **state) {
    for (size_t n = 1; n < 3000; n += 37) {
        const tile_subset_t sample = tile_subset_of(16, n, 100);
        size_t tiles = 0;
        for (size_t channel = 0; channel < n; channel += 16)
            tiles += tile_subset_has(&sample, channel);
        assert_int_equal(tiles, min_size(divide_up(n, 16), 6));
        assert_true(tile_subset_has(&sample, 0) && tile_subset_has(&sample, n - 1));
    }
    /* Tiles 0, 4 and 9 of 64 columns, by a step with two row tiles, three splits and 32 columns. */
    const tile_subset_t sample = tile_subset_of(64, 600, 1);
    const opscope_step step = {.rows_per_task = 8, .tile_columns = 32, .tile_splits = 3};
    for (size_t task = 0; task < 114; task++)
        assert_int_equal(tile_subset_needs_task(&sample, &step, 9, task),
                         task < 12 || (task >= 48 && task < 60) || task >= 108);
}

static void workspace_counts_each_plan_for_the_tokens_that_it_serves(void **state) {
    const opscope_plan few = {.largest_m = 2, .row_multiple = 1, .workspace_per_row = 1000};
    const opscope_plan some = {.largest_m = 20, .row_multiple = 1};
    const opscope_plan many = {.row_multiple = 1, .workspace_per_row = 10};
    const opscope_plan *const plans[] = {&few, &some, &many};
    opscope_op op = {.plans = plans, .plan_count = 3};
    const size_t sizes[][2] = {{0, 0}, {1, 1127}, {20, 2127}, {100, 2127}, {1000, 10127}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_int_equal(opscope_workspace_size(&op, sizes[i][0]), sizes[i][1]);
    assert_int_equal(opscope_workspace_size(&op, SIZE_MAX / 2), SIZE_MAX);
    op = (opscope_op){.plans = plans + 1, .plan_count = 1};
    assert_int_equal(opscope_workspace_size(&op, 5), 0);
}

static opscope_status note_launch(const opscope_op *op, const opscope_grid *grid,
                                  const opscope_args *args) {
    ((opscope_grid *)op->kernels)[grid->step] = *grid;
    return OPSCOPE_OK;
}

static void only_misaligned_rows_are_realigned(void **state) {
    static const struct {
        size_t m, cols, stride, offset;
        bool is_copied;
    } cases[] = {{2, 8, 8, 0, false}, {2, 8, 16, 16, false}, {1, 8, 9, 0, false},
                 {2, 8, 9, 0, true},  {1, 8, 8, 2, true},    {1, 12, 16, 0, true}};
    _Alignas(64) static char x[128], y[16], workspace[256];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const opscope_slice copy = {OPSCOPE_WORKSPACE, 0, 32};
        const opscope_step realign = {.input = {OPSCOPE_X},
                                      .output = copy,
                                      .rows_per_task = 1,
                                      .column_tasks = 1,
                                      .flags = OPSCOPE_STEP_REALIGNS,
                                      .constants = {cases[i].cols}};
        const opscope_step multiply = {.input = copy, .output = {OPSCOPE_Y}, .rows_per_task = 1};
        const opscope_plan plan = {.io_type = OPSCOPE_F16,
                                   .row_multiple = 1,
                                   .step_count = 2,
                                   .steps = (const opscope_step *[]){&realign, &multiply}};
        opscope_grid launched[2] = {0};
        const opscope_session session = {&(opscope_executor){.launch = note_launch}};
        const opscope_op op = {.session = &session,
                               .n = 1,
                               .k = cases[i].cols,
                               .plans = (const opscope_plan *[]){&plan},
                               .plan_count = 1,
                               .kernels = launched};
        const opscope_args args = {.size = sizeof args,
                                   .m = cases[i].m,
                                   .x = {.pointer = x, .offset = cases[i].offset},
                                   .y.pointer = y,
                                   .workspace.pointer = workspace,
                                   .x_stride = cases[i].stride};
        assert_ok(status_from_runtime(opscope_matmul(&op, &args)));
        assert_int_equal(launched[0].tasks > 0, cases[i].is_copied);
        assert_ptr_equal(launched[1].launch.call.input,
                         cases[i].is_copied ? workspace : x + cases[i].offset);
        assert_int_equal(launched[1].launch.call.input_stride,
                         cases[i].is_copied ? 32 : cases[i].stride);
    }
}

/* Compares the oracle's own outputs for the synthetic tokens, but with one of them off by a
 * fraction of itself. */
static status_t compare_with_error(const expected_outputs_t *expected_outputs, size_t token,
                                   double fraction, unsigned bits) {
    enum { M = 4, N = 3 };
    float y[M * N];
    for (size_t i = 0; i < COUNT_OF(y); i++)
        y[i] = (float)(expected_outputs->products[i] * (i == token * N + 1 ? 1 + fraction : 1));
    return expected_outputs_compare(expected_outputs, &(test_call_t){.m = M}, bits, y);
}

static void narrow_sums_are_allowed_their_own_error_and_no_more(void **state) {
    const format_t fp8 = format_named("fp8-e4m3");
    activations_t activations;
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(expected_outputs_free) expected_outputs_t expected_outputs = {0};
    assert_ok(activations_parse("fp8", &activations));
    assert_ok(synthetic_weights(&fp8, 3, 128, &tensor));
    assert_ok(
        expected_outputs_for_synthetic(&tensor, &activations, OPSCOPE_F32, &expected_outputs));
    /* The largest X by the largest W, where nothing cancels. */
    assert_ok(compare_with_error(&expected_outputs, 2, 0, 24));
    assert_int_equal(compare_with_error(&expected_outputs, 2, 0x1p-11, 24), CHECK_FAILED);
    assert_ok(compare_with_error(&expected_outputs, 2, 0x1p-11, 13));
    assert_int_equal(compare_with_error(&expected_outputs, 2, 0x1p-9, 13), CHECK_FAILED);
}

static void estimates_follow_what_limits_a_kernel(void **state) {
    const gpu_traits_t gpu = {"", 100, 2048, 99 << 10, 100 << 10, 1e9, 1e12, 4e12, 128, 512};
    /* It streams 100 MB of weights, and does nothing else. */
    const step_profile_t stream = {.blocks = 1000,
                                   .busiest_share = 0.01,
                                   .m_tiles = 1,
                                   .block_threads = 256,
                                   .resources.registers = 64,
                                   .counters = {.blocks = 2, .sectors_read = 6250},
                                   .weight_traffic.sectors = 6250};
    const step_estimate_t plain = estimate_step(&stream, &gpu);
    assert_true(plain.resident_blocks == 4 && plain.waves == 3);
    assert_true(fabs(plain.limits[LIMIT_DRAM] / 1e-4 - 1) < 1e-9);
    assert_true(plain.seconds > 1e-4 && plain.seconds < 1.05e-4);

    step_profile_t changed[4] = {stream, stream, stream, stream};
    changed[0].counters.half_multiply_adds = 1 << 25;
    changed[1].counters.shared_wavefronts = 1 << 16;
    changed[2].counters.instructions[PTXSIM_CONVERT] = 1 << 15;
    changed[3].counters.instructions[PTXSIM_CONTROL] = 1 << 15;
    changed[3].resources.spill_load_bytes = 2048;
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        assert_true(estimate_step(&changed[i], &gpu).seconds > 3 * plain.seconds);
    changed[0].shared_bytes = 60 << 10;
    assert_int_equal(estimate_step(&changed[0], &gpu).waves, 10);
}

/* Against ggml's Q4_K, Q6_K, Q4_0 and Q8_0. Time at small M is that of reading the weights. */
static void packed_scales_stay_small(void **state) {
    static const struct {
        const char *name;
        double bits;
    } sources[] = {{"int4-g32z,scales=two-level,offsets=float", 4.5},
                   {"int6-g16,scales=two-level", 6.5625},
                   {"int4-g32", 4.5},
                   {"int8-g32", 8.5}};
    const packer_t *const packers[] = {&panel_packer, &fragment_packer, &strip_packer};
    enum { SIDE = 4096 };
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        const format_t named = format_named(sources[i].name);
        for (size_t j = 0; j < COUNT_OF(packers); j++) {
            const double bits =
                8 * (double)packed_size(packers[j], &named, SIDE, SIDE) / SIDE / SIDE;
            print_message("%s in %s: %.4f bits\n", sources[i].name, packers[j]->layout, bits);
            assert_true(fabs(bits / sources[i].bits - 1) <= 0.15);
        }
    }
}

const struct CMUnitTest launch_tests[] = {
    cmocka_unit_test(packed_scales_stay_small),
    cmocka_unit_test(samples_spread_from_the_first_tile_to_the_ragged_one),
    cmocka_unit_test(workspace_counts_each_plan_for_the_tokens_that_it_serves),
    cmocka_unit_test(only_misaligned_rows_are_realigned),
    cmocka_unit_test(narrow_sums_are_allowed_their_own_error_and_no_more),
    cmocka_unit_test(estimates_follow_what_limits_a_kernel),
    {0}};
