/* Checks Vulkan kernels against the reference GEMM, on the first device.
 * tests/templates/test_vulkan_kernels.py runs these on each driver and subgroup size. A method is a
 * mainloop with an operand type.
 *
 * Usage: vulkan-tests CASE [SHARE SHARES]    A case with many kernels takes only its share. */
#include <stdio.h>
#include <string.h>

#include "gen/vulkan/kernel.h"
#include "runtime/vulkan_session.h"
#include "tests/support/kernel_check.h"
#include "tests/support/unit.h"
#include "tests/templates/space.h"
#include "tests/templates/vulkan/bounds_check.h"
#include "tests/templates/vulkan/fault_injection.h"

typedef struct {
    vulkan_mainloop_t mainloop;
    vulkan_operands_t operands;
} method_t;

static const method_t methods[] = {
    {MAINLOOP_GEMV, OPERANDS_F32},    {MAINLOOP_SIMT, OPERANDS_F32},
    {MAINLOOP_GEMV, OPERANDS_INT8},   {MAINLOOP_SIMT, OPERANDS_INT8},
    {MAINLOOP_COOPMAT, OPERANDS_F16}, {MAINLOOP_COOPMAT, OPERANDS_INT8}};
enum { FLOAT_METHODS = 2, NON_COOPMAT_METHODS = 4, METHODS = COUNT_OF(methods) };

static size_t share, shares = 1;

/* One device with all its features, and one that has only Vulkan 1.1 and so pushes no descriptors.
 */
static rig_t full_featured, core_only;

static int open_rigs(void **state) {
    assert_ok(rig_open(&vulkan_target, fault_injection_backend(), UINT64_MAX, &full_featured));
    assert_ok(rig_open(&vulkan_target, &vulkan_backend, 0, &core_only));
    print_message(
        "subgroups of %u\n",
        ((vulkan_session_t *)full_featured.where.session.state)->properties.subgroup_size);
    return 0;
}

static int close_rigs(void **state) {
    rig_close(&full_featured);
    rig_close(&core_only);
    return 0;
}

static bool is_in_share(size_t number) {
    return number % shares == share;
}

static const architecture_t *arch_for(method_t method) {
    return target_architecture(&vulkan_target,
                               method.mainloop == MAINLOOP_COOPMAT ? "matrix_int8" : "dot");
}

static const rig_t *rig_for(const problem_t *problem) {
    return problem->arch->features ? &full_featured : &core_only;
}

static problem_t problem_named(const char *name, const char *activation_type, size_t n, size_t k,
                               method_t method) {
    problem_t out = {format_named(name), n, k, .arch = arch_for(method)};
    assert_ok(activations_parse(activation_type, &out.activations));
    return out;
}

/* A software driver takes seconds to compile a large tile, so most cases keep to small ones. */
static bool is_small(const unsigned *parameters) {
    static const unsigned max_accumulator_vecs[] = {
        [MAINLOOP_GEMV] = 2, [MAINLOOP_SIMT] = 8, [MAINLOOP_COOPMAT] = 128};
    return parameters[SUBTILE_N_VECS] * parameters[SUBTILE_M] <=
           max_accumulator_vecs[parameters[VULKAN_MAINLOOP]];
}

/* Picks one of the method's candidates: a random small one, or else the cost model's best. */
static bool pick(const problem_t *problem, method_t method, size_t batch, bool small, size_t seed,
                 candidate_t *out) {
    SCOPED(search_space_free) search_space_t space = {0};
    assert_ok(vulkan_generator.search_space(problem, batch, &space));
    rng_t random = {seed};
    size_t seen = 0;
    for (const candidate_t *entry = space.candidates; entry < space.candidates + space.count;
         entry++) {
        if (entry->parameters[VULKAN_MAINLOOP] != method.mainloop ||
            entry->parameters[VULKAN_OPERANDS] != method.operands ||
            (small ? !is_small(entry->parameters) : seen > 0))
            continue;
        if (random_below(&random, ++seen) == 0)
            *out = *entry;
    }
    return seen > 0;
}

static size_t batch_for(method_t method, size_t seed) {
    return method.mainloop == MAINLOOP_GEMV ? 1 + seed % 3 : 45;
}

/* False if the method cannot serve the problem. */
static bool verify_small(const problem_t *problem, method_t method, size_t seed) {
    candidate_t candidate;
    if (!pick(problem, method, batch_for(method, seed), true, seed, &candidate))
        return false;
    assert_ok(verify_candidate(rig_for(problem), problem, &candidate, batch_for(method, seed)));
    return true;
}

