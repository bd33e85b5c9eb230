/* bitsandbytes: NF4 and FP4, whose blocks run through the flattened matrix, and LLM.int8. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "weights/files/configs.h"
#include "weights/import/bit_fields.h"
#include "weights/import/config_keys.h"
#include "weights/import/groups.h"
#include "weights/import/quant_methods.h"

enum { CODES, ABSMAX, QUANT_MAP, NESTED_ABSMAX, NESTED_QUANT_MAP };
enum { BITS = 4 };

/* In `params`, `group` is the block size; `variant` and `factor` are the nested block size and
 * offset of double quantization. */
static float block_scale(const layer_t *layer, size_t block) {
    if (!layer->params.variant)
        return tensor_float_at(layer->tensors[ABSMAX], block);
    const uint8_t code = layer->tensors[ABSMAX]->bytes[block];
    return tensor_float_at(layer->tensors[NESTED_QUANT_MAP], code) *
               tensor_float_at(layer->tensors[NESTED_ABSMAX], block / layer->params.variant) +
           (float)layer->params.factor;
}

/* Where blocks run on from row to row, no group of this size straddles two. */
static size_t group_of(const layer_t *layer) {
    return greatest_common_divisor(layer->params.group, layer->cols);
}

static status_t import_4bit(const layer_t *layer, encoded_t *out) {
    const size_t group = group_of(layer);
    TRY(create_grouped(layer, grouped_table_encoding(BITS, group), NULL, out));
    part_t *part = &out->parts[0];
    TRY(copy_codes(&(bit_fields_t){layer->tensors[CODES]->bytes, layer->cols / 2, 4, .bits = BITS,
                                   .order = HIGH_NIBBLE_FIRST},
                   part));
    for (size_t code = 0; code < 1u << BITS; code++)
        if (!isfinite(part->tables[code] = tensor_float_at(layer->tensors[QUANT_MAP], code)))
            return FAIL(BAD_INPUT, "its quant_map holds NaN or infinity; repair the checkpoint");
    for (size_t i = 0, count = scale_count(part); i < count; i++)
        part->scales[i] = block_scale(layer, i * group / layer->params.group);
    simplify_storage(out);
    return OK;
}

/* The matrix's shape is nowhere but in this JSON. */
static status_t read_state(const module_t *module, layer_t *out) {
    const stored_tensor_t *tensor = module->anchor;
    TRY(require_tensor(tensor, "quant_state", TYPE_U8));
    TRY(with_context(tensor->name,
                     require_json_within_limits(&(mapped_file_t){tensor->bytes, tensor->size})));
    json_auto_t *state = json_loadb((const char *)tensor->bytes, tensor->size, 0, NULL);
    const json_t *shape = json_object_get(state, "shape");
    out->rows = size_from_json(json_array_get(shape, 0));
    out->cols = size_from_json(json_array_get(shape, 1));
    out->params.group = size_from_json(json_object_get(state, "blocksize"));
    out->params.variant = size_from_json(json_object_get(state, "nested_blocksize"));
    out->params.factor = out->params.variant ? json_number_of(state, "nested_offset") : 0;
    if (json_array_size(shape) != 2 || !out->rows || !out->cols || !out->params.group ||
        isnan(out->params.factor))
        return FAIL(BAD_INPUT,
                    "%s does not describe a matrix in blocks; save the model dequantized",
                    tensor->name);
    snprintf(out->origin, sizeof out->origin, "bitsandbytes %s",
             tensor->name + strlen(tensor->name) - strlen("nf4"));
    const char *const *known =
        STRING_LIST("@(quant_type|blocksize|dtype|shape)", "nested_@(blocksize|dtype|offset)");
    return require_known_settings(module->catalog, state,
                                  &(key_rules_t){.source = tensor->name, KEY_LISTS(known)});
}

static status_t check_scales(const layer_t *layer) {
    const size_t blocks = divide_up(layer->rows * layer->cols, layer->params.group);
    const size_t nested = layer->params.variant;
    TRY(REQUIRE_SHAPE(layer->tensors[QUANT_MAP], "quant_map", TYPE_FLOAT, 1 << BITS));
    TRY(REQUIRE_SHAPE(layer->tensors[ABSMAX], "absmax", nested ? TYPE_U8 : TYPE_FLOAT, blocks));
    if (!nested)
        return OK;
    TRY(REQUIRE_SHAPE(layer->tensors[NESTED_QUANT_MAP], "nested_quant_map", TYPE_FLOAT, 256));
    return REQUIRE_SHAPE(layer->tensors[NESTED_ABSMAX], "nested_absmax", TYPE_FLOAT,
                         divide_up(blocks, nested));
}

status_t describe_bitsandbytes_4bit(const module_t *module, layer_t *out) {
    static const char *const endings[] = {"", ".absmax", ".quant_map", ".nested_absmax",
                                          ".nested_quant_map"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        out->tensors[i] = module_take(module, endings[i]);
    TRY(read_state(module, out));
    /* quant_storage may give the bytes any type. */
    TRY(require_tensor(out->tensors[CODES], "weight", ~0u));
    if (out->tensors[CODES]->size != divide_up(out->rows * out->cols, 2))
        return fail_shape_mismatch(out->tensors[CODES]);
    TRY(check_scales(out));
    TRY(require_group(group_of(out), SIZE_MAX)); /* a table has no scale by row */
    out->import = import_4bit;
    return OK;
}

static status_t import_int8(const layer_t *layer, encoded_t *out) {
    TRY(create_grouped(layer, grouped_integer_encoding(8, layer->cols, layer->cols), NULL, out));
    bit_fields_t codes = fields_along_rows(layer->tensors[CODES], 8);
    codes.is_signed = true;
    for (size_t row = 0; row < layer->rows; row++)
        out->parts[0].scales[row] = tensor_float_at(layer->tensors[ABSMAX], row) / INT8_MAX;
    return copy_codes(&codes, &out->parts[0]);
}

status_t describe_llm_int8(const module_t *module, layer_t *out) {
    const stored_tensor_t *codes = module_take(module, "weight");
    const stored_tensor_t *tiling = module_take(module, "weight_format");
    if (tiling && (type_flag_of(tiling) != TYPE_U8 || tiling->size != 1 || tiling->bytes[0]))
        return FAIL(BAD_INPUT, "its weight_format is tiled for one kind of GPU; save it with "
                               "bitsandbytes 0.45 or later");
    TRY(REQUIRE_SHAPE(codes, "weight", TYPE_I8, ANY_EXTENT, ANY_EXTENT));
    TRY(REQUIRE_SHAPE(module->anchor, "SCB", TYPE_FLOAT, codes->shape[0]));
    *out = (layer_t){.origin = "bitsandbytes int8",
                     .rows = codes->shape[0],
                     .cols = codes->shape[1],
                     .import = import_int8,
                     .tensors = {codes, module->anchor}};
    return OK;
}
