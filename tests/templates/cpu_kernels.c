/* Generated kernels against the oracle, on every instruction set. */
#include <math.h>
#include <string.h>
#include <sys/resource.h>

#include "base/parallel.h"
#include "gen/cpu/kernel.h"
#include "tests/support/families.h"
#include "tests/templates/cpus.h"
#include "tests/templates/space.h"

#include "tests/support/unit.h"

static bool is_native(const architecture_t *arch) {
    return !(arch->features & ~opscope_cpu_features());
}

/* Roughly how long it takes to compile, and to verify under an emulator. */
static unsigned compile_cost(const candidate_t *candidate) {
    const unsigned *values = candidate->parameters;
    return (values[PARAM_MR] + 2) * values[PARAM_NR_VECTORS] * values[PARAM_MAX_SEGMENT_K] +
           values[PARAM_MC];
}

/* A random tile. To save time, all but AVX2 mostly take the cheapest of several. */
static status_t pick_tile(const problem_t *problem, rng_t *random, candidate_t *candidate,
                          size_t *batch) {
    static const size_t batches[] = {1, 3, 8, 64, 512};
    *batch = batches[random_below(random, COUNT_OF(batches))];
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(cpu_generator.search_space(problem, *batch, &space));
    if (space.count == 0)
        return FAIL(CHECK_FAILED, "no tile fits M = %zu", *batch);
    const bool takes_any_tile =
        strcmp(problem->arch->name, "avx2") == 0 || random_below(random, 8) == 0;
    for (size_t draw = 0; draw < (takes_any_tile ? 1 : 8); draw++) {
        const candidate_t *drawn = &space.candidates[random_below(random, space.count)];
        if (draw == 0 || compile_cost(drawn) < compile_cost(candidate))
            *candidate = *drawn;
    }
    return OK;
}

static status_t verify_problems(void *context, size_t first, size_t last) {
    const problem_t *problems = context;
    for (size_t i = first; i < last; i++) {
        SCOPED(rig_close) rig_t cpu = {0};
        TRY(rig_open_for(problems[i].arch, &cpu));
        candidate_t candidate = {0};
        size_t batch;
        problem_t problem = problems[i];
        rng_t random = {i};
        TRY(pick_tile(&problem, &random, &candidate, &batch));
        problem.is_open = random_below(&random, 3) == 0;
        TRY(verify_candidate(&cpu, &problem, &candidate, batch));
    }
    return OK;
}

enum { MAX_ARCHITECTURES = 8 };

static size_t list_architectures(bool only_native, const architecture_t **out) {
    size_t count = 0;
    for (const architecture_t *arch = cpu_architectures; arch->name; arch++)
        if (only_native ? is_native(arch) : can_try(arch))
            out[count++] = arch;
    return count;
}

/* What each instruction set must cover: every value map; every operand class with each way to
 * decode, dense and 2:4; and every way to scale, to read X and to quantize it. */
enum { TRAITS = 5, TRAIT_VALUES = 1 << 14 };
typedef bool trait_set_t[TRAITS][TRAIT_VALUES];

static size_t new_traits(trait_set_t covered, problem_t problem, const architecture_t *arch,
                         bool mark) {
    problem.arch = arch;
    const candidate_t any = cpu_untuned(&problem);
    cpu_kernel_t parts[MAX_PARTS];
    cpu_kernels(&problem, &any, parts);
    const encoding_t *encoding = &parts->shape.encoding;
    const size_t is_float = parts->operands == FLOAT_OPERANDS;
    const size_t traits[TRAITS] = {
        encoding->map | encoding->ternary << 2 | parts->layout.table_bytes << 3 |
            (encoding->bits + 8 * encoding->exponent_bits) << 6,
        encoding->map | parts->layout.table << 2 | parts->operands << 4 | encoding->sparse << 7 |
            is_wide_float(encoding) << 8,
        is_float | encoding->offsets << 1 | encoding->scale_type << 3,
        is_float | encoding->gathered << 1 | encoding->column_scaled << 2 |
            (problem.format.structure == STRUCTURE_OUTLIERS) << 3,
        problem.activations.kind | problem.io_type << 3};
    size_t count = 0;
    for (size_t i = 0; i < TRAITS; i++) {
        assert_true(traits[i] < TRAIT_VALUES);
        count += !covered[i][traits[i]];
        covered[i][traits[i]] |= mark;
    }
    return count;
}

/* Those that --arch can name here, which leaves out the other family's portable one. */
static size_t list_named_architectures(const architecture_t **out) {
    size_t count = 0;
    for (const architecture_t *arch = cpu_architectures; arch->name; arch++)
        if (can_try(arch) && target_architecture(&cpu_target, arch->name) == arch)
            out[count++] = arch;
    return count;
}

/* With default activations, on a ragged shape. */
static problem_t named_problem(size_t index, const architecture_t *arch) {
    problem_t problem = {family(index), 19, 133, .arch = arch};
    assert_ok(activations_parse(is_integer_valued(&problem.format.base) ? "int8" : "float",
                                &problem.activations));
    return problem;
}

