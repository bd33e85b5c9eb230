/* Generated kernels against the oracle, compiled and run in this process. */
#include <float.h>
#include <stdio.h>

#include "base/parallel.h"
#include "probes/calibration.h"
#include "probes/synthetic.h"
#include "runtime/cpu.h"
#include "tests/unit/space.h"
#include "tests/unit/unit.h"
#include "tuner/check/loaded.h"
#include "tuner/check/patterns.h"
#include "tuner/check/verify.h"
#include "weights/fit/encode.h"
#include "weights/formats/minifloat.h"

typedef struct {
    machine cpu;
    loaded_plan loaded;
    local_plan local;
    guarded weights[WEIGHT_SETS];
} running;

static void running_free(running *self) {
    loaded_plan_free(&self->loaded);
    for (size_t i = 0; i < WEIGHT_SETS; i++)
        guarded_free(&self->weights[i]);
    machine_close(&self->cpu);
}

static status start(const problem *subject, const candidate *point, running *out) {
    SCOPED(library_plan_free) library_plan plan = {.arch = subject->arch};
    TRY(cpu_generator.emit(subject, point, embedded_templates, &plan.draft));
    for (size_t unit = 0; unit < plan.draft.unit_count; unit++)
        TRY(cpu_backend.compile(&plan.draft, unit, subject->arch, &plan.objects[unit]));
    device here;
    TRY(cpu_platform.find_device(0, 1, &here));
    TRY(machine_open(&cpu_platform, &here, &out->cpu));
    TRY(loaded_plan_create(&out->cpu, &cpu_backend, &plan, subject->rows, subject->cols,
                           &out->loaded));
    out->local = (local_plan){.where = &out->cpu, .op = out->loaded.op};
    out->local.op.threads = 3;
    return OK;
}

static status give_weights(running *self, weight_set set, const buffer *packed) {
    TRY(guarded_create(&self->cpu, packed->data, packed->size, FOR_INPUT, &self->weights[set]));
    self->local.weights[set] = self->weights[set].bytes;
    return OK;
}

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

static status fit_gaussian(const problem *subject, encoded *tensor) {
    format wanted;
    TRY(format_parse(format_name(&subject->format).text, &wanted));
    wanted.inner = subject->format.inner;
    /* Fitting picks its own storage, so where that would differ the patterns stand in. */
    if (strcmp(format_storage_name(&wanted).text, format_storage_name(&subject->format).text) ==
            0 &&
        wanted.inner <= subject->rows) {
        SCOPED(source_free) source from = {0};
        TRY(synthesize("gaussian", subject->rows, subject->cols, 5, &from.weights));
        TRY(source_create(from.weights, NULL, &from));
        TRY(encode(&from, &wanted, tensor));
        if (strcmp(format_storage_name(&tensor->format).text, format_storage_name(&wanted).text) ==
            0)
            return OK;
        encoded_free(tensor);
    }
    return pattern_weights(&subject->format, subject->rows, subject->cols, tensor);
}

static status verify_tile(const problem *subject, const candidate *point, size_t batch) {
    SCOPED(running_free) running kernel = {0};
    SCOPED(encoded_free) encoded tensor = {0};
    SCOPED(matrix_free) matrix x = {0};
    SCOPED(examination_free) examination exam = {0};
    TRY(start(subject, point, &kernel));
    TRY(fit_gaussian(subject, &tensor));
    TRY(default_activations(subject->cols, &x));
    TRY(examination_create(&tensor, &panel_packer, &subject->activations, subject->io_type, &x,
                           &exam));
    for (size_t i = 0; i < WEIGHT_SETS; i++)
        TRY(give_weights(&kernel, (weight_set)i, &exam.packed[i]));
    const runner direct = local_runner(&kernel.local, FLT_MANT_DIG);
    TRY(verify_on_patterns(&exam, &direct));
    return verify_on_real_weights(&exam, &direct, batch);
}

