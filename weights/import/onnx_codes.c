/* ONNX's quantized weights: the codes of DequantizeLinear and of the integer products, and those of
 * MatMulNBits. A weight is scale x (code - zero point). As in scaled_codes.h, a scale's block is
 * params.variant rows by params.group columns. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/parallel.h"
#include "weights/import/graph.h"
#include "weights/import/groups.h"
#include "weights/import/scaled_codes.h"

/* Integers that are packed through a whole tensor, so that unlike bit_fields.h's, a row may begin
 * within a byte. The pitches count integers. */
typedef struct {
    const uint8_t *bytes;
    size_t bits, row_pitch, col_pitch;
    bool is_signed; /* if so, they are read plus 2^(bits - 1) */
} packed_grid_t;

static inline uint8_t code_at(const packed_grid_t *grid, size_t row, size_t col) {
    const size_t bit = (row * grid->row_pitch + col * grid->col_pitch) * grid->bits;
    const unsigned field = (unsigned)grid->bytes[bit / 8] >> bit % 8 & ((1u << grid->bits) - 1);
    return (uint8_t)(field ^ (unsigned)grid->is_signed << (grid->bits - 1));
}

typedef struct {
    packed_grid_t from;
    const part_t *to;
} copy_job_t;

/* Most matrices are read transposed; a tile this size stays in the cache meanwhile. */
enum { TILE = 64 };

static status_t copy_rows(void *context, size_t first, size_t last) {
    const copy_job_t job = *(const copy_job_t *)context;
    const size_t cols = job.to->shape.k;
    const uint32_t *order = job.to->gather_indices;
    uint8_t *codes = job.to->codes;
    for (size_t left = 0; left < cols; left += TILE)
        for (size_t row = first; row < last; row++)
            for (size_t col = left; col < min_size(left + TILE, cols); col++)
                codes[row * cols + col] = code_at(&job.from, row, order ? order[col] : col);
    return OK;
}

/* Fills in all but the zero points. `scales` may have any block. */
static status_t import_integers(const layer_t *layer, packed_grid_t codes,
                                const scale_grid_t *scales, encoded_t *out) {
    encoding_t encoding = grouped_integer_encoding(codes.bits, layer->params.group, layer->cols);
    encoding.offsets = OFFSETS_ZERO_POINT;
    TRY(create_grouped(layer, encoding, layer->tensors[SCALED_G_IDX], out));
    part_t *part = &out->parts[0];
    TRY(parallel_ranges(layer->rows, TILE, copy_rows, &(copy_job_t){codes, part}));
    return broadcast_scale_grid(scales, &part->shape, part->scales);
}

static void copy_packed_zero_points(const packed_grid_t *zeros, part_t *part) {
    const size_t groups = groups_per_row(&part->shape);
    for (size_t row = 0; row < part->shape.n; row++)
        for (size_t group = 0; group < groups; group++)
            part->offsets[row * groups + group] = code_at(zeros, row, group);
}

/* A tensor of one number stands for all. */
static packed_grid_t grid_of(const layer_t *layer, const stored_tensor_t *tensor, size_t cols) {
    packed_grid_t grid = {tensor->bytes, layer->params.bits,
                          .is_signed = *tensor->type_name == 'I'};
    if (tensor_element_count(tensor) > 1) {
        grid.row_pitch = layer->transposed ? 1 : cols;
        grid.col_pitch = layer->transposed ? layer->rows : 1;
    }
    return grid;
}

static status_t import_integer_codes(const layer_t *layer, encoded_t *out) {
    static const uint8_t zero;
    const stored_tensor_t *scales = layer->tensors[SCALED_SCALES],
                          *zeros = layer->tensors[SCALED_ZEROS];
    const size_t groups = divide_up(layer->cols, layer->params.group);
    const packed_grid_t codes = grid_of(layer, layer->tensors[SCALED_CODES], layer->cols);
    const packed_grid_t pitches = grid_of(layer, scales, groups);
    TRY(import_integers(
        layer, codes,
        &(scale_grid_t){*scales, 1, layer->params.group, pitches.row_pitch, pitches.col_pitch},
        out));
    const packed_grid_t zero_points =
        zeros ? grid_of(layer, zeros, groups)
              : (packed_grid_t){&zero, codes.bits, .is_signed = codes.is_signed};
    copy_packed_zero_points(&zero_points, &out->parts[0]);
    simplify_storage(out);
    return OK;
}

