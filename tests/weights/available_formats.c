/* Quantizing to a given storage, and choosing among a kernel library's formats. */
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

static void assert_quantize_as_matches(quant_source_t *source, const format_t *name,
                                       encoded_t *named) {
    SCOPED(encoded_free) encoded_t stored = {0};
    SCOPED(buffer_free) buffer_t expected = {0};
    SCOPED(buffer_free) buffer_t actual = {0};
    assert_ok(quantize(source, name, named));
    assert_ok(quantize_as(source, &named->format, &stored));
    assert_ok(pack_tensor(&panel_packer, named, &expected));
    assert_ok(pack_tensor(&panel_packer, &stored, &actual));
    if (actual.size != expected.size || memcmp(actual.data, expected.data, actual.size) != 0)
        fail_msg("%s differs", format_storage_name(&named->format).text);
}

static void quantize_as_gives_the_same_bytes_as_quantize(void **state) {
    float importance[COLS];
    for (size_t col = 0; col < COLS; col++)
        importance[col] = col % 16 ? 1 : 900;
    for (size_t i = 0; i < 2 * COUNT_OF(families); i++) {
        const format_t name = family(i / 2);
        SCOPED(quant_source_free) quant_source_t source = {0};
        SCOPED(quant_source_free) quant_source_t quantized = {0};
        SCOPED(encoded_free) encoded_t tensor = {0};
        matrix_t dequantized;
        open_gaussian(ROWS, i % 2 ? importance : NULL, &source);
        assert_quantize_as_matches(&source, &name, &tensor);
        assert_ok(encoded_dequantize(&tensor, &dequantized));
        assert_ok(quant_source_create(dequantized, NULL, &quantized));
        assert_quantize_as_matches(&quantized, &name, &tensor);
    }
}

static void storages_with_details_beyond_their_name_can_be_quantized_to(void **state) {
    static const char *const storages[] = {
        "int4-g32,scales=f32",    "int4-g32z,offsets=float",     "int4-g32z,gathered",
        "int4-g32,column-scales", "int4-g32+outliers,columns=7", "lut4,table-bytes=2",
        "lut4-row,table-bytes=3", "lut4-g64,table-bytes=4",      "lowrank-24,factors=bf16"};
    for (size_t i = 0; i < COUNT_OF(storages); i++) {
        const format_t storage = format_named(storages[i]);
        SCOPED(quant_source_free) quant_source_t source = {0};
        SCOPED(encoded_free) encoded_t tensor = {0};
        SCOPED(buffer_free) buffer_t packed = {0};
        weight_error_t quantized, unpacked;
        open_gaussian(ROWS, NULL, &source);
        assert_ok(quantize_as(&source, &storage, &tensor));
        assert_string_equal(format_storage_name(&tensor.format).text, storages[i]);
        assert_ok(measure_weight_error(&source, &tensor, &quantized));
        assert_ok(pack_tensor(&panel_packer, &tensor, &packed));
        assert_ok(unpack_tensor(&panel_packer, (const uint8_t *)packed.data, &tensor));
        assert_ok(measure_weight_error(&source, &tensor, &unpacked));
        assert_true(quantized.frobenius < 0.11 && unpacked.frobenius == quantized.frobenius);
    }
}

/* Gives "storage activations", or the failure. */
static const char *choose_from_library(choice_options_t options, const encoded_t *prequantized) {
    static const char *const names[][2] = {{"int8", "int8-row"},
                                           {"int4-g32,scales=f32", "float"},
                                           {"int8", "int8-b256"},
                                           {"int4-g32,scales=f32", "int8"},
                                           {"int4-g32,scales=two-level", "int8"},
                                           {"int2", "int8"}};
    available_format_t available[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        available[i].format = format_named(names[i][0]);
        assert_ok(activations_parse(names[i][1], &available[i].activations));
    }
    options.available_formats = available;
    options.available_format_count = COUNT_OF(available);
    options.target_prefers_int8 = true;
    SCOPED(quant_source_free) quant_source_t source = {0};
    SCOPED(choice_free) format_choice_t choice = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    open_gaussian(300, NULL, &source); /* enough to be sampled */
    source.prequantized = prequantized;
    if (choose_format(&source, NULL, &options, &choice, &tensor) != OK)
        return failure_message();
    bool is_same;
    assert_ok(choice_replay(&source, &choice, &tensor, &is_same));
    assert_true(is_same);
    static short_name_t result;
    result = format_storage_name(&choice.format);
    name_append(&result, " %s", activations_name(&choice.activations).text);
    return result.text;
}

static void the_choice_is_an_available_format(void **state) {
    assert_string_equal(choose_from_library((choice_options_t){0}, NULL), "int8 int8-b256");
    assert_string_equal(
        choose_from_library((choice_options_t){.has_budget = true, .budget = 0.1}, NULL),
        "int4-g32,scales=f32 int8");
    assert_non_null(strstr(choose_from_library((choice_options_t){.has_activations = true}, NULL),
                           "past the default budget"));
    assert_string_equal(
        choose_from_library(
            (choice_options_t){.has_activations = true, .has_budget = true, .budget = 0.1}, NULL),
        "int4-g32,scales=f32 float");
    assert_string_equal(
        choose_from_library((choice_options_t){.has_format = true, .format = format_named("int2")},
                            NULL),
        "int2 int8");
    const encoded_t prequantized = {format_named("int4-g32,scales=two-level"), .part_count = 1};
    assert_string_equal(choose_from_library((choice_options_t){0}, &prequantized),
                        "int4-g32,scales=two-level int8");
    assert_non_null(
        strstr(choose_from_library((choice_options_t){.has_budget = true, .budget = 1e-4}, NULL),
               "int8 has an error of"));
    assert_non_null(
        strstr(choose_from_library(
                   (choice_options_t){.has_format = true, .format = format_named("f16")}, NULL),
               "offers int8 with int8-row activations;"));
}

const struct CMUnitTest available_format_tests[] = {
    cmocka_unit_test(quantize_as_gives_the_same_bytes_as_quantize),
    cmocka_unit_test(storages_with_details_beyond_their_name_can_be_quantized_to),
    cmocka_unit_test(the_choice_is_an_available_format),
    {0}};
