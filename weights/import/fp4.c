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

static status_t import_groups(const layer_t *self, encoding_t axes, encoded_t *out) {
    TRY(create_grouped(self, axes, NULL, out));
    part_t *to = &out->parts[0];
    const stored_tensor_t packed = layer_tensor(self, CODES);
    const bit_fields_t codes = fields_along_rows(&packed, BITS);
    TRY(copy_codes(&codes, to));
    const number_grid_t scales = {layer_tensor(self, SCALES), 1, axes.group,
                                  self->cols / axes.group, 1};
    return spread_grid(&scales, &to->shape, to->scales);
}

static status_t import_mxfp4(const layer_t *self, encoded_t *out) {
    return import_groups(self, mxfp4, out);
}

/* Doubled, the values make a table of integers, which the fast kernels take. */
static status_t import_nvfp4(const layer_t *self, encoded_t *out) {
    encoding_t axes = table_groups(BITS, NV_GROUP);
    axes.table_bytes = 1;
    TRY(import_groups(self, axes, out));
    part_t *to = &out->parts[0];
    const minifloat_t type = minifloat_of(&mxfp4);
    for (unsigned code = 0; code < 1u << BITS; code++)
        to->tables[code] = 2 * minifloat_decode(&type, code);
    const float global = piece_number(self->tensors[GLOBAL_SCALE], 0);
    for (size_t i = 0, count = scale_count(to); i < count; i++)
        to->scales[i] = to->scales[i] / global / 2;
    tighten(out);
    return OK;
}

status_t describe_packed_fp4(const module_t *at, layer_t *out) {
    if (piece_type_of(at->anchor) != PIECE_U8)
        return OK;
    const stored_tensor_t *scales = out->tensors[SCALES] = module_take(at, "weight_scale");
    const stored_tensor_t *global = out->tensors[GLOBAL_SCALE] =
        module_take(at, "weight_global_scale");
    if (module_take(at, "weight_zero_point"))
        return FAIL(BAD_INPUT, "FP4 with zero points is not supported; save the model dequantized");
    TRY(REQUIRE_SHAPE(at->anchor, "weight_packed", PIECE_U8, ANY_EXTENT, ANY_EXTENT));
    out->rows = at->anchor->shape[0];
    out->cols = 2 * at->anchor->shape[1];
    TRY(REQUIRE_SHAPE(scales, "weight_scale", PIECE_EXPONENT | PIECE_E4M3 | PIECE_FLOAT, out->rows,
                      ANY_EXTENT));
    const bool is_mx = !global && piece_type_of(scales) & PIECE_EXPONENT;
    if (is_mx && scales->shape[1] * MX_GROUP * 6 == out->cols * BITS)
        return FAIL(BAD_INPUT, "mxfp6-pack-quantized is not supported; save the model dequantized");
    if (!is_mx) {
        TRY(require_piece(scales, "weight_scale", PIECE_E4M3 | PIECE_FLOAT));
        TRY(require_piece(global, "weight_global_scale", PIECE_FLOAT));
        if (tensor_element_count(global) != 1)
            return misshapen(global);
    }
    if (scales->shape[1] * (is_mx ? MX_GROUP : NV_GROUP) != out->cols)
        return misshapen(scales);
    snprintf(out->origin, sizeof out->origin, is_mx ? "MXFP4" : "NVFP4");
    out->import = is_mx ? import_mxfp4 : import_nvfp4;
    return OK;
}

/* Experts x N x groups x 16 bytes, or one matrix of them. */
status_t describe_mxfp4_blocks(const module_t *at, layer_t *out) {
    const stored_tensor_t *blocks = at->anchor;
    if (piece_type_of(blocks) != PIECE_U8 || blocks->rank < 3)
        return OK;
    const bool is_dotted = blocks->name[at->stem_length] == '.', is_stack = blocks->rank > 3;
    const stored_tensor_t *scales = module_take(at, is_dotted ? ".scales" : "_scales");
    module_t parent; /* the biases of mlp1_weight are mlp1_bias */
    module_take(module_shorten(at, "_weight", &parent) ? &parent : at, "_bias");
    TRY(is_stack ? REQUIRE_SHAPE(blocks, "blocks", PIECE_U8, ANY_EXTENT, ANY_EXTENT, ANY_EXTENT,
                                 MX_GROUP / 2)
                 : REQUIRE_SHAPE(blocks, "blocks", PIECE_U8, ANY_EXTENT, ANY_EXTENT, MX_GROUP / 2));
    TRY(require_shape(scales, "scales", PIECE_EXPONENT, blocks->shape, blocks->rank - 1));
    *out = (layer_t){.origin = "MXFP4",
                     .rows = blocks->shape[is_stack],
                     .cols = blocks->shape[is_stack + 1] * MX_GROUP,
                     .import = import_mxfp4,
                     .tensors = {blocks, scales},
                     .slices = is_stack ? blocks->shape[0] : 0};
    return OK;
}