/* In the sample, each format meets a third of the instruction sets. */
static void every_format_verifies_on_every_instruction_set(void **state) {
    static problem_t problems[COUNT_OF(families) * MAX_ARCHITECTURES];
    const architecture_t *archs[MAX_ARCHITECTURES];
    size_t count = 0;
    for (size_t a = list_named_architectures(archs); a-- > 0;)
        for (size_t i = 0; i < COUNT_OF(families); i++)
            if (is_sampled(a + i, 3))
                problems[count++] = named_problem(i, archs[a]);
    assert_ok(parallel_ranges(count, 1, verify_problems, problems));
}

/* Each problem goes to the instruction set where it covers the most new traits, and is then
 * repeated on any that still lacks one of its traits. Returns the new count. */
static size_t share_among_architectures(problem_t problems[MAX_PAIRWISE_PROBLEMS], size_t count) {
    static trait_set_t covered[MAX_ARCHITECTURES];
    const architecture_t *archs[MAX_ARCHITECTURES] = {0};
    const size_t arch_count = list_named_architectures(archs);
    for (size_t a = 0; a < arch_count; a++)
        for (size_t i = 0; i < COUNT_OF(families); i++)
            new_traits(covered[a], named_problem(i, archs[a]), archs[a], true);
    for (size_t i = 0; i < count; i++) {
        size_t best = 0, best_gain = 0;
        for (size_t turn = i + arch_count; turn > i; turn--) {
            const size_t a = turn % arch_count,
                         gain = new_traits(covered[a], problems[i], archs[a], false);
            best = gain >= best_gain ? a : best;
            best_gain = max_size(best_gain, gain);
        }
        problems[i].arch = archs[best];
        new_traits(covered[best], problems[i], archs[best], true);
    }
    size_t total = count;
    for (size_t i = 0; i < count * arch_count; i++) {
        const size_t a = i / count;
        if (!new_traits(covered[a], problems[i % count], archs[a], true))
            continue;
        assert_true(total < MAX_PAIRWISE_PROBLEMS);
        problems[total] = problems[i % count];
        problems[total++].arch = archs[a];
    }
    return total;
}

static void every_pair_of_axes_agrees_with_the_oracle(void **state) {
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    const size_t pairs = pairwise_problems(problems),
                 count = share_among_architectures(problems, pairs);
    print_message("%zu problems, and %zu repeated\n", pairs, count - pairs);
    assert_true(pairs >= 180);
    size_t taken = 0;
    for (size_t i = 0; i < count; i++)
        if (is_sampled(i, 5))
            problems[taken++] = problems[i];
    assert_ok(parallel_ranges(taken, 1, verify_problems, problems));
}

static void awkward_shapes_get_right_kernels(void **state) {
    static const size_t shapes[][2] = {{3, 1}, {3, 33},     {3, 172},   {3, 4304},
                                       {1, 1}, {64, 10944}, {64, 7392}, {2880, 2880}};
    static const char *const formats[] = {"int4-g32", "int8", "sparse24-int4", "f16"};
    problem_t problems[COUNT_OF(shapes) * COUNT_OF(formats)];
    const architecture_t *archs[MAX_ARCHITECTURES];
    const size_t arch_count = list_architectures(true, archs);
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        const size_t *shape = shapes[i / COUNT_OF(formats)];
        problems[i] = (problem_t){format_named(formats[i % COUNT_OF(formats)]), shape[0], shape[1],
                                  .arch = archs[i % 3 ? 0 : arch_count - 1]};
        assert_ok(activations_parse(is_wide_float(&problems[i].format.base) ? "float" : "int8",
                                    &problems[i].activations));
    }
    assert_ok(parallel_ranges(COUNT_OF(problems), 1, verify_problems, problems));
}

/* Four streams of 5, 6 or 7 panels overlap in different ways, and the last span ends 1 to 3 blocks
 * past K. Weights end at a guard page. */
static void streams_may_overlap_and_spans_pass_k(void **state) {
    static const char *const formats[] = {"int4", "int8", "ternary-g256"};
    const architecture_t *archs[MAX_ARCHITECTURES];
    list_architectures(true, archs);
    SCOPED(rig_close) rig_t cpu = {0};
    assert_ok(rig_open_for(archs[0], &cpu));
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        problem_t problem = {format_named(formats[i]), 65 + 20 * i, 129 + 40 * i, .arch = archs[0]};
        assert_ok(activations_parse("int8-row", &problem.activations));
        candidate_t candidate = cpu_untuned(&problem);
        candidate.parameters[PARAM_NR_VECTORS] = archs[0]->cpu->lanes == PANEL_N ? 4 : 8;
        candidate.parameters[PARAM_MAX_SEGMENT_K] = MAX_SPAN_K;
        candidate.parameters[PARAM_PREDECODE] = i != 1;
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 3));
        problem.is_open = true;
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 3));
        problem.n = 1 + 16 * i; /* fewer panels than streams */
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 3));
    }
}

