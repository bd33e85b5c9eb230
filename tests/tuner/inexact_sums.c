/* The error bound of f16 cooperative matrices: a model of RDNA 3 meets it, and it still finds a
 * dropped term. Nothing is run on a device. */
#include <float.h>
#include <math.h>

#include "tests/support/unit.h"
#include "tuner/verify/expected_outputs.h"
#include "tuner/verify/synthetic.h"
#include "weights/formats/half.h"

enum { N = SYNTHETIC_PERIOD, BLOCK_K = 32 };

static const sum_precision_t exact = {FLT_MANT_DIG, false}, inexact = {FLT_MANT_DIG, true};

static int f16_exponent_field(float value) {
    return ilogbf(fmaxf(fabsf(value), 0x1p-14f));
}

/* RDNA 3 adds two products at a time. All three terms are truncated to one fixed-point step, and a
 * term whose sign is not the accumulator's takes one step too many away. */
static float rdna3_dot2(const float *x, const float *w, float accumulator) {
    const double terms[] = {accumulator, (double)x[0] * w[0], (double)x[1] * w[1]};
    double step = 0, steps = 0;
    for (size_t i = 0; i < COUNT_OF(terms); i++) {
        if (terms[i] != 0)
            step = fmax(step, ldexp(1, ilogb(terms[i]) - 26));
        if (terms[i] != 0 && i > 0)
            step = fmax(step,
                        ldexp(1, f16_exponent_field(x[i - 1]) + f16_exponent_field(w[i - 1]) - 24));
    }
    for (size_t i = 0; step > 0 && i < COUNT_OF(terms); i++) {
        const double size = floor(fabs(terms[i]) / step);
        steps += !signbit(terms[i]) == !signbit(accumulator) ? size : -size - 1;
    }
    return steps == 0 ? 0 : (float)(steps * copysign(step, accumulator));
}

/* As the mainloop does: int8 activations are scaled after each block, and others chain all of K. */
static float rdna3_dot(const float *x, const float *w, size_t k, bool is_int8) {
    float sum = 0;
    for (size_t col = 0; !is_int8 && col < k; col += 2)
        sum = rdna3_dot2(x + col, w + col, sum);
    for (size_t first = 0; is_int8 && first < k; first += BLOCK_K) {
        const float scale = value_absmax(x + first, BLOCK_K) / 127;
        float codes[BLOCK_K], partial = 0;
        for (size_t i = 0; i < BLOCK_K; i++)
            codes[i] = scale > 0 ? rintf(x[first + i] / scale) : 0;
        for (size_t i = 0; i < BLOCK_K; i += 2)
            partial = rdna3_dot2(codes + i, w + first + i, partial);
        sum += partial * scale;
    }
    return sum;
}

typedef struct {
    encoded_t tensor;
    activations_t activations;
    expected_outputs_t expected;
    matrix_t w;
} synthetic_gemm_t;

static void synthetic_gemm_free(synthetic_gemm_t *gemm) {
    encoded_free(&gemm->tensor);
    expected_outputs_free(&gemm->expected);
    matrix_free(&gemm->w);
}

static void create_gemm(const char *format_name, const char *activations, opscope_type type,
                        size_t k, synthetic_gemm_t *out) {
    const format_t format = format_named(format_name);
    assert_ok(activations_parse(activations, &out->activations));
    assert_ok(synthetic_weights(&format, N, k, &out->tensor));
    assert_ok(
        expected_outputs_for_synthetic(&out->tensor, &out->activations, type, &out->expected));
    assert_ok(matrix_create(N, k, &out->w));
    for (size_t channel = 0; channel < N; channel++)
        part_dequantize_row(&out->tensor.parts[0], channel, out->w.owned + channel * k);
}

static status_t compare(const synthetic_gemm_t *gemm, sum_precision_t precision, size_t token,
                        const float *y) {
    return expected_outputs_compare_token(
        &gemm->expected, &(test_call_t){.m = gemm->expected.x.rows}, precision, token, y);
}

