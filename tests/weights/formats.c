/* Names, number types, packing and quantization. */
#include <stdio.h>

#include "base/files.h"
#include "probes/synthetic.h"
#include "tests/support/families.h"
#include "tests/support/unit.h"
#include "tests/templates/space.h"
#include "tuner/verify/synthetic.h"
#include "weights/formats/minifloat.h"
#include "weights/layout/packer.h"
#include "weights/quantize/quantize.h"

static void names_round_trip(void **state) {
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const format_t parsed = family(i);
        assert_string_equal(format_name(&parsed).text, families[i]);
        const format_t stored = format_named(format_storage_name(&parsed).text);
        assert_string_equal(format_storage_name(&stored).text, format_storage_name(&parsed).text);
    }
}

static void invalid_names_are_refused(void **state) {
    static const char *const names[] = {
        "",          "int1", "int9",      "int4-g3",           "int4-g0",
        "lut0",      "lut9", "mx-e0m3",   "mx-e5m3",           "fp8-e3m4",
        "lowrank-0", "f16z", "sparse24-", "int4-g99999999999", "ternaryz"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        format_t parsed;
        assert_int_equal(format_parse(names[i], &parsed), BAD_INPUT);
        assert_non_null(strstr(failure_message(), names[i]));
    }
    assert_int_equal(format_parse_storage("lut5,table-bytes=1", &(format_t){0}), BAD_INPUT);
}

static void f16_and_bf16_round_to_nearest_even(void **state) {
    for (uint16_t half = 0; half < 0x7bff; half++) {
        const float value = f16_to_float(half), next = f16_to_float(half + 1),
                    middle = value / 2 + next / 2;
        assert_int_equal(f16_from_float(value), half);
        assert_int_equal(f16_from_float(-middle), 0x8000 | (half + half % 2));
        assert_int_equal(f16_from_float(nextafterf(middle, 0)), half);
        assert_int_equal(f16_from_float(nextafterf(middle, INFINITY)), half + 1);
    }
    assert_true(f16_to_float(0x3c00) == 1 && f16_to_float(1) == 0x1p-24f);
    assert_true(isinf(f16_to_float(f16_from_float(65520))) &&
                isnan(f16_to_float(f16_from_float(NAN))));
    assert_int_equal(bf16_from_float(1 + 0x1p-8f), 0x3f80);
    assert_int_equal(bf16_from_float(1 + 0x3p-8f), 0x3f82);
}

static unsigned fp8_code(const minifloat_t *type, float value) {
    int_lanes_t codes;
    minifloat_round(type, lanes_broadcast(value), &codes);
    return (unsigned)codes[0];
}

static void fp8_saturates(void **state) {
    const format_t e4m3 = format_named("fp8-e4m3");
    const minifloat_t type = minifloat_of(&e4m3.base);
    const float values[] = {448, 464, 465, 1000};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        assert_true(minifloat_decode(&type, fp8_code(&type, values[i])) == 448);
        assert_true(minifloat_decode(&type, fp8_code(&type, -values[i])) == -448);
    }
}

static void read_fp8_table(const char *type, const char *contents, buffer_t *out) {
    path_t name;
    assert_ok(
        path_printf(&name, "%s/files/fp8/fp8_%s_%s", getenv("OPSCOPE_TEST_DATA"), type, contents));
    assert_ok(file_read(name.text, out));
}

static void fp8_agrees_with_shared_tables(void **state) {
    static const char *const names[][2] = {{"fp8-e4m3", "e4m3fn"}, {"fp8-e5m2", "e5m2"}};
    if (!getenv("OPSCOPE_TEST_DATA"))
        skip_because("absent data: the format samples");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const format_t format = format_named(names[i][0]);
        const minifloat_t type = minifloat_of(&format.base);
        SCOPED(buffer_free) buffer_t dequantized = {0};
        SCOPED(buffer_free) buffer_t inputs = {0};
        SCOPED(buffer_free) buffer_t codes = {0};
        read_fp8_table(names[i][1], "decode.f32", &dequantized);
        read_fp8_table(names[i][1], "encoded.u8", &codes);
        read_fp8_table("test", "inputs.f32", &inputs);
        for (unsigned code = 0; code < 256; code++) {
            const float expected = ((float *)dequantized.data)[code],
                        actual = minifloat_decode(&type, code);
            assert_true(isnan(expected) ? isnan(actual)
                                        : float_bits(actual) == float_bits(expected));
        }
        size_t compared = 0;
        for (size_t j = 0; j < codes.size; j++) {
            const float input = ((float *)inputs.data)[j];
            if (fabsf(input) <= type.max_value && ++compared)
                assert_int_equal(fp8_code(&type, input), (uint8_t)codes.data[j]);
        }
        assert_true(compared > codes.size / 4);
    }
}

