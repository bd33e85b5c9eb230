/* Reads scales by tensor, row, group or block, with their zero points. */
#include "weights/import/scaled_codes.h"

#include <math.h>
#include <string.h>

#include "weights/import/groups.h"

enum { FP8_BLOCK = 128, MX_GROUP = 32 };

static const stored_tensor_t *take_auxiliary(const module_t *module, const char *weight,
                                             const char *side) {
    SCOPED(buffer_free) buffer_t ending = {0};
    buffer_printf(&ending, "%s%s", weight, side);
    return module_take(module, buffer_text(&ending));
}

void take_scaling(const module_t *module, const char *weight, layer_t *out) {
    /* It multiplies, whatever its name, in all but GPTQModel's checkpoints. */
    const stored_tensor_t *inverse = take_auxiliary(module, weight, "_scale_inv");
    out->tensors[SCALED_SCALES] = inverse ? inverse : take_auxiliary(module, weight, "_scale");
    out->tensors[SCALED_ZEROS] = take_auxiliary(module, weight, "_zero_point");
    out->tensors[SCALED_G_IDX] = take_auxiliary(module, weight, "_g_idx");
}

/* ModelOpt's scales for blocks have the shape that broadcasts: down x 1 x across x 1. */
static bool are_tile_scales(const layer_t *layer) {
    const stored_tensor_t *scales = layer->tensors[SCALED_SCALES];
    return layer->tensors[SCALED_CODES]->rank == 2 && scales->rank == 4 && scales->shape[1] == 1 &&
           scales->shape[3] == 1;
}

/* How many blocks the layer has, down and across. */
static void count_blocks(const layer_t *layer, size_t counts[2]) {
    const stored_tensor_t scales = layer_tensor(layer, SCALED_SCALES);
    const bool is_transposed = layer->transposed && scales.rank >= 2;
    counts[is_transposed] = scales.rank ? scales.shape[0] : 1;
    counts[!is_transposed] = tensor_element_count(&scales) / counts[is_transposed];
}

static bool block_fits(const json_t *block, const layer_t *layer, const size_t counts[2],
                       size_t sizes[2]) {
    const size_t rows = size_from_json(json_array_get(block, layer->transposed));
    const size_t cols = size_from_json(json_array_get(block, !layer->transposed));
    if (!rows || !cols || divide_up(layer->rows, rows) != counts[0] ||
        divide_up(layer->cols, cols) != counts[1])
        return false;
    sizes[0] = rows;
    sizes[1] = cols;
    return true;
}

/* Blocks at the edges may be partial, so only a config settles their size beyond doubt. Without
 * one, their height must be a power of two: some models start blocks afresh with each head, and
 * then an equal share of the rows is wrong. Groups, by compressed-tensors' rule, are whole. */
static status_t find_block(const json_t *config, const layer_t *layer, size_t sizes[2]) {
    const stored_tensor_t *scales = layer->tensors[SCALED_SCALES];
    size_t counts[2];
    count_blocks(layer, counts);
    const json_t *block = json_object_get(config, "weight_block_size"), *scheme;
    bool is_stated = json_is_array(block);
    if (block_fits(block, layer, counts, sizes))
        return OK;
    const char *name;
    json_object_foreach(json_object_get(config, "config_groups"), name, scheme) {
        block = json_object_get(json_object_get(scheme, "weights"), "block_structure");
        is_stated |= json_is_array(block);
        if (block_fits(block, layer, counts, sizes))
            return OK;
    }
    const bool is_by_row = counts[0] == layer->rows;
    const bool is_by_group = is_by_row && !strstr(scales->name, "_scale_inv");
    sizes[0] = infer_group_size(layer->rows, counts[0], 0);
    sizes[1] = infer_group_size(layer->cols, counts[1], is_by_group ? layer->cols / counts[1] : 0);
    /* One row of N scales is far likelier to be a transposed column than N blocks. */
    if (!sizes[0] || !sizes[1] || (counts[0] == 1 && counts[1] == layer->rows && !is_by_row))
        return fail_shape_mismatch(scales);
    if (!is_by_row && counts[0] > 1 && (is_stated || __builtin_popcountll(sizes[0]) != 1))
        return FAIL(BAD_INPUT,
                    "%s has %zu blocks for %zu rows, which fits no block size in config.json; give "
                    "the model's folder, or save the model dequantized",
                    scales->name, counts[0], layer->rows);
    return OK;
}