/* On the hardware or the stand-in; the test is skipped if there is neither. */
static const architecture_t *open_named(const char *name, rig_t *cpu) {
    const architecture_t *arch = target_architecture(&cpu_target, name);
    if (!can_try(arch))
        skip_because("absent hardware: an x86-64 CPU with AVX2");
    assert_ok(rig_open_for(arch, cpu));
    return arch;
}

static const architecture_t *open_avx512(rig_t *cpu) {
    return open_named("avx512", cpu);
}

static cpu_kernel_t first_kernel(const problem_t *problem, const candidate_t *candidate) {
    cpu_kernel_t parts[MAX_PARTS];
    cpu_kernels(problem, candidate, parts);
    return parts[0];
}

/* A KC block of 4 KiB holds a few spans, so a partial sum may cover part of it, all of it, or part
 * of its scale's range, and K ends within one. */
static void deferred_scales_verify_across_flushes_and_kc_blocks(void **state) {
    static const struct {
        const char *format, *activations;
        unsigned max_segment_k;
        deferred_scale_t deferred;
    } cases[] = {{"int4-g32", "int8", 32, NO_SCALE_DEFERRED},
                 {"int8", "int8-row", 32, X_SCALE_DEFERRED},
                 {"int4-g128z", "int8", 32, W_SCALE_DEFERRED},
                 {"int3-g96", "int8", 32, W_SCALE_DEFERRED},
                 {"int4-g32z,offsets=float", "int8-b256", 32, X_SCALE_DEFERRED},
                 {"int4-g128z,offsets=float", "int8", 32, NO_SCALE_DEFERRED},
                 {"int6-g16,scales=two-level", "int8", 32, X_SCALE_DEFERRED},
                 {"int2-g256", "int8-b256", 128, X_SCALE_DEFERRED},
                 {"sparse24-int4-g128z", "int8", 32, W_SCALE_DEFERRED},
                 {"sparse24-int8", "int8-b256", 64, X_SCALE_DEFERRED}};
    SCOPED(rig_close) rig_t cpu = {0};
    const architecture_t *arch = open_avx512(&cpu);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        if (!is_sampled(i, 3))
            continue;
        problem_t problem = {format_named(cases[i / 2].format), 21, 650, .arch = arch};
        assert_ok(activations_parse(cases[i / 2].activations, &problem.activations));
        const candidate_t candidate = {
            .parameters = {[PARAM_MR] = 2,
                           [PARAM_NR_VECTORS] = 2,
                           [PARAM_MC] = 16,
                           [PARAM_PREDECODE] = i % 2,
                           [PARAM_KC_KIB] = 4,
                           [PARAM_MAX_SEGMENT_K] = cases[i / 2].max_segment_k,
                           [PARAM_PREFETCH_BYTES] = PACED_PREFETCH}};
        assert_true(first_kernel(&problem, &candidate).has_partial_sums);
        assert_int_equal(first_kernel(&problem, &candidate).deferred, cases[i / 2].deferred);
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 5));
    }
}

static candidate_t winograd_tile(unsigned mr, unsigned max_segment_k) {
    return (candidate_t){.parameters = {[PARAM_MR] = mr,
                                        [PARAM_NR_VECTORS] = 2,
                                        [PARAM_MC] = 16,
                                        [PARAM_PREDECODE] = PREDECODE_PAIRED,
                                        [PARAM_KC_KIB] = 8,
                                        [PARAM_MAX_SEGMENT_K] = max_segment_k,
                                        [PARAM_PREFETCH_BYTES] = PACED_PREFETCH}};
}

/* With each length of segment, each scale that can cover one, and a K that ends within one. */
static void winograd_kernels_verify_and_lead_the_space(void **state) {
    static const struct {
        const char *format, *activations;
        unsigned max_segment_k;
    } cases[] = {{"ternary", "int8-row", 128},
                 {"ternary-g128", "int8-b256", 128},
                 {"ternary-g256", "int8-b256", 64},
                 {"int4-g32", "int8", 32},
                 {"int4-g128z", "int8", 32},
                 {"int3-g64z", "int8-b256", 64},
                 {"int4-g32z,offsets=float", "int8", 32},
                 {"int5-g32z,scales=two-level,offsets=float", "int8-b256", 32}};
    SCOPED(rig_close) rig_t cpu = {0};
    const architecture_t *arch = open_avx512(&cpu);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        problem_t problem = {format_named(cases[i].format), 21, 650, .arch = arch,
                             .is_open = i % 3 == 0};
        assert_ok(activations_parse(cases[i].activations, &problem.activations));
        const candidate_t candidate = winograd_tile(2 + i % 2, cases[i].max_segment_k);
        assert_true(first_kernel(&problem, &candidate).winograd);
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 5));

        problem.n = problem.k = 4096;
        SCOPED(search_space_free) search_space_t space = {0};
        assert_ok(cpu_generator.search_space(&problem, 128, &space));
        assert_true(first_kernel(&problem, &space.candidates[0]).winograd);
    }
}

