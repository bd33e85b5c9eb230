/* Compiles kernels and checks them, and holds what else the C tests share. */
#include "tests/support/kernel_check.h"

#include <float.h>

#include "probes/select/calibration.h"
#include "probes/synthetic.h"
#include "tests/support/unit.h"
#include "tuner/verify/synthetic.h"
#include "weights/formats/minifloat.h"
#include "weights/quantize/quantize.h"

bool is_sampled(size_t item, size_t stride) {
    const char *all = getenv("OPSCOPE_TEST_ALL"), *seed = getenv("OPSCOPE_TEST_SEED");
    return (all && *all) || item % stride == (seed ? strtoul(seed, NULL, 10) : 0) % stride;
}

format_t format_named(const char *storage_name) {
    format_t parsed;
    assert_ok(format_parse_storage(storage_name, &parsed));
    return parsed;
}

status_t rig_open(const target_t *target, const backend_t *compiler, uint64_t allowed, rig_t *out) {
    *out = (rig_t){.target = target, .backend = compiler};
    device_t here;
    TRY(target->platform->find_device(0, 1, &here));
    here.features &= allowed;
    return device_context_open(target->platform, &here, &out->where);
}

void rig_close(rig_t *rig) {
    device_context_close(&rig->where);
}

typedef struct {
    loaded_plan_t loaded;
    local_plan_t local;
    guarded_buffer_t weights[WEIGHT_SETS];
} running_t;

static void running_free(running_t *running) {
    loaded_plan_free(&running->loaded);
    for (size_t i = 0; i < WEIGHT_SETS; i++)
        guarded_buffer_free(&running->weights[i]);
}

static status_t start(const rig_t *rig, const problem_t *problem, const candidate_t *candidate,
                      running_t *out) {
    SCOPED(library_plan_free) library_plan_t plan = {.arch = problem->arch};
    TRY(rig->target->generator->emit(problem, candidate, embedded_templates, &plan.generated));
    for (size_t unit = 0; unit < plan.generated.unit_count; unit++)
        TRY(rig->backend->compile(&plan.generated, unit, problem->arch, &plan.objects[unit]));
    TRY(loaded_plan_create(&rig->where, rig->backend, &plan, problem->n, problem->k, &out->loaded));
    out->local = (local_plan_t){.device_context = &rig->where, .op = out->loaded.op};
    out->local.op.threads = 3;
    return OK;
}

static status_t give_weights(running_t *running, weight_set_t set, const buffer_t *packed) {
    TRY(guarded_buffer_create(running->local.device_context, packed->data, packed->size, FOR_INPUT,
                              &running->weights[set]));
    running->local.weights[set] = running->weights[set].bytes;
    return OK;
}

static status_t fit_gaussian(const problem_t *problem, encoded_t *tensor) {
    format_t expected;
    TRY(format_parse(format_name(&problem->format).text, &expected));
    expected.inner_dim = problem->format.inner_dim;
    /* Fitting picks its own storage, so where that would differ the patterns stand in. */
    if (strcmp(format_storage_name(&expected).text, format_storage_name(&problem->format).text) ==
            0 &&
        expected.inner_dim <= problem->n) {
        SCOPED(quant_source_free) quant_source_t from = {0};
        TRY(synthesize("gaussian", problem->n, problem->k, 5, &from.f32_copy));
        TRY(quant_source_create(from.f32_copy, NULL, &from));
        TRY(quantize(&from, &expected, tensor));
        if (strcmp(format_storage_name(&tensor->format).text,
                   format_storage_name(&expected).text) == 0)
            return OK;
        encoded_free(tensor);
    }
    return synthetic_weights(&problem->format, problem->n, problem->k, tensor);
}

static status_t verify_unnamed(const rig_t *rig, const problem_t *problem,
                               const candidate_t *candidate, size_t batch) {
    SCOPED(running_free) running_t kernel = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(matrix_free) matrix_t x = {0};
    SCOPED(test_fixture_free) test_fixture_t exam = {0};
    TRY(start(rig, problem, candidate, &kernel));
    TRY(fit_gaussian(problem, &tensor));
    TRY(default_activations(problem->k, &x));
    TRY(test_fixture_create(&tensor, rig->target->packer, &problem->activations, problem->io_type,
                            &x, &exam));
    TRY(test_fixture_ensure_synthetic(&exam));
    for (size_t i = 0; i < WEIGHT_SETS; i++)
        TRY(give_weights(&kernel, (weight_set_t)i, &exam.packed[i]));
    const runner_t direct = local_runner(&kernel.local, FLT_MANT_DIG);
    TRY(verify_synthetic_full(&exam, &direct));
    return verify_on_real_weights(&exam, &direct, batch);
}