static status_t import_fp8_codes(const layer_t *layer, encoded_t *out) {
    bit_fields_t codes = fields_along_rows(layer->tensors[SCALED_CODES], 8);
    codes.is_transposed = layer->transposed;
    return import_scaled(layer, &codes, false, out);
}

static status_t find_scale_block(const weight_use_t *use, layer_t *out) {
    const stored_tensor_t *scales = out->tensors[SCALED_SCALES];
    out->params.variant = tensor_element_count(scales) == 1 ? out->rows : 1;
    out->params.group = out->cols;
    if (tensor_element_count(scales) == 1)
        return OK;
    const size_t rank = out->tensors[SCALED_CODES]->rank;
    const int64_t first_axis = use->is_convolution ? 0 : (int64_t)rank - 2;
    if (use->block_size < 0 ||
        use->scale_axis != first_axis + (out->transposed != (use->block_size > 0)))
        return FAIL(BAD_INPUT,
                    "its %s, which no format holds; quantize it along the other axis, or export "
                    "it dequantized",
                    use->block_size ? "blocks run along N" : "scales are for each input column");
    if (!use->block_size)
        return REQUIRE_SHAPE(scales, "scale", TYPE_FLOAT, out->rows);
    out->params.group = min_size((size_t)use->block_size, out->cols);
    const size_t groups = divide_up(out->cols, out->params.group);
    TRY(REQUIRE_SHAPE(scales, "scale", TYPE_FLOAT | TYPE_E8M0, out->transposed ? groups : out->rows,
                      out->transposed ? out->rows : groups));
    return require_group(out->params.group, out->cols);
}

static status_t check_zero_points(const layer_t *layer) {
    const stored_tensor_t *zeros = layer->tensors[SCALED_ZEROS],
                          *scales = layer->tensors[SCALED_SCALES];
    if (strcmp(zeros->type_name, layer->tensors[SCALED_CODES]->type_name) != 0)
        return FAIL(BAD_INPUT, "%s is not of its codes' type; export the model again", zeros->name);
    const bool is_like_scales =
        zeros->rank == scales->rank &&
        memcmp(zeros->shape, scales->shape, zeros->rank * sizeof *zeros->shape) == 0;
    return is_like_scales || tensor_element_count(zeros) == 1 ? OK : fail_shape_mismatch(zeros);
}

status_t describe_onnx_codes(const weight_use_t *use, layer_t *out) {
    const stored_tensor_t *codes = out->tensors[SCALED_CODES];
    const bool is_fp8 = type_flag_of(codes) & TYPE_FP8 && (codes->rank == 2 || use->is_convolution);
    if (!is_fp8 && !name_matches_any(codes->type_name, STRING_LIST("[IU][248]")))
        return FAIL(BAD_INPUT, "codes of type %s are not supported; export the model dequantized",
                    codes->type_name);
    out->params.bits = is_fp8 ? 8 : (size_t)(codes->type_name[1] - '0');
    TRY(require_tensor(out->tensors[SCALED_SCALES], "scale", TYPE_FLOAT | TYPE_E8M0));
    TRY(find_scale_block(use, out));
    if (out->tensors[SCALED_ZEROS])
        TRY(check_zero_points(out));
    snprintf(out->origin, sizeof out->origin, "%s, scaled", codes->type_name);
    out->import = is_fp8 ? import_fp8_codes : import_integer_codes;
    out->quant_method = QUANT_METHOD_ONNX;
    return OK;
}