static void verify_within_bounds(const problem_t *problem, size_t number) {
    bounds_check_begin(&full_featured);
    assert_true(verify_small(problem, methods[number], number));
    if (!bounds_check_end(&full_featured))
        fail_msg("a kernel for %s went past the end of a buffer",
                 format_name(&problem->format).text);
}

/* int8 operands suit few of the problems, so they get every one that they can. f32 takes the rest,
 * half of them on `core`. */
static void every_pair_of_axes(void **state) {
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    const size_t count = pairwise_problems(problems);
    size_t uses[NON_COOPMAT_METHODS] = {0};
    for (size_t i = share; i < count; i += shares) {
        const size_t position = i / shares, mainloop = position % FLOAT_METHODS;
        problems[i].arch = arch_for(methods[mainloop]);
        const method_t int8 = methods[FLOAT_METHODS + mainloop];
        candidate_t unused;
        const bool takes_int8 = pick(&problems[i], int8, batch_for(int8, i), true, i, &unused);
        const size_t number = takes_int8 ? FLOAT_METHODS + mainloop : mainloop;
        if (!takes_int8 && position / FLOAT_METHODS % 2)
            problems[i].arch = target_architecture(&vulkan_target, "core");
        if (is_sampled(uses[number]++, 5))
            assert_true(verify_small(&problems[i], methods[number], i));
    }
    print_message("%zu, %zu, %zu and %zu of %zu\n", uses[0], uses[1], uses[2], uses[3], count);
    for (size_t i = 0; i < NON_COOPMAT_METHODS; i++)
        assert_true(uses[i] > 0);
}

/* The last coopmat method that can serve the problem, or METHODS if none can. */
static size_t matrix_method_for(const problem_t *problem, size_t seed) {
    candidate_t unused;
    for (size_t number = METHODS - 1; number >= NON_COOPMAT_METHODS; number--)
        if (pick(problem, methods[number], batch_for(methods[number], seed), true, seed, &unused))
            return number;
    return METHODS;
}

/* Few problems suit int8 matrices, so each method's are shared out apart. Where there are more
 * shares than problems, the shares wrap around, so that every one meets both methods. */
static void every_pair_of_axes_on_matrices(void **state) {
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    static size_t suited[METHODS + 1][MAX_PAIRWISE_PROBLEMS];
    const size_t count = pairwise_problems(problems);
    size_t suited_count[METHODS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        problems[i].arch = arch_for(methods[NON_COOPMAT_METHODS]);
        const size_t number = matrix_method_for(&problems[i], i);
        suited[number][suited_count[number]++] = i;
    }
    print_message("%zu suit f16 and %zu int8\n", suited_count[METHODS - 2],
                  suited_count[METHODS - 1]);
    for (size_t number = NON_COOPMAT_METHODS; number < METHODS; number++) {
        assert_true(suited_count[number] > 0);
        for (size_t j = share % max_size(suited_count[number], 1); j < suited_count[number];
             j += shares)
            assert_true(
                verify_small(&problems[suited[number][j]], methods[number], suited[number][j]));
    }
}

/* Each family meets each method that serves it in some share, and each share has every family. */
static void every_family_at_k_16384(void **state) {
    static const char *const families[] = {
        "int4-g32z", "ternary",  "lut4-g64", "sparse24-int8",
        "lowrank-5", "fp8-e4m3", "mx-e2m1",  "int4-g32+outliers,columns=3",
        "bf16"};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const method_t method = methods[(i + share) % NON_COOPMAT_METHODS];
        const problem_t problem = problem_named(
            families[i], method.operands == OPERANDS_INT8 ? "int8" : "float", 19, 16384, method);
        assert_true(verify_small(&problem, method, i) ||
                    verify_small(&problem, (method_t){method.mainloop, OPERANDS_F32}, i));
    }
}

/* Each method meets two-level scales, over several super-blocks and a partial one. */
static void details_of_checkpoints(void **state) {
    static const char *const formats[METHODS] = {
        "int4-g32z,scales=two-level,offsets=float",
        "lut4-g32,scales=two-level,table-bytes=1,gathered",
        "int2-g16z,scales=two-level,offsets=float",
        "int5-g32z,scales=two-level,offsets=float,gathered",
        "int6-g16,scales=two-level,gathered",
        "int3-g32,scales=two-level,gathered"};
    for (size_t i = share; i < METHODS; i += shares) {
        problem_t problem =
            problem_named(formats[i], methods[i].operands == OPERANDS_INT8 ? "int8" : "float", 19,
                          600, methods[i]);
        problem.io_type = methods[i].operands == OPERANDS_F16 ? OPSCOPE_F16 : OPSCOPE_F32;
        verify_within_bounds(&problem, i);
    }
}