static status_t name_failure(const rig_t *rig, const problem_t *problem,
                             const candidate_t *candidate, status_t outcome) {
    if (outcome == OK)
        return OK;
    const short_name_t signature = weights_signature(rig->target->packer, &problem->format,
                                                     problem->n, problem->k, &problem->activations);
    return FAIL(outcome, "%s, %s, %s %s: %s", signature.text, io_type_name(problem->io_type),
                problem->arch->name, candidate->name, failure_message());
}

status_t verify_candidate(const rig_t *rig, const problem_t *problem, const candidate_t *candidate,
                          size_t batch) {
    return name_failure(rig, problem, candidate, verify_unnamed(rig, problem, candidate, batch));
}

static status_t expect_unnamed(const rig_t *rig, const problem_t *problem,
                               const candidate_t *candidate, const encoded_t *tensor,
                               const float *x, const float *expected) {
    SCOPED(buffer_free) buffer_t packed = {0};
    SCOPED(running_free) running_t kernel = {0};
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(y, tensor->rows));
    TRY(pack_tensor(rig->target->packer, tensor, &packed));
    TRY(start(rig, problem, candidate, &kernel));
    TRY(give_weights(&kernel, REAL_WEIGHTS, &packed));
    const runner_t direct = local_runner(&kernel.local, FLT_MANT_DIG);
    TRY(direct.run(direct.context, REAL_WEIGHTS, &(test_call_t){.m = 1, .x = x}, y));
    for (size_t row = 0; row < tensor->rows; row++)
        if (isnan(expected[row]) ? !isnan(y[row]) : y[row] != expected[row])
            return FAIL(CHECK_FAILED, "output %zu is %.9g, not %.9g", row, y[row], expected[row]);
    return OK;
}

status_t expect_exactly(const rig_t *rig, const problem_t *problem, const candidate_t *candidate,
                        const encoded_t *tensor, const float *x, const float *expected) {
    return name_failure(rig, problem, candidate,
                        expect_unnamed(rig, problem, candidate, tensor, x, expected));
}

static void fill_rows(const char *name, size_t rows, size_t cols, const uint8_t *codes,
                      encoded_t *out) {
    const format_t named = format_named(name);
    assert_ok(encoded_create(&named, rows, cols, out));
    for (size_t row = 0; row < rows; row++) {
        memset(out->parts[0].codes + row * cols, codes[row], cols);
        out->parts[0].scales[row] = 1;
    }
}

void multiply_by_all_fp8_codes(exact_check_t *check) {
    static const char *const names[] = {"fp8-e4m3", "fp8-e5m2"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint8_t codes[256];
        float expected[256];
        const format_t named = format_named(names[i]);
        const minifloat_t type = minifloat_of(&named.base);
        for (unsigned code = 0; code < 256; code++) {
            codes[code] = (uint8_t)code;
            expected[code] = 15 * minifloat_decode(&type, code);
        }
        SCOPED(encoded_free) encoded_t tensor = {0};
        fill_rows(names[i], 256, 4, codes, &tensor);
        check(&tensor, "float", (const float[]){1, 2, 4, 8}, expected);
    }
}

void multiply_integer_extremes(exact_check_t *check) {
    static float x[16384];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = -127;
    SCOPED(encoded_free) encoded_t extremes = {0};
    fill_rows("int8", 2, 64, (const uint8_t[]){255, 0}, &extremes);
    check(&extremes, "int8", x, (const float[]){-127 * 127 * 64, 127 * 128 * 64});
    SCOPED(encoded_free) encoded_t ones = {0};
    fill_rows("ternary", 4, COUNT_OF(x), (const uint8_t[]){2, 0, 2, 1}, &ones);
    check(&ones, "int8-row", x, (const float[]){-127 * 16384, 127 * 16384, -127 * 16384, 0});
    for (size_t i = 0; i < 64; i++) /* which, raised by 128, leaves two products 127 to spare */
        x[i] = 127;
    SCOPED(encoded_free) encoded_t sevens = {0};
    fill_rows("int7", 2, 64, (const uint8_t[]){127, 0}, &sevens);
    check(&sevens, "int8", x, (const float[]){127 * 63 * 64, -127 * 64 * 64});
    const float huge[64] = {127 * 0x1p121f}; /* finite, with f32's largest exponent */
    SCOPED(encoded_free) encoded_t signs = {0};
    fill_rows("int8", 2, 64, (const uint8_t[]){129, 127}, &signs);
    check(&signs, "int8", huge, (const float[]){huge[0], -huge[0]});
}