/* X is near 127 and -127 in every proportion, so that it is clipped with either sign, or just
 * escapes. In the first four channels, it meets both ends of the codes at its own k and at its
 * partner's. */
static void expect_exact_pairs(const char *format, const char *activations, unsigned max_code,
                               unsigned max_segment_k) {
    enum { N = 18, K = 9 * 128 };
    SCOPED(rig_close) rig_t cpu = {0};
    problem_t problem = {format_named(format), N, K, .arch = open_avx512(&cpu)};
    assert_ok(activations_parse(activations, &problem.activations));
    rng_t random = {1};
    float x[K], expected[N] = {0};
    for (size_t k = 0; k < K; k++) {
        const int magnitude = 127 - (k % 32 == 31 ? 0 : (int)random_below(&random, max_code + 1));
        x[k] = (float)(random_below(&random, 8) < k / 128 ? magnitude : -magnitude);
    }
    SCOPED(encoded_free) encoded_t tensor = {0};
    assert_ok(encoded_create(&problem.format, N, K, &tensor));
    for (size_t channel = 0; channel < N; channel++) {
        tensor.parts[0].scales[channel] = 1;
        for (size_t k = 0; k < K; k++) {
            const size_t code = channel < 4 ? (channel >> k / 4 % 2 & 1) * max_code
                                            : random_below(&random, max_code + 1);
            tensor.parts[0].codes[channel * K + k] = (uint8_t)code;
            expected[channel] += x[k] * (float)((int)code - zero_code(&problem.format.base));
        }
    }
    const candidate_t candidate = winograd_tile(2, max_segment_k);
    assert_true(first_kernel(&problem, &candidate).winograd);
    assert_ok(expect_exactly(&cpu, &problem, &candidate, &tensor, x, expected));
}

static void winograd_sums_are_exact_at_the_extremes(void **state) {
    expect_exact_pairs("ternary", "int8-row", 2, 128);
    expect_exact_pairs("int4", "int8", 15, 32);
    expect_exact_pairs("int5", "int8-b256", 31, 64);
}

static void mx_scales_verify_as_exponents(void **state) {
    SCOPED(rig_close) rig_t cpu = {0};
    problem_t problem = {format_named("mx-e2m1"), 21, 650, .arch = open_avx512(&cpu)};
    assert_ok(activations_parse("int8", &problem.activations));
    candidate_t candidate = winograd_tile(3, 32);
    candidate.parameters[PARAM_PREDECODE] = true;
    assert_true(first_kernel(&problem, &candidate).scales_as_exponents);
    assert_ok(verify_candidate(&cpu, &problem, &candidate, 5));
}

/* Every layout and length of table that dequantize/lut_permute.h takes. */
static void permuted_tables_verify(void **state) {
    static const char *const formats[] = {
        "lut3", "mx-e2m1", "lut4,table-bytes=3", "lut5,table-bytes=2",
        "lut6", "lut7",    "sparse24-lut8"};
    SCOPED(rig_close) rig_t cpu = {0};
    const architecture_t *arch = open_avx512(&cpu);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const problem_t problem = {format_named(formats[i]), 21, 133, .arch = arch};
        const candidate_t candidate = cpu_untuned(&problem);
        assert_true(first_kernel(&problem, &candidate).permutes_table);
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 2));
    }
}

static void float_sums_take_their_groups_scales(void **state) {
    static const char *const formats[] = {"mx-e4m3", "int4-g128z", "sparse24-lut4-g64"};
    SCOPED(rig_close) rig_t cpu = {0};
    const architecture_t *arch = open_avx512(&cpu);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const problem_t problem = {format_named(formats[i]), 21, 300, .arch = arch};
        candidate_t candidate = cpu_untuned(&problem);
        candidate.parameters[PARAM_MR] = 1 + i % 2;
        candidate.parameters[PARAM_NR_VECTORS] = 2;
        assert_true(first_kernel(&problem, &candidate).scale_after_sum);
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 3));
    }
}

