/* compressed-tensors' own layouts: integers packed in words, and 2:4 with a bitmask. */
#include <stdio.h>
#include <string.h>

#include "base/parallel.h"
#include "weights/import/quant_methods.h"
#include "weights/import/scaled_codes.h"

enum { BITMASK = SCALED_TENSOR_COUNT };

static status_t read_shape(const stored_tensor_t *shape, const char *role, layer_t *out) {
    TRY(require_tensor(shape, role, TYPE_INDEX));
    if (tensor_element_count(shape) != 2)
        return fail_shape_mismatch(shape);
    const int64_t rows = tensor_integer_at(shape, 0), cols = tensor_integer_at(shape, 1);
    if (rows < 1 || cols < 1 || rows > MAX_DIMENSION || cols > MAX_DIMENSION)
        return FAIL(BAD_INPUT, "%s says %lld x %lld; export the checkpoint again", shape->name,
                    (long long)rows, (long long)cols);
    out->rows = (size_t)rows;
    out->cols = (size_t)cols;
    return OK;
}

static bool fills_words(const layer_t *layer, size_t bits, field_order_t order) {
    return words_for(layer->cols, bits, order) == layer->tensors[SCALED_CODES]->shape[1];
}

static status_t import_packed(const layer_t *layer, encoded_t *out) {
    bit_fields_t codes = fields_along_rows(layer->tensors[SCALED_CODES], layer->params.bits);
    codes.order = fills_words(layer, codes.bits, LOW_FIRST) ? LOW_FIRST : WITHIN_WORDS;
    return import_scaled(layer, &codes, false, out);
}

static bool config_has_bit_width(json_t *schemes, size_t bits) {
    const char *name;
    const json_t *scheme;
    json_object_foreach(schemes, name, scheme) {
        if (size_from_json(json_object_get(json_object_get(scheme, "weights"), "num_bits")) == bits)
            return true;
    }
    return false;
}

/* Just one layout must fill the words. Older releases let no field straddle two, which at 3, 5, 6
 * and 7 bits is so like other widths that it is believed only of a width in the config. */
static status_t find_bit_width(const json_t *config, layer_t *out) {
    json_t *schemes = json_object_get(config, "config_groups");
    size_t layouts = 0;
    for (size_t bits = 2; bits <= 8; bits++) {
        if (schemes && !config_has_bit_width(schemes, bits))
            continue;
        const bool is_gapless = fills_words(out, bits, LOW_FIRST);
        const bool has_gaps = schemes && 32 % bits && fills_words(out, bits, WITHIN_WORDS);
        layouts += (size_t)is_gapless + has_gaps;
        if (is_gapless || has_gaps)
            out->params.bits = bits;
    }
    if (layouts != 1)
        return FAIL(BAD_INPUT,
                    "%zu words for %zu columns fit %s of 2 to 8 bits; give the model's folder, "
                    "with its config.json, or save the model dequantized",
                    out->tensors[SCALED_CODES]->shape[1], out->cols,
                    layouts ? "several packings" : "no packing");
    return OK;
}

status_t describe_pack_quantized(const module_t *module, layer_t *out) {
    take_scaling(module, "weight", out);
    TRY(read_shape(module_take(module, "weight_shape"), "weight_shape", out));
    TRY(REQUIRE_SHAPE(module->anchor, "weight_packed", TYPE_I32, out->rows, ANY_EXTENT));
    TRY(find_bit_width(module->file->quantization, out));
    TRY(describe_scaling(module, out));
    snprintf(out->origin, sizeof out->origin, "pack-quantized %zu-bit", out->params.bits);
    out->import = import_packed;
    return OK;
}

typedef struct {
    const stored_tensor_t *bitmask;
    part_t *to;
} unmask_job_t;

static status_t unmask_rows(void *context, size_t first, size_t last) {
    const unmask_job_t *job = context;
    const size_t fours = job->to->shape.k / 4;
    for (size_t row = first; row < last; row++) {
        const uint8_t *masks = job->bitmask->bytes + row * job->bitmask->shape[1];
        uint8_t *positions = job->to->sparse_positions + row * 2 * fours;
        for (size_t i = 0; i < fours; i++) {
            const unsigned mask = masks[i / 2] >> i % 2 * 4 & 15;
            if (__builtin_popcount(mask) != 2)
                return FAIL(BAD_INPUT,
                            "%s does not keep two of the four columns from %zu in row %zu; export "
                            "the checkpoint again",
                            job->bitmask->name, 4 * i, row);
            positions[2 * i] = (uint8_t)__builtin_ctz(mask);
            positions[2 * i + 1] = (uint8_t)__builtin_ctz(mask & (mask - 1));
        }
    }
    return OK;
}

static status_t import_sparse(const layer_t *layer, encoded_t *out) {
    const stored_tensor_t *kept = layer->tensors[SCALED_CODES];
    if (type_flag_of(kept) == TYPE_FLOAT) {
        format_t dense = {.base = tensor_encoding(kept)};
        dense.base.sparse = true;
        TRY(encoded_create(&dense, layer->rows, layer->cols, out));
        memcpy(out->parts[0].codes, kept->bytes, kept->size);
    } else {
        bit_fields_t codes = fields_along_rows(kept, 8);
        codes.is_signed = type_flag_of(kept) == TYPE_I8;
        TRY(import_scaled(layer, &codes, true, out));
    }
    return parallel_ranges(layer->rows, grain_for(layer->cols), unmask_rows,
                           &(unmask_job_t){layer->tensors[BITMASK], &out->parts[0]});
}

status_t describe_sparse_bitmask(const module_t *module, layer_t *out) {
    if (!module_find(module, "bitmask") && !module_find(module, "shape"))
        return OK;
    const stored_tensor_t *bitmask = out->tensors[BITMASK] = module_take(module, "bitmask");
    take_scaling(module, "weight", out);
    TRY(read_shape(module_take(module, "shape"), "shape", out));
    TRY(REQUIRE_SHAPE(module->anchor, "compressed", TYPE_FLOAT | TYPE_I8 | TYPE_FP8, out->rows,
                      out->cols / 2));
    TRY(REQUIRE_SHAPE(bitmask, "bitmask", TYPE_U8, out->rows, divide_up(out->cols, 8)));
    out->params.bits = 8;
    if (type_flag_of(module->anchor) != TYPE_FLOAT)
        TRY(describe_scaling(module, out));
    if (out->cols % 4 || out->tensors[SCALED_G_IDX])
        return FAIL(BAD_INPUT, "2:4 needs a multiple of 4 columns and no activation order; save "
                               "the model without its sparse compression");
    snprintf(out->origin, sizeof out->origin, "2:4 bitmask %s", module->anchor->type_name);
    out->import = import_sparse;
    return OK;
}
