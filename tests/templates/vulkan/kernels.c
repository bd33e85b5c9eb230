/* Vulkan kernels against the oracle, on the first device. tests/templates/test_vulkan_kernels.py
 * runs these on each driver and subgroup size.
 *
 * Usage: vulkan-tests CASE [SHARE SHARES]    A case with many kernels takes only its share. */
#include <stdio.h>
#include <string.h>

#include "gen/vulkan/kernel.h"
#include "runtime/vulkan_session.h"
#include "tests/support/trial.h"
#include "tests/support/unit.h"
#include "tests/templates/space.h"
#include "tests/templates/vulkan/bounds_check.h"
#include "tests/templates/vulkan/fault_injection.h"

typedef struct {
    vulkan_mainloop_t loop;
    vulkan_operands_t operands;
} method_t;

static const method_t methods[] = {
    {MAINLOOP_GEMV, OPERANDS_F32},    {MAINLOOP_SIMT, OPERANDS_F32},
    {MAINLOOP_GEMV, OPERANDS_INT8},   {MAINLOOP_SIMT, OPERANDS_INT8},
    {MAINLOOP_COOPMAT, OPERANDS_F16}, {MAINLOOP_COOPMAT, OPERANDS_INT8}};
enum { FLOAT_METHODS = 2, PLAIN_METHODS = 4, METHODS = COUNT_OF(methods) };

static size_t share, shares = 1;

/* One device with all its features, and one that has only Vulkan 1.1 and so pushes no descriptors.
 */
static rig_t full, bare;

static int open_rigs(void **state) {
    assert_ok(rig_open(&vulkan_target, planting_backend(), UINT64_MAX, &full));
    assert_ok(rig_open(&vulkan_target, &vulkan_backend, 0, &bare));
    print_message("subgroups of %u\n",
                  ((vulkan_session_t *)full.where.session.state)->properties.subgroup_size);
    return 0;
}

static int close_rigs(void **state) {
    rig_close(&full);
    rig_close(&bare);
    return 0;
}

static bool is_ours(size_t number) {
    return number % shares == share;
}

static const architecture_t *arch_for(method_t how) {
    return target_architecture(&vulkan_target,
                               how.loop == MAINLOOP_COOPMAT ? "matrix_int8" : "dot");
}

static const rig_t *rig_for(const problem_t *problem) {
    return problem->arch->features ? &full : &bare;
}

static problem_t problem_named(const char *name, const char *activation_type, size_t rows,
                               size_t cols, method_t how) {
    problem_t out = {format_named(name), rows, cols, .arch = arch_for(how)};
    assert_ok(activations_parse(activation_type, &out.activations));
    return out;
}

/* A software driver takes seconds to compile a large tile, so most trials keep to small ones. */
static bool is_small(const unsigned *parameters) {
    static const unsigned max_sums[] = {
        [MAINLOOP_GEMV] = 2, [MAINLOOP_SIMT] = 8, [MAINLOOP_COOPMAT] = 128};
    return parameters[SUBTILE_N_VECS] * parameters[SUBTILE_M] <=
           max_sums[parameters[VULKAN_MAINLOOP]];
}

/* A random one of the method's candidates that are small, or if not `small`, the likeliest. */
static bool pick(const problem_t *problem, method_t how, size_t batch, bool small, size_t seed,
                 candidate_t *out) {
    SCOPED(search_space_free) search_space_t space = {0};
    assert_ok(vulkan_generator.search_space(problem, batch, &space));
    rng_t random = {seed};
    size_t seen = 0;
    for (const candidate_t *each = space.candidates; each < space.candidates + space.count;
         each++) {
        if (each->parameters[VULKAN_MAINLOOP] != how.loop ||
            each->parameters[VULKAN_OPERANDS] != how.operands ||
            (small ? !is_small(each->parameters) : seen > 0))
            continue;
        if (random_below(&random, ++seen) == 0)
            *out = *each;
    }
    return seen > 0;
}

static size_t batch_for(method_t how, size_t seed) {
    return how.loop == MAINLOOP_GEMV ? 1 + seed % 3 : 45;
}

/* False if the method cannot serve the problem. */
static bool verify_small(const problem_t *problem, method_t how, size_t seed) {
    candidate_t point;
    if (!pick(problem, how, batch_for(how, seed), true, seed, &point))
        return false;
    assert_ok(verify_candidate(rig_for(problem), problem, &point, batch_for(how, seed)));
    return true;
}