static void every_format_verifies_with_bf16_activations(void **state) {
    const architecture_t *arch = target_architecture(&cpu_target, "avx512-bf16");
    if (!can_try(arch))
        skip_because("absent hardware: an x86-64 CPU with AVX2");
    problem_t problems[COUNT_OF(families)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (is_sampled(i, 3))
            problems[count++] =
                (problem_t){family(i), 51, 333, {ACTIVATIONS_BF16}, (opscope_type)(i % 3), arch};
    assert_ok(parallel_ranges(count, 1, verify_problems, problems));
}

/* A KC block of 4 KiB holds a few spans, so groups end within one, with one, and after several. */
static candidate_t short_kc_tile(unsigned mr, bool predecode) {
    return (candidate_t){.parameters = {[PARAM_MR] = mr,
                                        [PARAM_NR_VECTORS] = 2,
                                        [PARAM_MC] = 16,
                                        [PARAM_PREDECODE] = predecode,
                                        [PARAM_KC_KIB] = 4,
                                        [PARAM_MAX_SEGMENT_K] = 32,
                                        [PARAM_PREFETCH_BYTES] = PACED_PREFETCH}};
}

/* Each way to decode for vdpbf16ps, each layout of table for VBMI, and what must take neither. */
static void bf16_products_and_byte_planes_verify(void **state) {
    static const struct {
        const char *format, *activations;
        bool bf16_dot, byte_planes;
    } cases[] = {{"bf16", "bf16", true, false},
                 {"sparse24-bf16", "bf16", true, false},
                 {"lowrank-9,factors=bf16", "bf16", true, false},
                 {"fp8-e4m3-b128", "bf16", true, true},
                 {"sparse24-fp8-e5m2", "bf16", true, true},
                 {"mx-e4m3", "bf16", true, true},
                 {"mx-e3m2", "bf16", true, true},
                 {"mx-e5m1", "bf16", true, true},
                 {"int8", "bf16", true, true},
                 {"int3-g96", "bf16", true, true},
                 {"sparse24-int4-g64", "bf16", true, true},
                 {"lut3,table-bytes=2", "bf16", true, true},
                 {"lut8,table-bytes=2", "bf16", true, true},
                 {"int8-g128z", "bf16", true, false},
                 {"lut4-row,table-bytes=2", "bf16", true, false},
                 {"mx-e2m1", "bf16", true, false},
                 {"f16", "bf16", false, false},
                 {"int4-g16", "bf16", false, false},
                 {"int4-g32z,offsets=float", "bf16", false, false},
                 {"lut6,table-bytes=3", "bf16", false, true},
                 {"lut5,table-bytes=2", "float", false, true},
                 {"lut6-g32", "float", false, true},
                 {"lut7", "float", false, true},
                 {"sparse24-lut8", "float", false, true},
                 {"mx-e2m2", "float", false, true},
                 {"fp8-e5m2", "fp8", false, true}};
    SCOPED(rig_close) rig_t cpu = {0};
    const architecture_t *arch = open_named("avx512-bf16", &cpu);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        problem_t problem = {format_named(cases[i / 2].format), 21, 650, .arch = arch};
        assert_ok(activations_parse(cases[i / 2].activations, &problem.activations));
        const candidate_t candidate = short_kc_tile(1 + i % 5, i % 2);
        assert_int_equal(first_kernel(&problem, &candidate).bf16_dot, cases[i / 2].bf16_dot);
        assert_int_equal(first_kernel(&problem, &candidate).byte_planes, cases[i / 2].byte_planes);
        if (is_sampled(i, 5))
            assert_ok(verify_candidate(&cpu, &problem, &candidate, 5));
    }
}

/* The smallest normal X times the smallest fp8 is subnormal until its scale is applied. */
static void small_floats_are_not_flushed_before_they_are_scaled(void **state) {
    SCOPED(rig_close) rig_t cpu = {0};
    const problem_t problem = {format_named("fp8-e4m3"),
                               1,
                               1,
                               {ACTIVATIONS_BF16},
                               .arch = open_named("avx512-bf16", &cpu)};
    SCOPED(encoded_free) encoded_t tensor = {0};
    assert_ok(encoded_create(&problem.format, 1, 1, &tensor));
    tensor.parts[0].codes[0] = 1; /* 2^-9 */
    tensor.parts[0].scales[0] = 0x1p29f;
    const candidate_t candidate = cpu_untuned(&problem);
    assert_ok(expect_exactly(&cpu, &problem, &candidate, &tensor, (const float[]){0x1p-126f},
                             (const float[]){0x1p-106f}));
}

/* Each channel has the smallest value or the largest, of either sign, or zero. The block after that
 * has a scale of 1, and is all that the last channel sums. */
static void folded_scales_are_exact(void **state) {
    enum { N = 5, K = 64, CODE_OF_1 = 0x3c };
    static const uint8_t codes[N] = {0x01, 0x81, 0x7b, 0xfb, 0};
    static const float values[N] = {0x1p-16f, -0x1p-16f, 57344, -57344, 0};
    static const float scales[] = {0x1p-126f, 0x1p-20f, 0x1p95f, 0x1p96f, 0x1p111f};
    SCOPED(rig_close) rig_t cpu = {0};
    const problem_t problem = {
        format_named("mx-e5m2"), N, K, {ACTIVATIONS_BF16}, .arch = open_named("avx512-bf16", &cpu)};
    const candidate_t candidate = short_kc_tile(1, true);
    assert_true(first_kernel(&problem, &candidate).folds_scales);
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        SCOPED(encoded_free) encoded_t tensor = {0};
        assert_ok(encoded_create(&problem.format, N, K, &tensor));
        const float x[K] = {scales[i] < 1 ? 0x1p30f : 0x1p-30f, [K - 1] = 3};
        float expected[N];
        for (size_t channel = 0; channel < N; channel++) {
            tensor.parts[0].codes[channel * K] = codes[channel];
            tensor.parts[0].scales[2 * channel] = scales[i];
            tensor.parts[0].scales[2 * channel + 1] = 1;
            expected[channel] = x[0] * scales[i] * values[channel];
        }
        tensor.parts[0].codes[N * K - 1] = CODE_OF_1;
        expected[N - 1] = 3;
        assert_ok(expect_exactly(&cpu, &problem, &candidate, &tensor, x, expected));
    }
}