static bool has_integer_codes(const layer_t *layer) {
    return !(type_flag_of(layer->tensors[SCALED_CODES]) & TYPE_FP8);
}

static bool has_packed_zeros(const layer_t *layer) {
    return type_flag_of(layer->tensors[SCALED_CODES]) == TYPE_I32 &&
           type_flag_of(layer->tensors[SCALED_ZEROS]) == TYPE_I32;
}

static status_t check_zero_points(const layer_t *layer) {
    const stored_tensor_t *zeros = layer->tensors[SCALED_ZEROS],
                          *scales = layer->tensors[SCALED_SCALES];
    if (!has_packed_zeros(layer))
        return require_shape(zeros, "zero point", TYPE_I8 | TYPE_I32 | TYPE_FP8 | TYPE_FLOAT,
                             scales->shape, scales->rank);
    TRY(REQUIRE_SHAPE(scales, "scale", TYPE_FLOAT, layer->rows, ANY_EXTENT));
    /* How many rows of words it needs depends on the codes' order, so its reader checks that. */
    return REQUIRE_SHAPE(zeros, "zero point", TYPE_I32, ANY_EXTENT, scales->shape[1]);
}

static status_t check_g_idx(layer_t *out) {
    const stored_tensor_t *g_idx = out->tensors[SCALED_G_IDX];
    TRY(REQUIRE_SHAPE(g_idx, "g_idx", TYPE_INDEX, out->cols));
    bool is_unset = true;
    for (size_t col = 0; is_unset && col < out->cols; col++)
        is_unset = tensor_integer_at(g_idx, col) == -1;
    if (is_unset)
        out->tensors[SCALED_G_IDX] = NULL;
    else if (out->slices || out->params.variant != 1)
        return fail_shape_mismatch(g_idx);
    return OK;
}

static bool is_asymmetric(const json_t *arguments) {
    return json_is_false(json_object_get(arguments, "symmetric"));
}

static bool is_reordered(const json_t *arguments) {
    return json_has_text(arguments, "actorder", "group") ||
           json_is_true(json_object_get(arguments, "actorder"));
}

static bool holds_for_all_weights(const json_t *config, bool (*test)(const json_t *arguments)) {
    size_t holding = 0, failing = 0;
    const char *name;
    const json_t *scheme;
    json_object_foreach(json_object_get(config, "config_groups"), name, scheme) {
        const json_t *arguments = json_object_get(scheme, "weights");
        if (json_is_object(arguments))
            ++*(test(arguments) ? &holding : &failing);
    }
    return holding && !failing;
}

/* Some releases of compressed-tensors left the zero points of packed weights out. */
static status_t require_stated_tensors(const json_t *config, const layer_t *layer) {
    if (!layer->tensors[SCALED_ZEROS] && holds_for_all_weights(config, is_asymmetric))
        return require_tensor(NULL, "weight_zero_point", TYPE_I8);
    if (!layer->tensors[SCALED_G_IDX] && layer->params.group < layer->cols &&
        holds_for_all_weights(config, is_reordered))
        return require_tensor(NULL, "weight_g_idx", TYPE_INDEX);
    return OK;
}

status_t describe_scaling(const module_t *module, layer_t *out) {
    const stored_tensor_t *scales = out->tensors[SCALED_SCALES];
    const size_t first_matrix_dim = out->slices != 0;
    TRY(require_tensor(scales, "scale", TYPE_FLOAT | TYPE_EXPONENT));
    if (out->slices && (scales->rank == 0 || scales->shape[0] != out->slices))
        return fail_shape_mismatch(scales);
    for (size_t i = first_matrix_dim + 2; !are_tile_scales(out) && i < scales->rank; i++)
        if (scales->shape[i] != 1)
            return fail_shape_mismatch(scales);
    /* A shorter list is of a fused layer's parts, whose sizes nothing tells. */
    if (scales->rank == first_matrix_dim + 1 && scales->shape[first_matrix_dim] != 1 &&
        scales->shape[first_matrix_dim] != out->rows)
        return fail_shape_mismatch(scales);
    size_t block[2];
    TRY(find_block(module->file->quantization, out, block));
    out->params.variant = block[0];
    out->params.group = block[1];
    if (json_has_text(module->file->quantization, "weight_scale_semantics", "inverse"))
        out->params.factor = SCALES_DIVIDE;
    TRY(require_stated_tensors(module->file->quantization, out));
    if (out->tensors[SCALED_ZEROS])
        TRY(check_zero_points(out));
    if (out->tensors[SCALED_G_IDX])
        TRY(check_g_idx(out));
    return require_group(block[1], out->cols);
}

