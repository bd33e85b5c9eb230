/* Imports the two factors of a low-rank delta. */
#include "weights/import/lora_delta.h"

#include <stdio.h>
#include <string.h>

#include "weights/formats/half.h"
#include "weights/import/ggml.h"
#include "weights/import/module.h"

/* In the order of a low-rank format's parts. */
enum { RIGHT, LEFT };

static layer_t factor_of(const layer_t *delta, size_t side) {
    const size_t order = delta->params.variant;
    const bool is_b = (side == LEFT) == (order == B_TIMES_A);
    const stored_tensor_t *tensor = delta->tensors[is_b ? FACTOR_B : FACTOR_A];
    const size_t *sides = tensor->shape + (delta->slices != 0);
    layer_t factor = {.rows = sides[0],
                      .cols = sides[1],
                      .import = tensor->blocks ? ggml_import_blocks : NULL,
                      .tensors = {tensor},
                      .slice = delta->slice,
                      .slices = delta->slices};
    if (order == A_T_TIMES_B_T || (order == A_TIMES_B_T && is_b))
        layer_transpose(&factor);
    return factor;
}

size_t lora_rank(const layer_t *delta) {
    return factor_of(delta, LEFT).cols;
}

status_t fail_missing_alpha(const layer_t *delta) {
    TRY(require_shape_within_limits(delta->rows, delta->cols));
    return FAIL(BAD_INPUT,
                "nothing states this LoRA's alpha; put its adapter_config.json beside it, or give "
                "--lora-alpha (%zu, its rank, means a scale of 1)",
                lora_rank(delta));
}

static status_t import_factor(const layer_t *delta, size_t side, const part_t *part) {
    const layer_t factor = factor_of(delta, side);
    SCOPED(opened_layer_free) opened_layer_t opened = {0};
    SCOPED(matrix_free) matrix_t read = {0};
    TRY(layer_open(&factor, &opened));
    TRY(rows_read_all(&opened.rows, &read));
    const size_t count = read.rows * read.cols;
    const bool is_bf16 = factor.tensors[0]->type.kind == DTYPE_BFLOAT;
    if (part->shape.encoding.bits == 32)
        memcpy(part->codes, read.values, count * sizeof(float));
    else
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)part->codes)[i] =
                is_bf16 ? bf16_from_float(read.values[i]) : f16_from_float(read.values[i]);
    return OK;
}

/* Factors of one 16-bit type keep it, and f32 holds any others. */
static status_t import_lora_delta(const layer_t *layer, encoded_t *out) {
    const stored_tensor_t *a = layer->tensors[FACTOR_A], *b = layer->tensors[FACTOR_B];
    const bool are_16bit = a->type.size == 2 && b->type.size == 2 && a->type.kind == b->type.kind;
    const encoding_t f32 = {.bits = 32, .map = MAP_FLOAT, .exponent_bits = 8};
    TRY(encoded_create(
        &(format_t){STRUCTURE_LOW_RANK, are_16bit ? tensor_encoding(a) : f32, lora_rank(layer)},
        layer->rows, layer->cols, out));
    for (size_t row = 0; row < layer->rows; row++)
        out->parts[LEFT].scales[row] = (float)layer->params.factor;
    TRY(import_factor(layer, RIGHT, &out->parts[RIGHT]));
    return import_factor(layer, LEFT, &out->parts[LEFT]);
}

static status_t require_factor(const layer_t *factor) {
    const stored_tensor_t *tensor = factor->tensors[0];
    const size_t count = tensor_element_count(tensor), slices = max_size(factor->slices, 1);
    if (!count || tensor->rank < (factor->slices ? 3 : 2) ||
        (factor->slices && tensor->shape[0] != slices))
        return fail_shape_mismatch(tensor);
    if (tensor->blocks ? factor->transposed : !dtype_is_float(tensor->type))
        return FAIL(BAD_INPUT, "%s is stored as %s; convert the adapter again, to F16",
                    tensor->name, tensor->type_name);
    if (tensor->blocks)
        TRY(ggml_require_importable(tensor, factor->cols));
    if (count != slices * factor->rows * factor->cols)
        return FAIL(BAD_INPUT, "a convolution wider than 1 x 1 is not a matrix");
    return OK;
}

status_t describe_lora_delta(layer_t *out) {
    const layer_t left = factor_of(out, LEFT), right = factor_of(out, RIGHT);
    TRY(require_factor(&right));
    TRY(require_factor(&left));
    if (left.cols != right.rows || left.cols > MAX_DIMENSION)
        return FAIL(BAD_INPUT, "%s and %s do not fit together; export the adapter again",
                    out->tensors[FACTOR_A]->name, out->tensors[FACTOR_B]->name);
    out->rows = left.rows;
    out->cols = right.cols;
    out->import = import_lora_delta;
    snprintf(out->origin, sizeof out->origin, "LoRA %s", out->tensors[FACTOR_A]->type_name);
    return OK;
}