/* Each layout of table, the widths that need VBMI, and what is rounded only when it is predecoded.
 * K ends within a span, and within a block of dense floats. */
static void int16_products_verify(void **state) {
    static const char *const archs[] = {"avx2", "avx-vnni", "avx512", "avx512-bf16"};
    static const struct {
        const char *format;
        enum { NO_TABLE_LOOKUP, WITH_VBMI, ANYWHERE } looks_up;
    } cases[] = {{"lut1,table-bytes=4", ANYWHERE},
                 {"lut3,table-bytes=2", ANYWHERE},
                 {"lut4,table-bytes=4", ANYWHERE},
                 {"lut4-g64,scales=f32,table-bytes=4", ANYWHERE},
                 {"lut5,table-bytes=4", WITH_VBMI},
                 {"lut6,table-bytes=3", WITH_VBMI},
                 {"lut7,table-bytes=4", WITH_VBMI},
                 {"lut8-g128,table-bytes=4", WITH_VBMI},
                 {"lut4-g16,table-bytes=4"},
                 {"lut4-row,table-bytes=4"},
                 {"f16"},
                 {"f32"},
                 {"fp8-e4m3-b128"},
                 {"int4-g32z,offsets=float"},
                 {"lowrank-9"}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases) * COUNT_OF(archs); i++) {
        const size_t index = i / 2 % COUNT_OF(cases);
        SCOPED(rig_close) rig_t cpu = {0};
        problem_t problem = {format_named(cases[index].format),
                             21,
                             653,
                             {ACTIVATIONS_INT16, 32},
                             (opscope_type)(i % 3),
                             open_named(archs[i / 2 / COUNT_OF(cases)], &cpu),
                             .is_open = i % 7 < 2};
        const candidate_t candidate = short_kc_tile(1 + i % 5 % 3, i % 2);
        const bool looks_up =
            cases[index].looks_up == ANYWHERE ||
            (cases[index].looks_up == WITH_VBMI && has_bf16_and_vbmi(problem.arch));
        assert_int_equal(first_kernel(&problem, &candidate).int16_dot, looks_up || i % 2);
        if (is_sampled(i, 7))
            assert_ok(verify_candidate(&cpu, &problem, &candidate, 5));
    }
}

/* The largest weight that keeps its scale, and the smallest that does not, times X's largest code.
 * Padding, which decodes as entry 0 of a table, must not coarsen the last span's one weight. */
static void int16_sums_are_exact_at_the_extremes(void **state) {
    enum { K = 33 };
    static const char *const archs[] = {"avx2", "avx512"};
    static const char *const formats[] = {"lut1,table-bytes=4",
                                          "lut1-g16,scales=f32,table-bytes=4"};
    static const float weights[][2] = {{32767, 32767}, {-32767.25f, -32767}, {32767.5f, 32768}};
    for (size_t i = 0; i < 4 * COUNT_OF(weights); i++) {
        SCOPED(rig_close) rig_t cpu = {0};
        const problem_t problem = {format_named(formats[i % 2]),
                                   1,
                                   K,
                                   {ACTIVATIONS_INT16, 32},
                                   .arch = open_named(archs[i / 2 % 2], &cpu)};
        SCOPED(encoded_free) encoded_t tensor = {0};
        assert_ok(encoded_create(&problem.format, 1, K, &tensor));
        part_t *part = &tensor.parts[0];
        part->tables[0] = weights[i / 4][0];
        part->tables[1] = 0x1p-10f;
        part->codes[K - 1] = 1;
        for (size_t group = 0; group < groups_per_row(&part->shape); group++)
            part->scales[group] = 1;
        float x[K] = {0};
        for (size_t k = 0; k < 32; k++)
            x[k] = 2047.75f;
        const candidate_t candidate = short_kc_tile(1, true);
        assert_ok(expect_exactly(&cpu, &problem, &candidate, &tensor, x,
                                 (const float[]){32 * 2047 * weights[i / 4][1]}));
        if (i % 2)
            assert_ok(expect_exactly(&cpu, &problem, &candidate, &tensor,
                                     (const float[K]){[K - 1] = 1}, &part->tables[1]));
    }
}