/* The tiles that a GPU would start from. */
static void verify_best_estimated(const method_t *first, const method_t *last) {
    for (const method_t *method = first; method < last; method++) {
        const size_t batch = method->mainloop == MAINLOOP_GEMV ? 8 : 512;
        problem_t problem = problem_named(
            "int4-g32", method->operands == OPERANDS_INT8 ? "int8" : "float", 4096, 4096, *method);
        problem.io_type = method->operands == OPERANDS_F16 ? OPSCOPE_F16 : OPSCOPE_F32;
        candidate_t candidate;
        assert_true(pick(&problem, *method, batch, false, 0, &candidate));
        problem.n = 150;
        problem.k = 172;
        if (is_in_share((size_t)(method - first)))
            assert_ok(verify_candidate(&full_featured, &problem, &candidate, 45));
    }
}

static void large_tiles(void **state) {
    verify_best_estimated(methods, methods + NON_COOPMAT_METHODS);
}

static void large_tiles_on_matrices(void **state) {
    verify_best_estimated(methods + NON_COOPMAT_METHODS, methods + METHODS);
}

static void matrices_at_k_16384(void **state) {
    for (size_t i = NON_COOPMAT_METHODS; i < METHODS; i++) {
        const problem_t problem = problem_named("int8", "int8", 19, 16384, methods[i]);
        assert_true(!is_in_share(i) || verify_small(&problem, methods[i], 0));
    }
}

/* With limits so low that every step is cut both ways. */
static void calls_are_cut_to_fit(void **state) {
    static const char *const formats[] = {"lut4-row+outliers,columns=3", "lowrank-40", "int3-g48z"};
    vulkan_session_t *session = full_featured.where.session.state;
    const vulkan_session_t original = *session;
    for (size_t i = 0; i < 2 * COUNT_OF(formats); i++) {
        const method_t method = methods[i % FLOAT_METHODS];
        problem_t problem =
            problem_named(formats[i / 2], i % 3 ? "float" : "int8", 1100, 600, method);
        problem.io_type = (opscope_type)(i % 3);
        const bool cuts_buffers = i % 2 == i / 2 % 2;
        session->max_binding_bytes = cuts_buffers ? 200 << 10 : original.max_binding_bytes;
        session->max_workgroups = cuts_buffers ? original.max_workgroups : 2;
        assert_true(!is_in_share(i) || verify_small(&problem, method, i));
    }
    const problem_t wide = problem_named("f32", "float", 40, 4096, methods[0]);
    const candidate_t untuned = vulkan_generator.untuned(&wide);
    session->max_binding_bytes = 200 << 10;
    assert_int_equal(verify_candidate(&full_featured, &wide, &untuned, 1), CHECK_FAILED);
    assert_non_null(strstr(failure_message(), "binds at once"));
    session->max_binding_bytes = original.max_binding_bytes;
    session->max_workgroups = original.max_workgroups;
}

/* Tiles overhang M, N and K. */
static void within_the_callers_ranges(void **state) {
    static const char *const formats[METHODS] = {"int4-g32z", "lut4-row", "sparse24-int8",
                                                 "int3-g32",  "fp8-e4m3", "int8"};
    for (size_t i = share; i < METHODS; i += shares) {
        const bool is_quantized = methods[i].operands != OPERANDS_F32;
        problem_t problem =
            problem_named(formats[i], is_quantized ? "int8" : "float", 7, 76, methods[i]);
        problem.io_type = (opscope_type)(i % 3);
        verify_within_bounds(&problem, i);
    }
}

static void expect_product(const encoded_t *tensor, const char *activation_type, const float *x,
                           const float *expected) {
    for (size_t i = 0; i < NON_COOPMAT_METHODS; i++) {
        problem_t problem = {tensor->format, tensor->rows, tensor->cols,
                             .arch = arch_for(methods[i])};
        assert_ok(activations_parse(activation_type, &problem.activations));
        candidate_t candidate;
        if (pick(&problem, methods[i], batch_for(methods[i], 0), true, 0, &candidate))
            assert_ok(expect_exactly(&full_featured, &problem, &candidate, tensor, x, expected));
    }
}

/* Through an identity matrix, Y is X as it was quantized. Each X is as near to a tie as f32 allows,
 * so a quotient that is one ulp off shows. */
