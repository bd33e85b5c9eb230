/* E2M1 codes, two to a byte and the low one first: gpt-oss's MXFP4, and compressed-tensors' MXFP4
 * and NVFP4. */
#include <stdio.h>

#include "weights/formats/minifloat.h"
#include "weights/import/bit_fields.h"
#include "weights/import/groups.h"
#include "weights/import/quant_methods.h"

enum { CODES, SCALES, GLOBAL_SCALE };
enum { BITS = 4, MX_GROUP = 32, NV_GROUP = 16 };

static const encoding_t mxfp4 = {.bits = BITS,
                                 .map = MAP_FLOAT,
                                 .exponent_bits = 2,
                                 .scaling = SCALE_PER_GROUP,
                                 .group = MX_GROUP,
                                 .scale_type = SCALES_POWER_OF_TWO};

static status_t import_groups(const layer_t *layer, encoding_t encoding, encoded_t *out) {
    TRY(create_grouped(layer, encoding, NULL, out));
    part_t *part = &out->parts[0];
    const stored_tensor_t packed = layer_tensor(layer, CODES);
    const bit_fields_t codes = fields_along_rows(&packed, BITS);
    TRY(copy_codes(&codes, part));
    const scale_grid_t scales = {layer_tensor(layer, SCALES), 1, encoding.group,
                                 layer->cols / encoding.group, 1};
    return broadcast_scale_grid(&scales, &part->shape, part->scales);
}

static status_t import_mxfp4(const layer_t *layer, encoded_t *out) {
    return import_groups(layer, mxfp4, out);
}

/* Doubled, the values make a table of integers, which the fast kernels take. */
static status_t import_nvfp4(const layer_t *layer, encoded_t *out) {
    encoding_t encoding = grouped_table_encoding(BITS, NV_GROUP);
    encoding.table_bytes = 1;
    TRY(import_groups(layer, encoding, out));
    part_t *part = &out->parts[0];
    const minifloat_t type = minifloat_of(&mxfp4);
    for (unsigned code = 0; code < 1u << BITS; code++)
        part->tables[code] = 2 * minifloat_decode(&type, code);
    const float global = tensor_float_at(layer->tensors[GLOBAL_SCALE], 0);
    for (size_t i = 0, count = scale_count(part); i < count; i++)
        part->scales[i] = part->scales[i] / global / 2;
    simplify_storage(out);
    return OK;
}

status_t describe_packed_fp4(const module_t *module, layer_t *out) {
    if (type_flag_of(module->anchor) != TYPE_U8)
        return OK;
    const stored_tensor_t *scales = out->tensors[SCALES] = module_take(module, "weight_scale");
    const stored_tensor_t *global = out->tensors[GLOBAL_SCALE] =
        module_take(module, "weight_global_scale");
    if (module_take(module, "weight_zero_point"))
        return FAIL(BAD_INPUT, "FP4 with zero points is not supported; save the model dequantized");
    TRY(REQUIRE_SHAPE(module->anchor, "weight_packed", TYPE_U8, ANY_EXTENT, ANY_EXTENT));
    out->rows = module->anchor->shape[0];
    out->cols = 2 * module->anchor->shape[1];
    TRY(REQUIRE_SHAPE(scales, "weight_scale", TYPE_EXPONENT | TYPE_E4M3 | TYPE_FLOAT, out->rows,
                      ANY_EXTENT));
    const bool is_mx = !global && type_flag_of(scales) & TYPE_EXPONENT;
    if (is_mx && scales->shape[1] * MX_GROUP * 6 == out->cols * BITS)
        return FAIL(BAD_INPUT, "mxfp6-pack-quantized is not supported; save the model dequantized");
    if (!is_mx) {
        TRY(require_tensor(scales, "weight_scale", TYPE_E4M3 | TYPE_FLOAT));
        TRY(require_tensor(global, "weight_global_scale", TYPE_FLOAT));
        if (tensor_element_count(global) != 1)
            return fail_shape_mismatch(global);
    }
    if (scales->shape[1] * (is_mx ? MX_GROUP : NV_GROUP) != out->cols)
        return fail_shape_mismatch(scales);
    snprintf(out->origin, sizeof out->origin, is_mx ? "MXFP4" : "NVFP4");
    out->import = is_mx ? import_mxfp4 : import_nvfp4;
    return OK;
}

/* Experts x N x groups x 16 bytes, or one matrix of them. */
status_t describe_mxfp4_blocks(const module_t *module, layer_t *out) {
    const stored_tensor_t *blocks = module->anchor;
    if (type_flag_of(blocks) != TYPE_U8 || blocks->rank < 3)
        return OK;
    const bool is_dotted = blocks->name[module->stem_length] == '.', is_stacked = blocks->rank > 3;
    const stored_tensor_t *scales = module_take(module, is_dotted ? ".scales" : "_scales");
    module_t parent; /* the biases of mlp1_weight are mlp1_bias */
    module_take(module_shorten(module, "_weight", &parent) ? &parent : module, "_bias");
    TRY(is_stacked
            ? REQUIRE_SHAPE(blocks, "blocks", TYPE_U8, ANY_EXTENT, ANY_EXTENT, ANY_EXTENT,
                            MX_GROUP / 2)
            : REQUIRE_SHAPE(blocks, "blocks", TYPE_U8, ANY_EXTENT, ANY_EXTENT, MX_GROUP / 2));
    TRY(require_shape(scales, "scales", TYPE_EXPONENT, blocks->shape, blocks->rank - 1));
    *out = (layer_t){.origin = "MXFP4",
                     .rows = blocks->shape[is_stacked],
                     .cols = blocks->shape[is_stacked + 1] * MX_GROUP,
                     .import = import_mxfp4,
                     .tensors = {blocks, scales},
                     .slices = is_stacked ? blocks->shape[0] : 0};
    return OK;
}