/* Multiplies one token by a tensor on each architecture, with and without predecoding. */
static void expect_product(const encoded_t *tensor, const char *activation_type, const float *x,
                           const float *expected) {
    const architecture_t *archs[MAX_ARCHITECTURES];
    for (size_t i = 2 * list_architectures(false, archs); i-- > 0;) {
        SCOPED(rig_close) rig_t cpu = {0};
        assert_ok(rig_open_for(archs[i / 2], &cpu));
        problem_t problem = {tensor->format, tensor->rows, tensor->cols, .arch = archs[i / 2]};
        assert_ok(activations_parse(activation_type, &problem.activations));
        SCOPED(search_space_free) search_space_t space = {0};
        assert_ok(cpu_generator.search_space(&problem, i % 2 ? 1 : 512, &space));
        candidate_t candidate = space.candidates[0];
        if (!is_native(problem.arch)) { /* a small tile has the same sums */
            candidate.parameters[PARAM_MR] = i % 2 ? 1 : 2;
            candidate.parameters[PARAM_NR_VECTORS] = 1;
        }
        assert_ok(expect_exactly(&cpu, &problem, &candidate, tensor, x, expected));
    }
}

static void all_fp8_codes_decode_in_kernels(void **state) {
    multiply_by_all_fp8_codes(expect_product);
}

static void expect_bf16_product(const encoded_t *tensor, const char *activation_type,
                                const float *x, const float *expected) {
    SCOPED(rig_close) rig_t cpu = {0};
    const problem_t problem = {tensor->format,
                               tensor->rows,
                               tensor->cols,
                               {ACTIVATIONS_BF16},
                               .arch = open_named("avx512-bf16", &cpu)};
    const candidate_t candidate = cpu_untuned(&problem);
    assert_ok(expect_exactly(&cpu, &problem, &candidate, tensor, x, expected));
}

static void all_fp8_codes_decode_to_bf16(void **state) {
    multiply_by_all_fp8_codes(expect_bf16_product);
}

static void integer_sums_never_saturate(void **state) {
    multiply_integer_extremes(expect_product);
}

static void expect_caught(const rig_t *cpu, const problem_t *problem, const candidate_t *candidate,
                          const char *old, const char *replacement, const char *complaint) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    plant_fault(old, replacement);
    const status_t outcome = verify_candidate(cpu, problem, candidate, 2);
    plant_fault(NULL, NULL);
    if (outcome != CHECK_FAILED || !strstr(failure_message(), complaint))
        fail_msg("%s: %s", old, outcome == OK ? "not caught" : failure_message());
}

/* Each kernel is right as it stands, and wrong with one line of its isa/ header changed. */
static void a_fault_in_any_isa_header_is_caught(void **state) {
    static const struct {
        const char *arch, *format, *old, *replacement, *complaint;
    } faults[] = {
        {"portable", "int4", "+ ((vi32)halves >> 16)", "+ (vi32)((vu32)halves >> 16)", "Y["},
        {"avx2", "int8", "(raw_bytes)a, (raw_bytes)b", "(raw_bytes)b, (raw_bytes)a", "Y["},
        {"avx-vnni", "int8", "(vi32)weights, (vi32)x", "(vi32)x, (vi32)weights", "Y["},
        {"avx512", "fp8-e4m3", "(vi8)(-(vu8)values)", "(vi8)(~(vu8)values)", "Y["},
        {"neon", "int4-g32", "4b[3]", "4b[2]", "Y["},
        {"neon", "lut4-g32,table-bytes=1", "\"tbl ", "\"udf 0; tbl ", "crashed"},
        {"neon-i8mm", "int8", "\"smmla ", "\"usmmla ", "Y["}};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        problem_t problem = {format_named(faults[i].format), 20, 96,
                             .arch = target_architecture(&cpu_target, faults[i].arch)};
        if (!can_try(problem.arch))
            continue;
        assert_ok(activations_parse("int8", &problem.activations));
        const candidate_t candidate = cpu_fallback(&problem);
        SCOPED(rig_close) rig_t cpu = {0};
        assert_ok(rig_open_for(problem.arch, &cpu));
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 2));
        expect_caught(&cpu, &problem, &candidate, faults[i].old, faults[i].replacement,
                      faults[i].complaint);
    }
}

static void faults_in_bf16_products_and_byte_planes_are_caught(void **state) {
    static const struct {
        const char *format, *old, *replacement;
    } faults[] = {{"bf16", "(bits + 0x7fff + (bits >> 16 & 1))", "(bits + 0x8000)"},
                  {"f16", "if (X_ROUNDS_TO_BF16)", "if (0)"},
                  {"sparse24-bf16", "splat_int(0x01000100)", "splat_int(0x00010100)"},
                  {"fp8-e4m3", "byte == 3 ? 0x80", "byte == 2 ? 0x80"},
                  {"int4-g64", "GROUP_SPANS + 1) * GROUP_SPANS", "GROUP_SPANS + 2) * GROUP_SPANS"},
                  {"int4z", "(vu32)values[2 * i] >> 16", "(vu32)values[2 * i] >> 17"},
                  {"lut8", "movemask((vi8)~codes)", "movemask((vi8)-codes)"}};
    SCOPED(rig_close) rig_t cpu = {0};
    const architecture_t *arch = open_named("avx512-bf16", &cpu);
    const candidate_t candidate = short_kc_tile(2, false);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        const problem_t problem = {
            format_named(faults[i].format), 20, 200, {ACTIVATIONS_BF16}, .arch = arch};
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 2));
        expect_caught(&cpu, &problem, &candidate, faults[i].old, faults[i].replacement, "Y[");
    }
}

