/* Fitting to a given storage, and choosing among a kernel library's. */
#include <math.h>
#include <string.h>

#include "probes/select/choice.h"
#include "probes/synthetic.h"
#include "tests/support/families.h"
#include "weights/layout/packer.h"
#include "weights/quantize/quantize.h"

enum { ROWS = 24, COLS = 256 };

static void open_gaussian(size_t rows, const float *importance, quant_source_t *out) {
    matrix_t weights;
    assert_ok(synthesize("gaussian", rows, COLS, 1, &weights));
    assert_ok(quant_source_create(weights, importance, out));
}

static void assert_same_when_given_its_storage(quant_source_t *from, const format_t *name,
                                               encoded_t *named) {
    SCOPED(encoded_free) encoded_t stored = {0};
    SCOPED(buffer_free) buffer_t expected = {0};
    SCOPED(buffer_free) buffer_t actual = {0};
    assert_ok(quantize(from, name, named));
    assert_ok(quantize_as(from, &named->format, &stored));
    assert_ok(pack_tensor(&panel_packer, named, &expected));
    assert_ok(pack_tensor(&panel_packer, &stored, &actual));
    if (actual.size != expected.size || memcmp(actual.data, expected.data, actual.size) != 0)
        fail_msg("%s differs", format_storage_name(&named->format).text);
}

static void a_storage_gives_the_bytes_that_its_name_did(void **state) {
    float importance[COLS];
    for (size_t col = 0; col < COLS; col++)
        importance[col] = col % 16 ? 1 : 900;
    for (size_t i = 0; i < 2 * COUNT_OF(families); i++) {
        const format_t name = family(i / 2);
        SCOPED(quant_source_free) quant_source_t from = {0};
        SCOPED(quant_source_free) quant_source_t quantized = {0};
        SCOPED(encoded_free) encoded_t tensor = {0};
        matrix_t decoded;
        open_gaussian(ROWS, i % 2 ? importance : NULL, &from);
        assert_same_when_given_its_storage(&from, &name, &tensor);
        assert_ok(encoded_dequantize(&tensor, &decoded));
        assert_ok(quant_source_create(decoded, NULL, &quantized));
        assert_same_when_given_its_storage(&quantized, &name, &tensor);
    }
}

static void details_that_no_name_gives_are_fitted(void **state) {
    static const char *const storages[] = {
        "int4-g32,scales=f32",    "int4-g32z,offsets=float",     "int4-g32z,gathered",
        "int4-g32,column-scales", "int4-g32+outliers,columns=7", "lut4,table-bytes=2",
        "lut4-row,table-bytes=3", "lut4-g64,table-bytes=4",      "lowrank-24,factors=bf16"};
    for (size_t i = 0; i < COUNT_OF(storages); i++) {
        const format_t storage = format_named(storages[i]);
        SCOPED(quant_source_free) quant_source_t from = {0};
        SCOPED(encoded_free) encoded_t tensor = {0};
        SCOPED(buffer_free) buffer_t packed = {0};
        weight_error_t fitted, unpacked;
        open_gaussian(ROWS, NULL, &from);
        assert_ok(quantize_as(&from, &storage, &tensor));
        assert_string_equal(format_storage_name(&tensor.format).text, storages[i]);
        assert_ok(measure_weight_error(&from, &tensor, &fitted));
        assert_ok(pack_tensor(&panel_packer, &tensor, &packed));
        assert_ok(unpack_tensor(&panel_packer, (const uint8_t *)packed.data, &tensor));
        assert_ok(measure_weight_error(&from, &tensor, &unpacked));
        assert_true(fitted.frobenius < 0.11 && unpacked.frobenius == fitted.frobenius);
    }
}

/* Gives "storage activations", or the failure. */
static const char *chosen_from_offers(choice_options_t options, const encoded_t *given) {
    static const char *const names[][2] = {{"int8", "int8-row"},
                                           {"int4-g32,scales=f32", "float"},
                                           {"int8", "int8-b256"},
                                           {"int4-g32,scales=f32", "int8"},
                                           {"int4-g32,scales=two-level", "int8"},
                                           {"int2", "int8"}};
    available_format_t offers[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        offers[i].format = format_named(names[i][0]);
        assert_ok(activations_parse(names[i][1], &offers[i].activations));
    }
    options.available_formats = offers;
    options.available_format_count = COUNT_OF(offers);
    options.target_prefers_int8 = true;
    SCOPED(quant_source_free) quant_source_t from = {0};
    SCOPED(choice_free) format_choice_t chosen = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    open_gaussian(300, NULL, &from); /* enough to be sampled */
    from.prequantized = given;
    if (choose_format(&from, NULL, &options, &chosen, &tensor) != OK)
        return failure_message();
    bool is_same;
    assert_ok(choice_replay(&from, &chosen, &tensor, &is_same));
    assert_true(is_same);
    static short_name_t result;
    result = format_storage_name(&chosen.format);
    name_append(&result, " %s", activations_name(&chosen.activations).text);
    return result.text;
}

static void the_choice_is_one_of_the_offers(void **state) {
    assert_string_equal(chosen_from_offers((choice_options_t){0}, NULL), "int8 int8-b256");
    assert_string_equal(
        chosen_from_offers((choice_options_t){.has_budget = true, .budget = 0.1}, NULL),
        "int4-g32,scales=f32 int8");
    assert_non_null(strstr(chosen_from_offers((choice_options_t){.has_activations = true}, NULL),
                           "past the default budget"));
    assert_string_equal(
        chosen_from_offers(
            (choice_options_t){.has_activations = true, .has_budget = true, .budget = 0.1}, NULL),
        "int4-g32,scales=f32 float");
    assert_string_equal(
        chosen_from_offers((choice_options_t){.has_format = true, .format = format_named("int2")},
                           NULL),
        "int2 int8");
    const encoded_t given = {format_named("int4-g32,scales=two-level"), .part_count = 1};
    assert_string_equal(chosen_from_offers((choice_options_t){0}, &given),
                        "int4-g32,scales=two-level int8");
    assert_non_null(
        strstr(chosen_from_offers((choice_options_t){.has_budget = true, .budget = 1e-4}, NULL),
               "int8 has an error of"));
    assert_non_null(
        strstr(chosen_from_offers(
                   (choice_options_t){.has_format = true, .format = format_named("f16")}, NULL),
               "offers int8 with int8-row activations;"));
}

const struct CMUnitTest offer_tests[] = {
    cmocka_unit_test(a_storage_gives_the_bytes_that_its_name_did),
    cmocka_unit_test(details_that_no_name_gives_are_fitted),
    cmocka_unit_test(the_choice_is_one_of_the_offers),
    {0}};