static void round_near_ties(void) {
    enum { SIDE = 1024 };
    static float x[SIDE], expected[SIDE];
    const format_t dense = format_named("f32");
    SCOPED(encoded_free) encoded_t identity = {0};
    assert_ok(encoded_create(&dense, SIDE, SIDE, &identity));
    rng_t random = {1};
    for (size_t i = 0; i < SIDE; i++) {
        ((float *)identity.parts[0].codes)[i * SIDE + i] = 1;
        x[i] = i % 32 ? x[i - i % 32] / 127 * ((float)random_below(&random, 252) - 125.5f)
                      : 1 + (float)random_uniform(&random);
        expected[i] = x[i];
    }
    activations_round(&(activations_t){ACTIVATIONS_INT8, 32}, expected, SIDE);
    expect_product(&identity, "int8", x, expected);
}

static void known_answers(void **state) {
    multiply_by_all_fp8_codes(expect_product);
    multiply_integer_extremes(expect_product);
    round_near_ties();
}

/* Every problem, however small or odd, has candidates for every batch, with names of their own. */
static void spaces_are_never_empty(void **state) {
    static const size_t shapes[][2] = {{1, 1}, {3, 33}, {64, 10944}, {2880, 2880}, {151936, 896}};
    static const size_t batches[] = {1, 5, 17, 512};
    for (const architecture_t *arch = vulkan_generator.architectures; arch->name; arch++) {
        for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(batches); i++) {
            const size_t *shape = shapes[i % COUNT_OF(shapes)];
            problem_t problem = problem_named("lut4-row", "int8", shape[0], shape[1], methods[0]);
            problem.arch = arch;
            SCOPED(search_space_free) search_space_t space = {0};
            assert_ok(
                vulkan_generator.search_space(&problem, batches[i / COUNT_OF(shapes)], &space));
            assert_true(space.count > 0);
            for (size_t j = 0; j < space.count * space.count; j++)
                if (j / space.count < j % space.count)
                    assert_string_not_equal(space.candidates[j / space.count].name,
                                            space.candidates[j % space.count].name);
        }
    }
}

/* Of a plan with these methods for its two parts. */
static bool has_inexact_sums(method_t base, method_t outliers) {
    problem_t problem = problem_named("int8+outliers,columns=64", "int8", 64, 256, base);
    problem.arch = arch_for(methods[NON_COOPMAT_METHODS]);
    problem.io_type = OPSCOPE_F16;
    candidate_t candidate = {0};
    for (size_t part = 0; part < 2; part++) {
        const method_t method = part ? outliers : base;
        const unsigned tiling[] = {method.mainloop, method.operands, 4, 16, 2, 1, 32, 1};
        memcpy(candidate.parameters + part * VULKAN_PARAMETER_COUNT, tiling, sizeof tiling);
    }
    SCOPED(generated_plan_free) generated_plan_t plan = {0};
    assert_ok(vulkan_generator.emit(&problem, &candidate, embedded_templates, &plan));
    const opscope_step *steps[MAX_STEPS];
    for (size_t i = 0; i < plan.descriptor.step_count; i++)
        steps[i] = &plan.descriptor.steps[i];
    return plan_has_inexact_sums(&vulkan_generator, steps, plan.descriptor.step_count,
                                 problem.arch->features & ~plan.descriptor.unused_features);
}

/* Outliers never have int8 operands, since their X is not quantized. */
static void only_f16_matrices_have_inexact_sums(void **state) {
    for (const method_t *base = methods; base < methods + METHODS; base++)
        for (const method_t *outliers = methods; outliers < methods + METHODS; outliers++)
            if (outliers->operands != OPERANDS_INT8)
                assert_int_equal(has_inexact_sums(*base, *outliers),
                                 base->operands == OPERANDS_F16 ||
                                     outliers->operands == OPERANDS_F16);
}

int main(int argc, char **argv) {
    const struct CMUnitTest cases[] = {cmocka_unit_test(every_pair_of_axes),
                                       cmocka_unit_test(every_pair_of_axes_on_matrices),
                                       cmocka_unit_test(every_family_at_k_16384),
                                       cmocka_unit_test(large_tiles),
                                       cmocka_unit_test(large_tiles_on_matrices),
                                       cmocka_unit_test(calls_are_cut_to_fit),
                                       cmocka_unit_test(matrices_at_k_16384),
                                       cmocka_unit_test(known_answers),
                                       cmocka_unit_test(spaces_are_never_empty),
                                       cmocka_unit_test(within_the_callers_ranges),
                                       cmocka_unit_test(details_of_checkpoints),
                                       cmocka_unit_test(only_f16_matrices_have_inexact_sums)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (argc > 3) {
        share = strtoul(argv[2], NULL, 10);
        shares = strtoul(argv[3], NULL, 10);
    }
    return cmocka_run_group_tests(cases, open_rigs, close_rigs) != 0;
}