static void packing_then_unpacking_changes_nothing(void **state) {
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    static const packer_t *const packers[] = {&panel_packer, &fragment_packer};
    for (size_t i = COUNT_OF(packers) * pairwise_problems(problems); i-- > 0;) {
        const problem_t *problem = &problems[i / COUNT_OF(packers)];
        const packer_t *packer = packers[i % COUNT_OF(packers)];
        SCOPED(encoded_free) encoded_t before = {0};
        SCOPED(encoded_free) encoded_t after = {0};
        SCOPED(buffer_free) buffer_t packed = {0};
        SCOPED(matrix_free) matrix_t expected = {0};
        SCOPED(matrix_free) matrix_t actual = {0};
        assert_ok(synthetic_weights(&problem->format, problem->n, problem->k, &before));
        assert_ok(pack_tensor(packer, &before, &packed));
        assert_ok(encoded_create(&problem->format, problem->n, problem->k, &after));
        assert_ok(unpack_tensor(packer, (const uint8_t *)packed.data, &after));
        assert_ok(encoded_dequantize(&before, &expected));
        assert_ok(encoded_dequantize(&after, &actual));
        if (memcmp(expected.values, actual.values, problem->n * problem->k * sizeof(float)) != 0)
            fail_msg("%s at %zu x %zu", format_storage_name(&problem->format).text, problem->n,
                     problem->k);
    }
}

static void periodic_patterns_pack_like_full_ones(void **state) {
    enum { ROWS = 2 * SYNTHETIC_PERIOD + 20 };
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    for (size_t i = pairwise_problems(problems); i-- > 0;) {
        const problem_t *problem = &problems[i];
        SCOPED(encoded_free) encoded_t whole = {0};
        SCOPED(encoded_free) encoded_t period = {0};
        SCOPED(buffer_free) buffer_t expected = {0};
        SCOPED(buffer_free) buffer_t actual = {0};
        assert_ok(synthetic_weights(&problem->format, ROWS, problem->k, &whole));
        assert_ok(periodic_synthetic_weights(&problem->format, ROWS, problem->k, &period));
        assert_ok(pack_tensor(&panel_packer, &whole, &expected));
        assert_ok(pack_tensor(&panel_packer, &period, &actual));
        if (memcmp(expected.data, actual.data, expected.size) != 0)
            fail_msg("%s", format_storage_name(&problem->format).text);
    }
}

static void f64_gemm_is_bit_identical_to_dot_product(void **state) {
    enum { X_ROWS = 3, W_ROWS = 23 }; /* one block of W's rows, and a ragged one */
    for (size_t step = 1; step < 210; step++) {
        const size_t cols =
            step < 70 ? step : step / 70 * 1024 + step % 70 - 35; /* near K blocks */
        SCOPED(matrix_free) matrix_t x = {0};
        SCOPED(matrix_free) matrix_t weights = {0};
        SCOPED(f64_rows_free) f64_rows_t packed_x = {0};
        double sums[X_ROWS][W_ROWS] = {0};
        assert_ok(synthesize("gaussian", X_ROWS, cols, 1, &x));
        assert_ok(synthesize("gaussian", W_ROWS, cols, 2, &weights));
        assert_ok(f64_rows_create(&x, &packed_x));
        assert_ok(add_dot_products(&packed_x, &weights, (double *)sums, W_ROWS));
        for (size_t i = 0; i < X_ROWS; i++)
            for (size_t j = 0; j < W_ROWS; j++)
                assert_true(sums[i][j] ==
                            dot_product(matrix_row(&x, i), matrix_row(&weights, j), cols));
    }
}

static void lossless_half_types_hold_every_value(void **state) {
    /* Every exponent, with each single bit of the mantissa and with none. */
    for (uint32_t exponent = 0; exponent < 255; exponent++) {
        for (uint32_t bit = 0; bit <= 23; bit++) {
            const float value = -float_from_bits(exponent << 23 | (1u << bit) % (1u << 23));
            const unsigned expected =
                (bf16_to_float(bf16_from_float(value)) == value ? FITS_BF16 : 0) |
                (f16_to_float(f16_from_float(value)) == value ? FITS_F16 : 0);
            assert_int_equal(lossless_half_types(FITS_BOTH, (const float[]){1, value, 0}, 3),
                             expected);
        }
    }
}

