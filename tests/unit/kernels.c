/* Generated kernels against the oracle, compiled and run in this process. */
#include "base/parallel.h"
#include "runtime/cpu.h"
#include "tests/unit/space.h"
#include "tests/unit/trial.h"
#include "tests/unit/unit.h"

static status pick_tile(const problem *subject, random_source *random, candidate *point,
                        size_t *batch) {
    static const size_t batches[] = {1, 3, 8, 64, 512};
    *batch = batches[random_below(random, COUNT_OF(batches))];
    SCOPED(search_space_free) search_space space = {0};
    TRY(cpu_generator.space(subject, *batch, &space));
    if (space.count == 0)
        return FAIL(CHECK_FAILED, "no tile fits M = %zu", *batch);
    *point = space.candidates[random_below(random, space.count)];
    return OK;
}

static status verify_problems(void *context, size_t first, size_t last) {
    const problem *problems = context;
    SCOPED(rig_close) rig cpu = {0};
    TRY(rig_open(&cpu_target, &cpu_backend, UINT64_MAX, &cpu));
    for (size_t i = first; i < last; i++) {
        candidate point = {0};
        size_t batch;
        TRY(pick_tile(&problems[i], &(random_source){i}, &point, &batch));
        TRY(verify_candidate(&cpu, &problems[i], &point, batch));
    }
    return OK;
}

static void every_pair_of_axes_agrees_with_the_oracle(void **state) {
    static problem problems[MOST_POINTS];
    const size_t count = pairwise_problems(problems);
    print_message("%zu problems\n", count);
    assert_true(count >= 180);
    assert_ok(parallel_ranges(count, 1, verify_problems, problems));
}

static size_t runnable_architectures(const architecture **found) {
    size_t count = 0;
    for (const architecture *arch = cpu_generator.architectures; arch->name; arch++)
        if (!(arch->features & ~opscope_cpu_features()))
            found[count++] = arch;
    return count;
}

static void awkward_shapes_get_right_kernels(void **state) {
    static const size_t shapes[][2] = {{3, 1}, {3, 33},     {3, 172},   {3, 4304},
                                       {1, 1}, {64, 10944}, {64, 7392}, {2880, 2880}};
    static const char *const formats[] = {"int4-g32", "int8", "sparse24-int4", "f16"};
    problem problems[COUNT_OF(shapes) * COUNT_OF(formats)];
    const architecture *archs[8];
    const size_t arch_count = runnable_architectures(archs);
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        const size_t *shape = shapes[i / COUNT_OF(formats)];
        problems[i] = (problem){format_named(formats[i % COUNT_OF(formats)]), shape[0], shape[1],
                                .arch = archs[i % 3 ? 0 : arch_count - 1]};
        assert_ok(activations_parse(is_dense(&problems[i].format.base) ? "float" : "int8",
                                    &problems[i].activations));
    }
    assert_ok(parallel_ranges(COUNT_OF(problems), 1, verify_problems, problems));
}

/* Multiplies one row of X by a tensor on each architecture, directly and staged, and checks Y. */
static void expect_product(const encoded *tensor, const char *activation_type, const float *x,
                           const float *wanted) {
    SCOPED(rig_close) rig cpu = {0};
    assert_ok(rig_open(&cpu_target, &cpu_backend, UINT64_MAX, &cpu));
    const architecture *archs[8];
    for (size_t i = 2 * runnable_architectures(archs); i-- > 0;) {
        problem subject = {tensor->format, tensor->rows, tensor->cols, .arch = archs[i / 2]};
        assert_ok(activations_parse(activation_type, &subject.activations));
        SCOPED(search_space_free) search_space space = {0};
        assert_ok(cpu_generator.space(&subject, i % 2 ? 1 : 512, &space));
        assert_ok(expect_exactly(&cpu, &subject, &space.candidates[0], tensor, x, wanted));
    }
}

static void all_fp8_codes_decode_in_kernels(void **state) {
    multiply_by_all_fp8_codes(expect_product);
}

static void integer_sums_never_saturate(void **state) {
    multiply_integer_extremes(expect_product);
}

const struct CMUnitTest kernel_tests[] = {
    cmocka_unit_test(every_pair_of_axes_agrees_with_the_oracle),
    cmocka_unit_test(awkward_shapes_get_right_kernels),
    cmocka_unit_test(all_fp8_codes_decode_in_kernels),
    cmocka_unit_test(integer_sums_never_saturate),
    {0}};
