/* Reads scales by tensor, row, group or block, with their zero points. */
#include "weights/import/scaled_codes.h"

#include <math.h>
#include <string.h>

#include "weights/import/groups.h"

enum { FP8_BLOCK = 128, MX_GROUP = 32 };

static const stored_tensor_t *take_side(const module_t *at, const char *weight, const char *side) {
    SCOPED(buffer_free) buffer_t ending = {0};
    buffer_printf(&ending, "%s%s", weight, side);
    return module_take(at, buffer_text(&ending));
}

void take_scaling(const module_t *at, const char *weight, layer_t *out) {
    /* It multiplies, whatever its name, in all but GPTQModel's checkpoints. */
    const stored_tensor_t *inverse = take_side(at, weight, "_scale_inv");
    out->tensors[SCALED_SCALES] = inverse ? inverse : take_side(at, weight, "_scale");
    out->tensors[SCALED_ZEROS] = take_side(at, weight, "_zero_point");
    out->tensors[SCALED_G_IDX] = take_side(at, weight, "_g_idx");
}

/* How many blocks the layer has, down and across. */
static void count_blocks(const layer_t *self, size_t counts[2]) {
    const stored_tensor_t scales = layer_tensor(self, SCALED_SCALES);
    const bool is_turned = self->transposed && scales.rank >= 2;
    counts[is_turned] = scales.rank ? scales.shape[0] : 1;
    counts[!is_turned] = tensor_element_count(&scales) / counts[is_turned];
}

static bool block_fits(const json_t *block, const layer_t *self, const size_t counts[2],
                       size_t sizes[2]) {
    const size_t rows = size_from_json(json_array_get(block, self->transposed));
    const size_t cols = size_from_json(json_array_get(block, !self->transposed));
    if (!rows || !cols || divide_up(self->rows, rows) != counts[0] ||
        divide_up(self->cols, cols) != counts[1])
        return false;
    sizes[0] = rows;
    sizes[1] = cols;
    return true;
}

/* Blocks at the edges may be partial, so only a config settles their size beyond doubt. Without
 * one, their height must be a power of two: some models start blocks afresh with each head, and
 * then an equal share of the rows is wrong. Groups, by compressed-tensors' rule, are whole. */
static status_t find_block(const json_t *config, const layer_t *self, size_t sizes[2]) {
    const stored_tensor_t *scales = self->tensors[SCALED_SCALES];
    size_t counts[2];
    count_blocks(self, counts);
    const json_t *block = json_object_get(config, "weight_block_size"), *scheme;
    bool is_stated = json_is_array(block);
    if (block_fits(block, self, counts, sizes))
        return OK;
    const char *name;
    json_object_foreach(json_object_get(config, "config_groups"), name, scheme) {
        block = json_object_get(json_object_get(scheme, "weights"), "block_structure");
        is_stated |= json_is_array(block);
        if (block_fits(block, self, counts, sizes))
            return OK;
    }
    const bool is_by_row = counts[0] == self->rows;
    const bool is_by_group = is_by_row && !strstr(scales->name, "_scale_inv");
    sizes[0] = group_size(self->rows, counts[0], 0);
    sizes[1] = group_size(self->cols, counts[1], is_by_group ? self->cols / counts[1] : 0);
    /* One row of N scales is far likelier to be a turned column than N blocks. */
    if (!sizes[0] || !sizes[1] || (counts[0] == 1 && counts[1] == self->rows && !is_by_row))
        return misshapen(scales);
    if (!is_by_row && counts[0] > 1 && (is_stated || __builtin_popcountll(sizes[0]) != 1))
        return FAIL(BAD_INPUT,
                    "%s has %zu blocks for %zu rows, which fits no block size in config.json; give "
                    "the model's folder, or save the model dequantized",
                    scales->name, counts[0], self->rows);
    return OK;
}