/* The operands are the codes, so a channel's scale comes last. */
static void multiply_on_rdna3(const synthetic_gemm_t *gemm, size_t token, float *y) {
    const size_t k = gemm->w.cols;
    const float *scales = gemm->tensor.parts[0].scales;
    SCOPED(matrix_free) matrix_t operands = {0};
    assert_ok(matrix_create(2, k, &operands));
    float *x = operands.owned, *w = x + k;
    memcpy(x, matrix_row(&gemm->expected.x, token), k * sizeof *x);
    activations_round(&gemm->activations, x, k);
    for (size_t channel = 0; channel < N; channel++) {
        const float scale = scales ? scales[channel] : 1;
        for (size_t col = 0; col < k; col++)
            w[col] = f16_to_float(f16_from_float(matrix_row(&gemm->w, channel)[col] / scale));
        const float sum = rdna3_dot(x, w, k, gemm->activations.kind == ACTIVATIONS_INT8);
        y[channel] = round_to_type(gemm->expected.type, sum * scale);
    }
}

/* The f16 weights include subnormals. */
static void rdna3_meets_only_the_bound_of_inexact_sums(void **state) {
    static const struct {
        const char *format, *activations;
        opscope_type type;
        size_t k;
    } cases[] = {{"int8", "float", OPSCOPE_F32, 1024},
                 {"ternary", "int8", OPSCOPE_F32, 4096},
                 {"fp8-e5m2", "int8", OPSCOPE_F32, 32},
                 {"f16", "int8", OPSCOPE_F32, 256},
                 {"f16", "float", OPSCOPE_F16, 256}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(synthetic_gemm_free) synthetic_gemm_t gemm = {0};
        create_gemm(cases[i].format, cases[i].activations, cases[i].type, cases[i].k, &gemm);
        const size_t tokens = gemm.expected.x.rows - gemm.expected.non_finite_tokens;
        size_t inexact_tokens = 0;
        for (size_t token = 0; token < tokens; token++) {
            float y[N];
            multiply_on_rdna3(&gemm, token, y);
            assert_ok(compare(&gemm, inexact, token, y));
            inexact_tokens += compare(&gemm, exact, token, y) != OK;
        }
        assert_true(inexact_tokens > 0);
    }
}

/* The first token is of small integers. */
static void inexact_sums_hide_no_dropped_term(void **state) {
    SCOPED(synthetic_gemm_free) synthetic_gemm_t gemm = {0};
    create_gemm("int8", "int8", OPSCOPE_F32, 4096, &gemm);
    for (size_t col = 0; col < gemm.w.cols; col++) {
        float y[N];
        for (size_t channel = 0; channel < N; channel++) {
            const double term = gemm.expected.x.values[col] * matrix_row(&gemm.w, channel)[col];
            y[channel] = (float)(gemm.expected.products[channel] - (channel % 2 ? 0 : term));
        }
        assert_int_equal(compare(&gemm, inexact, 0, y), CHECK_FAILED);
    }
}

/* X is 2^-20 and W is -1.5, so that the product is truncated 2^6 times as coarsely as is usual. */
static void inexact_sums_allow_for_subnormal_activations(void **state) {
    const format_t format = format_named("f16");
    const float x[] = {0x1p-20f, 0}, w[] = {-1.5f, -1.5f};
    SCOPED(synthetic_gemm_free) synthetic_gemm_t gemm = {0};
    assert_ok(encoded_create(&format, 1, COUNT_OF(w), &gemm.tensor));
    for (size_t col = 0; col < COUNT_OF(w); col++)
        ((uint16_t *)gemm.tensor.parts[0].codes)[col] = f16_from_float(w[col]);
    assert_ok(expected_outputs_for_inputs(&gemm.tensor, &gemm.activations, OPSCOPE_F32,
                                          &(matrix_t){1, COUNT_OF(x), x, NULL}, &gemm.expected));
    const float y = rdna3_dot2(x, w, 0), flushed = 0;
    assert_ok(compare(&gemm, inexact, 0, &y));
    assert_int_equal(compare(&gemm, exact, 0, &y), CHECK_FAILED);
    assert_int_equal(compare(&gemm, inexact, 0, &flushed), CHECK_FAILED);
}

const struct CMUnitTest inexact_sum_tests[] = {
    cmocka_unit_test(rdna3_meets_only_the_bound_of_inexact_sums),
    cmocka_unit_test(inexact_sums_hide_no_dropped_term),
    cmocka_unit_test(inexact_sums_allow_for_subnormal_activations),
    {0}};
