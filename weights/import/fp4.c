/* E2M1 codes, two to a byte and the low one first: gpt-oss's MXFP4, compressed-tensors' MXFP4 and
 * NVFP4, and ModelOpt's NVFP4. */
#include "weights/import/fp4.h"

#include <stdio.h>

#include "weights/formats/minifloat.h"
#include "weights/import/groups.h"
#include "weights/import/quant_methods.h"
#include "weights/import/scaled_codes.h"

enum { BITS = 4, MX_GROUP = 32, NV_GROUP = 16 };

static const encoding_t mxfp4 = {.bits = BITS,
                                 .map = MAP_FLOAT,
                                 .exponent_bits = 2,
                                 .scaling = SCALE_PER_GROUP,
                                 .group = MX_GROUP,
                                 .scale_type = SCALES_POWER_OF_TWO};

status_t import_packed_rows(const layer_t *layer, size_t bits, encoding_t encoding,
                            encoded_t *out) {
    TRY(create_grouped(layer, encoding, NULL, out));
    part_t *part = &out->parts[0];
    const stored_tensor_t packed = layer_tensor(layer, FP4_CODES);
    const bit_fields_t codes = fields_along_rows(&packed, bits);
    TRY(copy_codes(&codes, part));
    scale_grid_t scales = {layer_tensor(layer, FP4_SCALES), 1, stored_group(&part->shape),
                           groups_per_row(&part->shape), 1};
    if (type_flag_of(&scales.tensor) == TYPE_U8 && encoding.scale_type != SCALES_POWER_OF_TWO)
        scales.tensor = (stored_tensor_t){.type_name = "F8_E4M3", .bytes = scales.tensor.bytes};
    return broadcast_scale_grid(&scales, &part->shape, part->scales);
}

status_t import_mxfp4(const layer_t *layer, encoded_t *out) {
    return import_packed_rows(layer, BITS, mxfp4, out);
}

/* Doubled, the values make a table of integers, which the fast kernels take. */
status_t import_nvfp4(const layer_t *layer, encoded_t *out) {
    encoding_t encoding = grouped_table_encoding(BITS, NV_GROUP);
    encoding.table_bytes = 1;
    TRY(import_packed_rows(layer, BITS, encoding, out));
    part_t *part = &out->parts[0];
    memcpy(part->tables, doubled_e2m1, sizeof doubled_e2m1);
    const stored_tensor_t *stored = layer->tensors[FP4_GLOBAL_SCALE];
    const float global = stored ? tensor_float_at(stored, 0) : 1;
    const bool divides = layer->params.factor == SCALES_DIVIDE;
    for (size_t i = 0, count = scale_count(part); i < count; i++)
        part->scales[i] = (divides ? part->scales[i] / global : part->scales[i] * global) / 2;
    simplify_storage(out);
    return OK;
}

static status_t require_global_scale(const stored_tensor_t *global, const char *role) {
    TRY(require_tensor(global, role, TYPE_FLOAT));
    return tensor_element_count(global) == 1 ? OK : fail_shape_mismatch(global);
}

status_t describe_packed_fp4(const module_t *module, layer_t *out) {
    if (type_flag_of(module->anchor) != TYPE_U8)
        return OK;
    const stored_tensor_t *scales = out->tensors[FP4_SCALES] = module_take(module, "weight_scale");
    const stored_tensor_t *global = out->tensors[FP4_GLOBAL_SCALE] =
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
        TRY(require_global_scale(global, "weight_global_scale"));
    }
    if (scales->shape[1] * (is_mx ? MX_GROUP : NV_GROUP) != out->cols)
        return fail_shape_mismatch(scales);
    snprintf(out->origin, sizeof out->origin, is_mx ? "MXFP4" : "NVFP4");
    out->params.factor = is_mx ? 0 : SCALES_DIVIDE;
    out->import = is_mx ? import_mxfp4 : import_nvfp4;
    return OK;
}

/* For ComfyUI, ModelOpt can tile the scales for cuBLAS, which changes no name or shape. It then
 * puts its config in the header. */
static status_t require_untiled_scales(const tensor_file_t *file) {
    if (json_object_get(file->metadata, "quantization_config"))
        return FAIL(BAD_INPUT, "ModelOpt has post-processed it, which may pad its weights and "
                               "swizzle its scales; export it without those options");
    if (!json_object_get(file->quantization, "quant_algo") &&
        !json_object_get(file->quantization, "hf_quant_config.json"))
        return FAIL(BAD_INPUT,
                    "it looks like ModelOpt's NVFP4, where only the config tells how the "
                    "scales are laid out; give the model's folder");
    return OK;
}

status_t describe_modelopt_fp4(const module_t *module, layer_t *out) {
    if (type_flag_of(module->anchor) != TYPE_U8 || !module_find(module, "weight_scale_2"))
        return OK;
    const stored_tensor_t *scales = out->tensors[FP4_SCALES] = module_take(module, "weight_scale");
    out->tensors[FP4_GLOBAL_SCALE] = module_take(module, "weight_scale_2");
    TRY(require_untiled_scales(module->file));
    TRY(REQUIRE_SHAPE(module->anchor, "weight", TYPE_U8, ANY_EXTENT, ANY_EXTENT));
    out->rows = module->anchor->shape[0];
    out->cols = 2 * module->anchor->shape[1];
    TRY(REQUIRE_SHAPE(scales, "weight_scale", TYPE_E4M3, out->rows, ANY_EXTENT));
    if (scales->shape[1] * NV_GROUP != out->cols)
        return fail_shape_mismatch(scales);
    TRY(require_global_scale(out->tensors[FP4_GLOBAL_SCALE], "weight_scale_2"));
    snprintf(out->origin, sizeof out->origin, "ModelOpt NVFP4");
    out->import = import_nvfp4;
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