static bool has_integer_codes(const layer_t *self) {
    return !(piece_type_of(self->tensors[SCALED_CODES]) & PIECE_FP8);
}

static bool has_packed_zeros(const layer_t *self) {
    return piece_type_of(self->tensors[SCALED_CODES]) == PIECE_I32 &&
           piece_type_of(self->tensors[SCALED_ZEROS]) == PIECE_I32;
}

static status_t check_zero_points(const layer_t *self) {
    const stored_tensor_t *zeros = self->tensors[SCALED_ZEROS],
                          *scales = self->tensors[SCALED_SCALES];
    if (!has_packed_zeros(self))
        return require_shape(zeros, "zero point", PIECE_I8 | PIECE_I32 | PIECE_FP8 | PIECE_FLOAT,
                             scales->shape, scales->rank);
    TRY(REQUIRE_SHAPE(scales, "scale", PIECE_FLOAT, self->rows, ANY_EXTENT));
    /* How many rows of words it needs depends on the codes' order, so its reader checks that. */
    return REQUIRE_SHAPE(zeros, "zero point", PIECE_I32, ANY_EXTENT, scales->shape[1]);
}

static status_t check_g_idx(layer_t *out) {
    const stored_tensor_t *g_idx = out->tensors[SCALED_G_IDX];
    TRY(REQUIRE_SHAPE(g_idx, "g_idx", PIECE_INDEX, out->cols));
    bool is_unset = true;
    for (size_t col = 0; is_unset && col < out->cols; col++)
        is_unset = piece_integer(g_idx, col) == -1;
    if (is_unset)
        out->tensors[SCALED_G_IDX] = NULL;
    else if (out->slices || out->params.variant != 1)
        return misshapen(g_idx);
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
static status_t require_stated_pieces(const json_t *config, const layer_t *self) {
    if (!self->tensors[SCALED_ZEROS] && holds_for_all_weights(config, is_asymmetric))
        return require_piece(NULL, "weight_zero_point", PIECE_I8);
    if (!self->tensors[SCALED_G_IDX] && self->params.group < self->cols &&
        holds_for_all_weights(config, is_reordered))
        return require_piece(NULL, "weight_g_idx", PIECE_INDEX);
    return OK;
}

status_t describe_scaling(const module_t *at, layer_t *out) {
    const stored_tensor_t *scales = out->tensors[SCALED_SCALES];
    const size_t first_side = out->slices != 0;
    TRY(require_piece(scales, "scale", PIECE_FLOAT | PIECE_EXPONENT));
    if (out->slices && (scales->rank == 0 || scales->shape[0] != out->slices))
        return misshapen(scales);
    for (size_t i = first_side + 2; i < scales->rank; i++)
        if (scales->shape[i] != 1)
            return misshapen(scales);
    /* A shorter list is of a fused layer's parts, whose sizes nothing tells. */
    if (scales->rank == first_side + 1 && scales->shape[first_side] != 1 &&
        scales->shape[first_side] != out->rows)
        return misshapen(scales);
    size_t block[2];
    TRY(find_block(at->file->quantization, out, block));
    out->params.variant = block[0];
    out->params.group = block[1];
    if (json_has_text(at->file->quantization, "weight_scale_semantics", "inverse"))
        out->params.factor = SCALES_DIVIDE;
    TRY(require_stated_pieces(at->file->quantization, out));
    if (out->tensors[SCALED_ZEROS])
        TRY(check_zero_points(out));
    if (out->tensors[SCALED_G_IDX])
        TRY(check_g_idx(out));
    return require_group(block[1], out->cols);
}

static encoding_t fp8_axes(const layer_t *self) {
    const size_t rows = self->params.variant, cols = self->params.group;
    const stored_tensor_t *scales = self->tensors[SCALED_SCALES];
    encoding_t axes = piece_encoding(self->tensors[SCALED_CODES]);
    if (cols >= self->cols) {
        axes.scaling = rows >= self->rows ? SCALE_PER_TENSOR : SCALE_PER_CHANNEL;
    } else if (cols % FP8_BLOCK == 0 && (rows % FP8_BLOCK == 0 || rows >= self->rows)) {
        axes.scaling = SCALE_PER_BLOCK;
        axes.group = FP8_BLOCK;
    } else if (cols % MX_GROUP == 0 && piece_type_of(scales) & PIECE_EXPONENT) {
        axes.scaling = SCALE_PER_GROUP;
        axes.group = MX_GROUP;
        axes.scale_type = SCALES_POWER_OF_TWO;
    } else {
        axes.scaling = SCALE_PER_GROUP;
        axes.group = (unsigned)cols;
    }
    return axes;
}

static number_grid_t grid_of(const layer_t *self, size_t piece) {
    size_t counts[2];
    count_blocks(self, counts);
    return (number_grid_t){layer_tensor(self, piece), self->params.variant, self->params.group,
                           self->transposed ? 1 : counts[1], self->transposed ? counts[0] : 1};
}

static status_t import_zero_points(const layer_t *self, field_order_t order, part_t *to) {
    const stored_tensor_t *zeros = self->tensors[SCALED_ZEROS];
    const size_t bits = self->params.bits;
    if (has_packed_zeros(self)) {
        if (zeros->shape[0] != words_for(self->rows, bits, order))
            return misshapen(zeros);
        bit_fields_t fields = fields_along_columns(zeros, bits);
        fields.order = order;
        fields.is_turned = true;
        copy_zero_points(&fields, to);
        return OK;
    }
    const number_grid_t grid = grid_of(self, SCALED_ZEROS);
    TRY(spread_grid(&grid, &to->shape, to->offsets));
    for (size_t i = 0, count = scale_count(to); i < count; i++) {
        const float code = to->offsets[i] += (float)(1u << (bits - 1));
        if (code != floorf(code) || code < 0 || code >= (float)(1u << bits))
            return FAIL(BAD_INPUT, "%s holds what is no %zu-bit code; save the model dequantized",
                        zeros->name, bits);
    }
    return OK;
}

static status_t require_symmetric(const stored_tensor_t *zeros) {
    for (size_t i = 0, count = tensor_element_count(zeros); i < count; i++)
        if (piece_number(zeros, i) != 0)
            return FAIL(BAD_INPUT,
                        "%s is not zero, and only dense integers can have zero points; save the "
                        "model dequantized",
                        zeros->name);
    return OK;
}

status_t import_scaled(const layer_t *self, const bit_fields_t *codes, bool is_sparse,
                       encoded_t *out) {
    const stored_tensor_t *zeros = self->tensors[SCALED_ZEROS];
    encoding_t axes = has_integer_codes(self)
                          ? integer_groups(self->params.bits, self->params.group, self->cols)
                          : fp8_axes(self);
    axes.sparse = is_sparse;
    if (zeros && axes.map == MAP_AFFINE && !is_sparse)
        axes.offsets = OFFSETS_ZERO_POINT;
    else if (zeros)
        TRY(require_symmetric(zeros));
    TRY(create_grouped(self, axes, self->tensors[SCALED_G_IDX], out));
    part_t *to = &out->parts[0];
    TRY(copy_codes(codes, to));
    if (self->tensors[SCALED_SCALES]) {
        const number_grid_t scales = grid_of(self, SCALED_SCALES);
        TRY(spread_grid(&scales, &to->shape, to->scales));
        for (size_t i = 0; self->params.factor == SCALES_DIVIDE && i < scale_count(to); i++)
            to->scales[i] = 1 / to->scales[i];
    } else {
        for (size_t row = 0; row < self->rows; row++)
            to->scales[row] = 1;
    }
    if (to->offsets)
        TRY(import_zero_points(self, codes->order, to));
    tighten(out);
    return OK;
}