static status verify_problems(void *context, size_t first, size_t last) {
    const problem *problems = context;
    for (size_t i = first; i < last; i++) {
        const problem *each = &problems[i];
        candidate point = {0};
        size_t batch;
        status outcome = pick_tile(each, &(random_source){i}, &point, &batch);
        if (outcome == OK)
            outcome = verify_tile(each, &point, batch);
        if (outcome != OK)
            return FAIL(outcome, "%s, %s, %s %s: %s",
                        weights_signature(&panel_packer, &each->format, each->rows, each->cols,
                                          &each->activations)
                            .text,
                        io_type_name(each->io_type), each->arch->name, point.name,
                        failure_message());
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
    SCOPED(buffer_free) buffer packed = {0};
    assert_ok(pack_tensor(&panel_packer, tensor, &packed));
    const architecture *archs[8];
    for (size_t i = 2 * runnable_architectures(archs); i-- > 0;) {
        problem subject = {tensor->format, tensor->rows, tensor->cols, .arch = archs[i / 2]};
        assert_ok(activations_parse(activation_type, &subject.activations));
        SCOPED(search_space_free) search_space space = {0};
        SCOPED(running_free) running kernel = {0};
        assert_ok(cpu_generator.space(&subject, i % 2 ? 1 : 512, &space));
        assert_ok(start(&subject, &space.candidates[0], &kernel));
        assert_ok(give_weights(&kernel, REAL_WEIGHTS, &packed));
        float y[256];
        const runner direct = local_runner(&kernel.local, FLT_MANT_DIG);
        assert_ok(direct.run(direct.context, REAL_WEIGHTS, &(call){1, x, 0}, y));
        for (size_t row = 0; row < tensor->rows; row++)
            if (isnan(wanted[row]) ? !isnan(y[row]) : y[row] != wanted[row])
                fail_msg("%s on %s: output %zu is %.9g, not %.9g",
                         format_name(&tensor->format).text, subject.arch->name, row, y[row],
                         wanted[row]);
    }
}

static void fill_rows(const char *name, size_t rows, size_t cols, const uint8_t *codes,
                      encoded *out) {
    const format named = format_named(name);
    assert_ok(encoded_create(&named, rows, cols, out));
    for (size_t row = 0; row < rows; row++) {
        memset(out->parts[0].codes + row * cols, codes[row], cols);
        out->parts[0].scales[row] = 1;
    }
}

static void all_fp8_codes_decode_in_kernels(void **state) {
    static const char *const names[] = {"fp8-e4m3", "fp8-e5m2"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint8_t codes[256];
        float wanted[256];
        const format named = format_named(names[i]);
        const minifloat type = minifloat_of(&named.base);
        for (unsigned code = 0; code < 256; code++) {
            codes[code] = (uint8_t)code;
            wanted[code] = 15 * minifloat_decode(&type, code);
        }
        SCOPED(encoded_free) encoded tensor = {0};
        fill_rows(names[i], 256, 4, codes, &tensor);
        expect_product(&tensor, "float", (const float[]){1, 2, 4, 8}, wanted);
    }
}

static void integer_sums_never_saturate(void **state) {
    static float x[16384];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = -127;
    SCOPED(encoded_free) encoded extremes = {0};
    fill_rows("int8", 2, 64, (const uint8_t[]){255, 0}, &extremes);
    expect_product(&extremes, "int8", x, (const float[]){-127 * 127 * 64, 127 * 128 * 64});
    SCOPED(encoded_free) encoded ones = {0};
    fill_rows("ternary", 4, COUNT_OF(x), (const uint8_t[]){2, 0, 2, 1}, &ones);
    expect_product(&ones, "int8-row", x,
                   (const float[]){-127 * 16384, 127 * 16384, -127 * 16384, 0});
}

const struct CMUnitTest kernel_tests[] = {
    cmocka_unit_test(every_pair_of_axes_agrees_with_the_oracle),
    cmocka_unit_test(awkward_shapes_get_right_kernels),
    cmocka_unit_test(all_fp8_codes_decode_in_kernels),
    cmocka_unit_test(integer_sums_never_saturate),
    {0}};