static void verify_within_bounds(const problem_t *problem, size_t number) {
    bounds_begin(&full);
    assert_true(verify_small(problem, methods[number], number));
    if (!bounds_end(&full))
        fail_msg("a kernel for %s went past the end of a buffer",
                 format_name(&problem->format).text);
}

/* Bytes serve few of the problems, so they get each that they can. Floats take the rest, half of
 * them on the fallback. */
static void every_pair_of_axes(void **state) {
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    const size_t count = pairwise_problems(problems);
    size_t uses[PLAIN_METHODS] = {0};
    for (size_t i = share; i < count; i += shares) {
        const size_t turn = i / shares, loop = turn % FLOAT_METHODS;
        problems[i].arch = arch_for(methods[loop]);
        const method_t bytes = methods[FLOAT_METHODS + loop];
        candidate_t unused;
        const bool takes_bytes = pick(&problems[i], bytes, batch_for(bytes, i), true, i, &unused);
        const size_t number = takes_bytes ? FLOAT_METHODS + loop : loop;
        if (!takes_bytes && turn / FLOAT_METHODS % 2)
            problems[i].arch = target_architecture(&vulkan_target, "core");
        if (is_sampled(uses[number]++, 5))
            assert_true(verify_small(&problems[i], methods[number], i));
    }
    print_message("%zu, %zu, %zu and %zu of %zu\n", uses[0], uses[1], uses[2], uses[3], count);
    for (size_t i = 0; i < PLAIN_METHODS; i++)
        assert_true(uses[i] > 0);
}

/* Few problems suit int8 matrices, so each method's are shared out apart. */
static void every_pair_of_axes_on_matrices(void **state) {
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    const size_t count = pairwise_problems(problems);
    size_t suited[METHODS] = {0}, uses[METHODS] = {0};
    for (size_t i = 0; i < count; i++) {
        problems[i].arch = arch_for(methods[PLAIN_METHODS]);
        candidate_t unused;
        size_t which = METHODS - 1;
        while (which >= PLAIN_METHODS &&
               !pick(&problems[i], methods[which], batch_for(methods[which], i), true, i, &unused))
            which--;
        if (which < PLAIN_METHODS || suited[which]++ % shares != share)
            continue;
        assert_true(verify_small(&problems[i], methods[which], i));
        uses[which]++;
    }
    print_message("%zu on f16 and %zu on int8\n", uses[METHODS - 2], uses[METHODS - 1]);
    assert_true(uses[METHODS - 2] > 0 && uses[METHODS - 1] > 0);
}

/* Each family meets each method that serves it in some share, and each share has every family. */
static void every_family_at_k_16384(void **state) {
    static const char *const families[] = {
        "int4-g32z", "ternary",  "lut4-g64", "sparse24-int8",
        "lowrank-5", "fp8-e4m3", "mx-e2m1",  "int4-g32+outliers,columns=3",
        "bf16"};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const method_t how = methods[(i + share) % PLAIN_METHODS];
        const problem_t problem = problem_named(
            families[i], how.operands == OPERANDS_INT8 ? "int8" : "float", 19, 16384, how);
        assert_true(verify_small(&problem, how, i) ||
                    verify_small(&problem, (method_t){how.loop, OPERANDS_F32}, i));
    }
}

/* Each method meets two-level scales, over several outer groups and a ragged one. */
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
static void verify_likeliest(const method_t *first, const method_t *last) {
    for (const method_t *how = first; how < last; how++) {
        const size_t batch = how->loop == MAINLOOP_GEMV ? 8 : 512;
        problem_t problem = problem_named(
            "int4-g32", how->operands == OPERANDS_INT8 ? "int8" : "float", 4096, 4096, *how);
        problem.io_type = how->operands == OPERANDS_F16 ? OPSCOPE_F16 : OPSCOPE_F32;
        candidate_t point;
        assert_true(pick(&problem, *how, batch, false, 0, &point));
        problem.n = 150;
        problem.k = 172;
        if (is_ours((size_t)(how - first)))
            assert_ok(verify_candidate(&full, &problem, &point, 45));
    }
}

static void large_tiles(void **state) {
    verify_likeliest(methods, methods + PLAIN_METHODS);
}

static void large_tiles_on_matrices(void **state) {
    verify_likeliest(methods + PLAIN_METHODS, methods + METHODS);
}

static void matrices_at_k_16384(void **state) {
    for (size_t i = PLAIN_METHODS; i < METHODS; i++) {
        const problem_t problem = problem_named("int8", "int8", 19, 16384, methods[i]);
        assert_true(!is_ours(i) || verify_small(&problem, methods[i], 0));
    }
}