static status_t copy_float_zero_points(const stored_tensor_t *zeros, part_t *part) {
    const unsigned bits = part->shape.encoding.bits;
    for (size_t i = 0, count = scale_count(part); i < count; i++) {
        const float zero = part->offsets[i] = tensor_float_at(zeros, i);
        if (zero != floorf(zero) || zero < 0 || zero >= (float)(1u << bits))
            return FAIL(BAD_INPUT,
                        "%s holds zero points that are no %u-bit codes, as HQQ's are; export the "
                        "model dequantized",
                        zeros->name, bits);
    }
    return OK;
}

/* Each row's codes are padded to whole blocks, and its zero points to whole bytes. With none, they
 * are the middle code. */
static status_t import_nbits(const layer_t *layer, encoded_t *out) {
    static const uint8_t zero;
    const stored_tensor_t *zeros = layer->tensors[SCALED_ZEROS];
    const size_t bits = layer->params.bits, group = layer->params.group;
    const size_t groups = divide_up(layer->cols, group);
    TRY(import_integers(
        layer, (packed_grid_t){layer->tensors[SCALED_CODES]->bytes, bits, groups * group, 1, false},
        &(scale_grid_t){*layer->tensors[SCALED_SCALES], 1, group, groups, 1}, out));
    packed_grid_t zero_points = {&zero, bits, .is_signed = true};
    if (zeros)
        zero_points = (packed_grid_t){zeros->bytes, bits, round_up(groups, 8 / bits), 1, false};
    if (zeros && dtype_is_float(zeros->type))
        TRY(copy_float_zero_points(zeros, &out->parts[0]));
    else
        copy_packed_zero_points(&zero_points, &out->parts[0]);
    simplify_storage(out);
    return OK;
}

/* `per_row` elements for each row, which may all be in one list. */
static status_t require_rows(const stored_tensor_t *tensor, const char *role, unsigned types,
                             size_t rows, size_t per_row) {
    TRY(require_tensor(tensor, role, types));
    const bool fits = tensor_element_count(tensor) == rows * per_row &&
                      (tensor->rank < 2 || tensor->shape[0] == rows);
    return fits ? OK : fail_shape_mismatch(tensor);
}

static bool is_dimension(int64_t number) {
    return number > 0 && number <= MAX_DIMENSION;
}

status_t describe_onnx_nbits(const weight_use_t *use, layer_t *out) {
    const stored_tensor_t *zeros = out->tensors[SCALED_ZEROS];
    const size_t bits = (size_t)use->nbits.bits, group = (size_t)use->block_size;
    if (bits != 2 && bits != 4 && bits != 8)
        return FAIL(BAD_INPUT,
                    "MatMulNBits with %" PRId64 " bits is not supported; quantize it to 2, 4 or 8",
                    use->nbits.bits);
    if (!is_dimension(use->nbits.n) || !is_dimension(use->nbits.k) ||
        !is_dimension(use->block_size) || group % 16 || use->is_transposed)
        return FAIL(BAD_INPUT, "MatMulNBits has no valid N, K and block_size; export it again");
    out->rows = (size_t)use->nbits.n;
    out->cols = (size_t)use->nbits.k;
    const size_t groups = divide_up(out->cols, group);
    TRY(require_rows(out->tensors[SCALED_CODES], "B", TYPE_U8, out->rows,
                     groups * group * bits / 8));
    TRY(require_rows(out->tensors[SCALED_SCALES], "scales", TYPE_FLOAT, out->rows, groups));
    if (zeros)
        TRY(require_rows(zeros, "zero_points", TYPE_U8 | TYPE_FLOAT, out->rows,
                         dtype_is_float(zeros->type) ? groups : divide_up(groups * bits, 8)));
    if (out->tensors[SCALED_G_IDX])
        TRY(REQUIRE_SHAPE(out->tensors[SCALED_G_IDX], "g_idx", TYPE_I32, out->cols));
    out->params = (import_params_t){.bits = bits, .group = group, .variant = 1};
    snprintf(out->origin, sizeof out->origin, "MatMulNBits %zu-bit", bits);
    out->import = import_nbits;
    out->quant_method = QUANT_METHOD_ONNX;
    return OK;
}
