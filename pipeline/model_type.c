/* Infers a model's float type from its config and its tensors. f16 ends at 65504, which the
 * activations of bf16 and f32 models do pass, so a model gets it only on evidence. */
#include "pipeline/model_type.h"

#include <math.h>
#include <string.h>

#include "weights/files/gguf.h"
#include "weights/formats/half.h"

typedef struct {
    bool f16, bf16, f32; /* f64 counts as f32 */
} type_set_t;

static void add_type(type_set_t *types, dtype_t type) {
    types->bf16 |= type.kind == DTYPE_BFLOAT;
    types->f16 |= type.kind == DTYPE_FLOAT && type.size == 2;
    types->f32 |= type.kind == DTYPE_FLOAT && type.size > 2;
}

static void add_stated_types(type_set_t *types, const json_t *config) {
    static const char *const keys[] = {"dtype", "torch_dtype"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *name = json_text_of(config, keys[i]), *dot = strrchr(name, '.');
        add_type(types, dtype_from_name(dot ? dot + 1 : name)); /* as in "torch.bfloat16" */
    }
}

/* A model of several parts has a config for each, and may state its type only there. A part may
 * have parts too. */
static void add_types_of_parts(type_set_t *types, json_t *config) {
    const char *key;
    json_t *member;
    json_object_foreach(config, key, member) {
        add_stated_types(types, member);
        add_types_of_parts(types, member);
    }
}

static type_set_t config_types(const tensor_file_t *file) {
    type_set_t whole = {0}, parts = {0};
    add_stated_types(&whole, file->config);
    add_types_of_parts(&parts, file->config);
    if (!whole.f16 && !whole.bf16 && !whole.f32)
        whole = parts;
    whole.bf16 |= parts.bf16 && !whole.f32;
    whole.bf16 |= json_has_text(file->quantization, "bnb_4bit_compute_dtype", "bfloat16");
    return whole;
}

static type_set_t tensor_types(const tensor_file_t *file) {
    type_set_t types = {0};
    for (size_t i = 0; i < file->count; i++)
        add_type(&types, file->tensors[i].type);
    return types;
}

/* An f16 model may keep its norms and scales in f32. It keeps a layer so because that overflows. */
static bool has_f32_layer(const catalog_t *all) {
    type_set_t types = {0};
    for (const layer_t *candidate = all->layers; candidate < all->layers + all->count; candidate++)
        if (!candidate->import && !candidate->refusal)
            add_type(&types, candidate->tensors[0]->type);
    return types.f32;
}

/* Whether all are bf16 numbers, and need its last bit at several sizes. Integers and other evenly
 * spaced values need it only in their top binade. */
static bool are_bf16_values(const matrix_t *block) {
    float smallest = INFINITY, largest = 0;
    for (size_t row = 0; row < block->rows; row++) {
        for (size_t col = 0; col < block->cols; col++) {
            const float value = matrix_row(block, row)[col];
            const uint16_t bits = bf16_from_float(value);
            if (bf16_to_float(bits) != value)
                return false;
            if (bits & 1) {
                smallest = fminf(smallest, fabsf(value));
                largest = fmaxf(largest, fabsf(value));
            }
        }
    }
    return largest > 2 * smallest;
}

/* NumPy has no bf16, so a bf16 model's layer is saved from it as f32. Only the values tell. A layer
 * that cannot be read is reported when it is converted. */
static bool is_widened_bf16(const layer_t *lone) {
    SCOPED(opened_layer_free) opened_layer_t opened = {0};
    SCOPED(matrix_free) matrix_t block = {0};
    return !lone->refusal && layer_open(lone, &opened) == OK &&
           rows_read(&opened.rows, 0, min_size(rows_per_block(&opened.rows), lone->rows), &block) ==
               OK &&
           are_bf16_values(&block);
}

opscope_type model_type_of(const catalog_t *all) {
    const tensor_file_t *file = all->file;
    const type_set_t stated = config_types(file), stored = tensor_types(file);
    if (stated.bf16 || (stored.bf16 && !stated.f32))
        return OPSCOPE_BF16;
    if (!file->has_names) /* a lone matrix is f32 whatever model it came from */
        return stored.f32 && is_widened_bf16(all->layers) ? OPSCOPE_BF16 : OPSCOPE_F16;
    /* ggml's activations are f32, and its F16 tensors are often a bf16 model's. */
    if (stated.f32 || gguf_matches(&file->maps[0]) || has_f32_layer(all))
        return OPSCOPE_F32;
    return stated.f16 || stored.f16 ? OPSCOPE_F16 : OPSCOPE_F32;
}