static weight_error_t round_trip(const matrix_t *weights, const format_t *format,
                                 matrix_t *dequantized) {
    SCOPED(quant_source_free) quant_source_t source = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    weight_error_t result;
    assert_ok(quant_source_create((matrix_t){weights->rows, weights->cols, weights->values, NULL},
                                  NULL, &source));
    assert_ok(quantize(&source, format, &tensor));
    assert_ok(measure_weight_error(&source, &tensor, &result));
    assert_ok(encoded_dequantize(&tensor, dequantized));
    const row_reader_t reader = matrix_rows(dequantized);
    assert_ok(rows_require_finite(&reader));
    return result;
}

static void zeros_stay_zeros_in_every_format(void **state) {
    enum { ROWS = 40, COLS = 512, GROUP = 256 };
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const format_t format = family(i);
        SCOPED(matrix_free) matrix_t weights = {0};
        SCOPED(matrix_free) matrix_t dequantized = {0};
        assert_ok(synthesize("gaussian", ROWS, COLS, i, &weights));
        memset(weights.owned, 0, (COLS + GROUP) * sizeof(float));
        round_trip(&weights, &format, &dequantized);
        /* Factors can keep a zero row, but not part of one. */
        const size_t zeros = format.structure == STRUCTURE_LOW_RANK ? COLS : COLS + GROUP;
        if (dot_product(dequantized.values, dequantized.values, zeros) != 0)
            fail_msg("%s lost its zeros", families[i]);

        matrix_free(&dequantized);
        memset(weights.owned, 0, (size_t)ROWS * COLS * sizeof(float));
        const weight_error_t all_zeros = round_trip(&weights, &format, &dequantized);
        assert_true(all_zeros.exact && all_zeros.frobenius == 0);
    }
}

static void dequantized_weights_are_recovered_exactly(void **state) {
    rng_t rng = {11};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const format_t format = family(i);
        /* Low-rank factors and outlier columns are never recovered exactly, nor is a palette whose
         * scales are not its groups' absmax. */
        if (format.structure != STRUCTURE_SINGLE ||
            (format.base.map == MAP_TABLE && format.base.group))
            continue;
        SCOPED(matrix_free) matrix_t weights = {0};
        SCOPED(matrix_free) matrix_t once = {0};
        SCOPED(matrix_free) matrix_t twice = {0};
        assert_ok(synthesize("gaussian", 1 + random_below(&rng, 200), 1 + random_below(&rng, 700),
                             i, &weights));
        round_trip(&weights, &format, &once);
        if (!round_trip(&once, &format, &twice).exact)
            fail_msg("%s at %zu x %zu", families[i], once.rows, once.cols);
    }
}

static void error_does_not_depend_on_magnitude(void **state) {
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const format_t format = family(i);
        if (format.structure == STRUCTURE_SINGLE && format.base.bits == 16 &&
            format.base.exponent_bits == 5)
            continue; /* plain f16 has no scale to carry the range */
        double errors[3];
        for (int j = 0; j < 3; j++) {
            SCOPED(matrix_free) matrix_t weights = {0};
            SCOPED(matrix_free) matrix_t dequantized = {0};
            assert_ok(synthesize("gaussian", 48, 256, 1, &weights));
            for (size_t k = 0; k < weights.rows * weights.cols; k++)
                weights.owned[k] = ldexpf(weights.values[k], 80 * (j - 1));
            errors[j] = round_trip(&weights, &format, &dequantized).frobenius;
        }
        if (fabs(errors[0] - errors[1]) > 0.05 * errors[1] ||
            fabs(errors[2] - errors[1]) > 0.05 * errors[1])
            fail_msg("%s: %g, %g, %g", families[i], errors[0], errors[1], errors[2]);
    }
}

const struct CMUnitTest format_tests[] = {
    cmocka_unit_test(names_round_trip),
    cmocka_unit_test(invalid_names_are_refused),
    cmocka_unit_test(f16_and_bf16_round_to_nearest_even),
    cmocka_unit_test(fp8_saturates),
    cmocka_unit_test(fp8_agrees_with_shared_tables),
    cmocka_unit_test(packing_then_unpacking_changes_nothing),
    cmocka_unit_test(periodic_patterns_pack_like_full_ones),
    cmocka_unit_test(f64_gemm_is_bit_identical_to_dot_product),
    cmocka_unit_test(lossless_half_types_hold_every_value),
    cmocka_unit_test(zeros_stay_zeros_in_every_format),
    cmocka_unit_test(dequantized_weights_are_recovered_exactly),
    cmocka_unit_test(error_does_not_depend_on_magnitude),
    {0}};