/* The tolerance must not hide weights that are two or three bits short. */
static void faults_in_int16_products_are_caught(void **state) {
    static const struct {
        const char *format, *old, *replacement;
    } faults[] = {{"lut4,table-bytes=4", "binade - (14 << 23)", "binade - (11 << 23)"},
                  {"f32", "binade - (14 << 23)", "binade - (12 << 23)"},
                  {"lut4,table-bytes=4", "binade - (14 << 23)", "binade - (16 << 23)"},
                  {"lut4,table-bytes=4", "-(i32)X_MAX, (i32)X_MAX", "-(i32)X_MAX, (i32)X_MAX + 1"},
                  {"f16", "(volatile vf32 *)values)[k] = (vf32){0}",
                   "(volatile vf32 *)values)[k] = splat(1e6f)"},
                  {"lut4-g64,table-bytes=4", "splat(tile.table_scale)", "splat(1)"}};
    SCOPED(rig_close) rig_t cpu = {0};
    const architecture_t *arch = open_named("avx2", &cpu);
    const candidate_t candidate = short_kc_tile(2, true);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        const problem_t problem = {
            format_named(faults[i].format), 20, 200, {ACTIVATIONS_INT16, 32}, .arch = arch};
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 2));
        expect_caught(&cpu, &problem, &candidate, faults[i].old, faults[i].replacement, "Y[");
    }
}

/* Guests have guard pages and read-only inputs of their own, in either family. */
static void emulators_catch_stray_accesses(void **state) {
    static const char *const archs[] = {"avx2", "neon"};
    static const char *const faults[][2] = {
        {"launch->bias ? load_partial(F32, launch->bias, channel, n)",
         "launch->bias ? load_vector(F32, launch->bias + channel)"},
        {"packed_x_block *packed_x = launch->output;",
         "packed_x_block *packed_x = launch->output; *(volatile u8 *)launch->input = 0;"}};
    for (size_t i = 0; i < COUNT_OF(archs); i++) {
        const problem_t problem = {format_named("f16"), 17, 40,
                                   .arch = target_architecture(&cpu_target, archs[i])};
        const candidate_t candidate = cpu_fallback(&problem);
        SCOPED(rig_close) rig_t cpu = {0};
        assert_ok(rig_open_emulated(problem.arch, &cpu));
        assert_ok(verify_candidate(&cpu, &problem, &candidate, 2));
        for (size_t j = 0; j < COUNT_OF(faults); j++)
            expect_caught(&cpu, &problem, &candidate, faults[j][0], faults[j][1],
                          "Segmentation fault");
    }
}

const struct CMUnitTest kernel_tests[] = {
    cmocka_unit_test(emulators_catch_stray_accesses),
    cmocka_unit_test(a_fault_in_any_isa_header_is_caught),
    cmocka_unit_test(every_pair_of_axes_agrees_with_the_oracle),
    cmocka_unit_test(every_format_verifies_on_every_instruction_set),
    cmocka_unit_test(awkward_shapes_get_right_kernels),
    cmocka_unit_test(streams_may_overlap_and_spans_pass_k),
    cmocka_unit_test(deferred_scales_verify_across_flushes_and_kc_blocks),
    cmocka_unit_test(winograd_kernels_verify_and_lead_the_space),
    cmocka_unit_test(winograd_sums_are_exact_at_the_extremes),
    cmocka_unit_test(mx_scales_verify_as_exponents),
    cmocka_unit_test(permuted_tables_verify),
    cmocka_unit_test(float_sums_take_their_groups_scales),
    cmocka_unit_test(all_fp8_codes_decode_in_kernels),
    cmocka_unit_test(all_fp8_codes_decode_to_bf16),
    cmocka_unit_test(every_format_verifies_with_bf16_activations),
    cmocka_unit_test(bf16_products_and_byte_planes_verify),
    cmocka_unit_test(small_floats_are_not_flushed_before_they_are_scaled),
    cmocka_unit_test(folded_scales_are_exact),
    cmocka_unit_test(faults_in_bf16_products_and_byte_planes_are_caught),
    cmocka_unit_test(int16_products_verify),
    cmocka_unit_test(int16_sums_are_exact_at_the_extremes),
    cmocka_unit_test(faults_in_int16_products_are_caught),
    cmocka_unit_test(integer_sums_never_saturate),
    {0}};