/* With limits so low that every step is cut both ways. */
static void calls_are_cut_to_fit(void **state) {
    static const char *const formats[] = {"lut4-row+outliers,columns=3", "lowrank-40", "int3-g48z"};
    vulkan_session_t *session = full.where.session.state;
    const vulkan_session_t usual = *session;
    for (size_t i = 0; i < 2 * COUNT_OF(formats); i++) {
        const method_t how = methods[i % FLOAT_METHODS];
        problem_t problem = problem_named(formats[i / 2], i % 3 ? "float" : "int8", 1100, 600, how);
        problem.io_type = (opscope_type)(i % 3);
        const bool cuts_buffers = i % 2 == i / 2 % 2;
        session->max_binding_bytes = cuts_buffers ? 200 << 10 : usual.max_binding_bytes;
        session->max_workgroups = cuts_buffers ? usual.max_workgroups : 2;
        assert_true(!is_ours(i) || verify_small(&problem, how, i));
    }
    const problem_t wide = problem_named("f32", "float", 40, 4096, methods[0]);
    const candidate_t untuned = vulkan_generator.untuned(&wide);
    session->max_binding_bytes = 200 << 10;
    assert_int_equal(verify_candidate(&full, &wide, &untuned, 1), CHECK_FAILED);
    assert_non_null(strstr(failure_message(), "binds at once"));
    session->max_binding_bytes = usual.max_binding_bytes;
    session->max_workgroups = usual.max_workgroups;
}

/* Tiles hang over the rows, the columns and the tokens. */
static void within_the_callers_ranges(void **state) {
    static const char *const formats[METHODS] = {"int4-g32z", "lut4-row", "sparse24-int8",
                                                 "int3-g32",  "fp8-e4m3", "int8"};
    for (size_t i = share; i < METHODS; i += shares) {
        const bool is_rounded = methods[i].operands != OPERANDS_F32;
        problem_t problem =
            problem_named(formats[i], is_rounded ? "int8" : "float", 7, 76, methods[i]);
        problem.io_type = (opscope_type)(i % 3);
        verify_within_bounds(&problem, i);
    }
}

static void expect_product(const encoded_t *tensor, const char *activation_type, const float *x,
                           const float *wanted) {
    for (size_t i = 0; i < PLAIN_METHODS; i++) {
        problem_t problem = {tensor->format, tensor->rows, tensor->cols,
                             .arch = arch_for(methods[i])};
        assert_ok(activations_parse(activation_type, &problem.activations));
        candidate_t point;
        if (pick(&problem, methods[i], batch_for(methods[i], 0), true, 0, &point))
            assert_ok(expect_exactly(&full, &problem, &point, tensor, x, wanted));
    }
}

/* Through an identity matrix, Y is X as it was rounded. Each X is as near to a tie as f32 allows,
 * so a quotient that is one ulp off shows. */
static void round_near_ties(void) {
    enum { SIDE = 1024 };
    static float x[SIDE], wanted[SIDE];
    const format_t dense = format_named("f32");
    SCOPED(encoded_free) encoded_t identity = {0};
    assert_ok(encoded_create(&dense, SIDE, SIDE, &identity));
    rng_t random = {1};
    for (size_t i = 0; i < SIDE; i++) {
        ((float *)identity.parts[0].codes)[i * SIDE + i] = 1;
        x[i] = i % 32 ? x[i - i % 32] / 127 * ((float)random_below(&random, 252) - 125.5f)
                      : 1 + (float)random_uniform(&random);
        wanted[i] = x[i];
    }
    activations_round(&(activations_t){ACTIVATIONS_INT8, 32}, wanted, SIDE);
    expect_product(&identity, "int8", x, wanted);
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

int main(int argc, char **argv) {
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(every_pair_of_axes),      cmocka_unit_test(every_pair_of_axes_on_matrices),
        cmocka_unit_test(every_family_at_k_16384), cmocka_unit_test(large_tiles),
        cmocka_unit_test(large_tiles_on_matrices), cmocka_unit_test(calls_are_cut_to_fit),
        cmocka_unit_test(matrices_at_k_16384),     cmocka_unit_test(known_answers),
        cmocka_unit_test(spaces_are_never_empty),  cmocka_unit_test(within_the_callers_ranges),
        cmocka_unit_test(details_of_checkpoints)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (argc > 3) {
        share = strtoul(argv[2], NULL, 10);
        shares = strtoul(argv[3], NULL, 10);
    }
    return cmocka_run_group_tests(cases, open_rigs, close_rigs) != 0;
}