static encoding_t fp8_encoding(const layer_t *layer) {
    const size_t rows = layer->params.variant, cols = layer->params.group;
    const stored_tensor_t *scales = layer->tensors[SCALED_SCALES];
    encoding_t encoding = tensor_encoding(layer->tensors[SCALED_CODES]);
    if (cols >= layer->cols) {
        encoding.scaling = rows >= layer->rows ? SCALE_PER_TENSOR : SCALE_PER_CHANNEL;
    } else if (cols % FP8_BLOCK == 0 && (rows % FP8_BLOCK == 0 || rows >= layer->rows)) {
        encoding.scaling = SCALE_PER_BLOCK;
        encoding.group = FP8_BLOCK;
    } else if (cols % MX_GROUP == 0 && type_flag_of(scales) & TYPE_EXPONENT) {
        encoding.scaling = SCALE_PER_GROUP;
        encoding.group = MX_GROUP;
        encoding.scale_type = SCALES_POWER_OF_TWO;
    } else {
        encoding.scaling = SCALE_PER_GROUP;
        encoding.group = (unsigned)cols;
    }
    return encoding;
}

static scale_grid_t grid_of(const layer_t *layer, size_t tensor_index) {
    size_t counts[2];
    count_blocks(layer, counts);
    return (scale_grid_t){layer_tensor(layer, tensor_index), layer->params.variant,
                          layer->params.group, layer->transposed ? 1 : counts[1],
                          layer->transposed ? counts[0] : 1};
}

static status_t import_zero_points(const layer_t *layer, field_order_t order, part_t *part) {
    const stored_tensor_t *zeros = layer->tensors[SCALED_ZEROS];
    const size_t bits = layer->params.bits;
    if (has_packed_zeros(layer)) {
        if (zeros->shape[0] != words_for(layer->rows, bits, order))
            return fail_shape_mismatch(zeros);
        bit_fields_t fields = fields_along_columns(zeros, bits);
        fields.order = order;
        fields.is_transposed = true;
        copy_zero_points(&fields, part);
        return OK;
    }
    const scale_grid_t grid = grid_of(layer, SCALED_ZEROS);
    TRY(broadcast_scale_grid(&grid, &part->shape, part->offsets));
    for (size_t i = 0, count = scale_count(part); i < count; i++) {
        const float code = part->offsets[i] += (float)(1u << (bits - 1));
        if (code != floorf(code) || code < 0 || code >= (float)(1u << bits))
            return FAIL(BAD_INPUT, "%s holds what is no %zu-bit code; save the model dequantized",
                        zeros->name, bits);
    }
    return OK;
}

static status_t require_symmetric(const stored_tensor_t *zeros) {
    for (size_t i = 0, count = tensor_element_count(zeros); i < count; i++)
        if (tensor_float_at(zeros, i) != 0)
            return FAIL(BAD_INPUT,
                        "%s is not zero, and only dense integers can have zero points; save the "
                        "model dequantized",
                        zeros->name);
    return OK;
}

status_t import_scaled(const layer_t *layer, const bit_fields_t *codes, bool is_sparse,
                       encoded_t *out) {
    const stored_tensor_t *zeros = layer->tensors[SCALED_ZEROS];
    encoding_t encoding =
        has_integer_codes(layer)
            ? grouped_integer_encoding(layer->params.bits, layer->params.group, layer->cols)
            : fp8_encoding(layer);
    encoding.sparse = is_sparse;
    if (zeros && encoding.map == MAP_AFFINE && !is_sparse)
        encoding.offsets = OFFSETS_ZERO_POINT;
    else if (zeros)
        TRY(require_symmetric(zeros));
    TRY(create_grouped(layer, encoding, layer->tensors[SCALED_G_IDX], out));
    part_t *part = &out->parts[0];
    TRY(copy_codes(codes, part));
    if (layer->tensors[SCALED_SCALES]) {
        const scale_grid_t scales = grid_of(layer, SCALED_SCALES);
        TRY(broadcast_scale_grid(&scales, &part->shape, part->scales));
        for (size_t i = 0; layer->params.factor == SCALES_DIVIDE && i < scale_count(part); i++)
            part->scales[i] = 1 / part->scales[i];
    } else {
        for (size_t row = 0; row < layer->rows; row++)
            part->scales[row] = 1;
    }
    if (part->offsets)
        TRY(import_zero_points(layer, codes->order, part));
    simplify_storage(out);
    return OK;
}
