/* Imports the two factors of a low-rank update. */
#include "weights/import/lora_delta.h"

#include <stdio.h>
#include <string.h>

#include "weights/formats/half.h"
#include "weights/import/ggml_blocks.h"
#include "weights/import/module.h"

/* In the order of a low-rank format's parts. */
enum { RIGHT, LEFT };

static layer_t factor_of(const layer_t *update, size_t side) {
    const size_t order = update->params.variant;
    const bool is_b = (side == LEFT) == (order == B_TIMES_A);
    const stored_tensor_t *tensor = update->tensors[is_b ? FACTOR_B : FACTOR_A];
    const size_t *sides = tensor->shape + (update->slices != 0);
    layer_t factor = {.rows = sides[0],
                      .cols = sides[1],
                      .import = tensor->blocks ? ggml_import_blocks : NULL,
                      .tensors = {tensor},
                      .slice = update->slice,
                      .slices = update->slices};
    if (order == TURNED_A_TIMES_TURNED_B || (order == A_TIMES_TURNED_B && is_b))
        layer_transpose(&factor);
    return factor;
}

size_t update_rank(const layer_t *update) {
    return factor_of(update, LEFT).cols;
}

status_t missing_alpha(const layer_t *update) {
    TRY(require_shape_within_limits(update->rows, update->cols));
    return FAIL(BAD_INPUT,
                "nothing states this LoRA's alpha; put its adapter_config.json beside it, or give "
                "--lora-alpha (%zu, its rank, means a scale of 1)",
                update_rank(update));
}

static status_t import_factor(const layer_t *update, size_t side, const part_t *to) {
    const layer_t factor = factor_of(update, side);
    SCOPED(opened_layer_free) opened_layer_t opened = {0};
    SCOPED(matrix_free) matrix_t read = {0};
    TRY(layer_open(&factor, &opened));
    TRY(rows_read_all(&opened.rows, &read));
    const size_t count = read.rows * read.cols;
    const bool is_bf16 = factor.tensors[0]->type.kind == DTYPE_BFLOAT;
    if (to->shape.encoding.bits == 32)
        memcpy(to->codes, read.values, count * sizeof(float));
    else
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)to->codes)[i] =
                is_bf16 ? bf16_from_float(read.values[i]) : f16_from_float(read.values[i]);
    return OK;
}

/* Factors of one 16-bit type keep it, and f32 holds any others. */
static status_t import_update(const layer_t *self, encoded_t *out) {
    const stored_tensor_t *a = self->tensors[FACTOR_A], *b = self->tensors[FACTOR_B];
    const bool are_halves = a->type.size == 2 && b->type.size == 2 && a->type.kind == b->type.kind;
    const encoding_t f32 = {.bits = 32, .map = MAP_FLOAT, .exponent_bits = 8};
    TRY(encoded_create(
        &(format_t){STRUCTURE_LOW_RANK, are_halves ? piece_encoding(a) : f32, update_rank(self)},
        self->rows, self->cols, out));
    for (size_t row = 0; row < self->rows; row++)
        out->parts[LEFT].scales[row] = (float)self->params.factor;
    TRY(import_factor(self, RIGHT, &out->parts[RIGHT]));
    return import_factor(self, LEFT, &out->parts[LEFT]);
}

static status_t require_factor(const layer_t *factor) {
    const stored_tensor_t *tensor = factor->tensors[0];
    const size_t count = tensor_element_count(tensor), slices = max_size(factor->slices, 1);
    if (!count || tensor->rank < (factor->slices ? 3 : 2) ||
        (factor->slices && tensor->shape[0] != slices))
        return misshapen(tensor);
    if (tensor->blocks ? factor->transposed : !dtype_is_float(tensor->type))
        return FAIL(BAD_INPUT, "%s is stored as %s; convert the adapter again, to F16",
                    tensor->name, tensor->type_name);
    if (tensor->blocks)
        TRY(ggml_require_importable(tensor, factor->cols));
    if (count != slices * factor->rows * factor->cols)
        return FAIL(BAD_INPUT, "a convolution wider than 1 x 1 is not a matrix");
    return OK;
}

status_t describe_update(layer_t *out) {
    const layer_t left = factor_of(out, LEFT), right = factor_of(out, RIGHT);
    TRY(require_factor(&right));
    TRY(require_factor(&left));
    if (left.cols != right.rows || left.cols > MAX_DIMENSION)
        return FAIL(BAD_INPUT, "%s and %s do not fit together; export the adapter again",
                    out->tensors[FACTOR_A]->name, out->tensors[FACTOR_B]->name);
    out->rows = left.rows;
    out->cols = right.cols;
    out->import = import_update;
    snprintf(out->origin, sizeof out->origin, "LoRA %s", out->tensors[FACTOR_A]->type_name);
    return OK;
}
