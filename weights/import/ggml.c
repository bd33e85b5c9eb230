/* Finds the layers that are stored in ggml's block types, and those of LoRA adapters in GGUF. */
#include <math.h>
#include <stdio.h>

#include "weights/files/gguf.h"
#include "weights/formats/half.h"
#include "weights/import/catalog.h"
#include "weights/import/ggml_blocks.h"

/* The tensor as a matrix or a stack, once sides of 1 at either end are dropped; or else no rows. */
static layer layer_of(const stored_tensor *tensor) {
    const size_t *first = tensor->shape, *end = first + tensor->rank;
    while (end - first > 2 && end[-1] == 1)
        end--;
    while (end - first > 2 && *first == 1)
        first++;
    layer found = {.import = tensor->blocks ? ggml_import_blocks : NULL, .pieces = {tensor}};
    if ((end - first == 2 || end - first == 3) && *first && end[-1]) {
        found.rows = end[-2];
        found.cols = end[-1];
        found.slices = end - first == 3 ? *first : 0;
    }
    snprintf(found.origin, sizeof found.origin, "%s", tensor->type_name);
    return found;
}

static status add_or_refuse(catalog *all, const char *name, layer *found, status verdict) {
    if (verdict != OK) {
        found->refusal = (char *)failure_message();
        found->slices = 0; /* the file's size may not have bounded them */
    }
    return catalog_add(all, name, found);
}

/* An adapter's update is LEFT times RIGHT. */
enum { LEFT, RIGHT };
enum { RIGHT_AS_STORED, RIGHT_TRANSPOSED };

static layer factor_of(const layer *adapter, size_t side) {
    layer factor = layer_of(adapter->pieces[side]);
    factor.slice = adapter->slice;
    if (side == RIGHT && adapter->settings.variant == RIGHT_TRANSPOSED)
        layer_transpose(&factor);
    return factor;
}

static status import_factor(const layer *adapter, size_t side, const part *out) {
    const layer factor = factor_of(adapter, side);
    SCOPED(opened_layer_free) opened_layer opened = {0};
    SCOPED(matrix_free) matrix read = {0};
    TRY(layer_open(&factor, &opened));
    TRY(rows_read_all(&opened.rows, &read));
    if (out->shape.encoding.bits == 32)
        memcpy(out->codes, read.values, read.rows * read.cols * sizeof(float));
    for (size_t i = 0; out->shape.encoding.bits == 16 && i < read.rows * read.cols; i++)
        ((uint16_t *)out->codes)[i] = f16_from_float(read.values[i]);
    return OK;
}

static status import_adapter(const layer *self, encoded *out) {
    const bool is_f16 = strcmp(self->pieces[LEFT]->type_name, "F16") == 0 &&
                        strcmp(self->pieces[RIGHT]->type_name, "F16") == 0;
    const encoding values = {
        .bits = is_f16 ? 16 : 32, .map = MAP_FLOAT, .exponent_bits = is_f16 ? 5 : 8};
    TRY(encoded_create(&(format){LOW_RANK, values, factor_of(self, LEFT).cols}, self->rows,
                       self->cols, out));
    for (size_t row = 0; row < self->rows; row++)
        out->parts[1].scales[row] = (float)self->settings.factor;
    TRY(import_factor(self, RIGHT, &out->parts[0]));
    return import_factor(self, LEFT, &out->parts[1]);
}

static status require_readable(const layer *factor) {
    const stored_tensor *tensor = factor->pieces[0];
    if (!factor->rows || tensor->rank != (factor->slices ? 3 : 2) ||
        (factor->import && factor->transposed))
        return FAIL(BAD_INPUT,
                    "%s has an unexpected shape or type; convert the adapter again, to F16",
                    tensor->name);
    return factor->import ? ggml_require_importable(tensor, factor->cols) : OK;
}

static status require_factors(const layer *left, const layer *right) {
    TRY(require_readable(left));
    TRY(require_readable(right));
    if (left->cols != right->rows || left->slices != right->slices)
        return FAIL(BAD_INPUT,
                    "its lora_a and lora_b do not fit together; convert the adapter again");
    return OK;
}

/* As llama.cpp reads them: an alpha of 0 means no scaling, and embeddings are A times B transposed.
 */
static status add_adapter(catalog *all, const stored_tensor *a, double alpha) {
    const char *ending = strrchr(a->name, '.');
    if (!ending || strcmp(ending, ".lora_a") != 0)
        return OK;
    SCOPED(buffer_free) buffer name = {0};
    buffer_printf(&name, "%.*s.lora_b", (int)(ending - a->name), a->name);
    TRY(buffer_status(&name));
    const stored_tensor *b = tensor_file_find(all->file, name.data);
    if (!b)
        return OK;
    name.data[ending - a->name] = '\0';
    const bool is_embedding = strstr(name.data, "token_embd.weight");
    layer found = {.origin = "LoRA",
                   .import = import_adapter,
                   .pieces = {is_embedding ? a : b, is_embedding ? b : a},
                   .settings.variant = is_embedding ? RIGHT_TRANSPOSED : RIGHT_AS_STORED};
    const layer left = factor_of(&found, LEFT), right = factor_of(&found, RIGHT);
    found.rows = left.rows;
    found.cols = right.cols;
    found.slices = left.slices;
    found.settings.factor = alpha != 0 ? alpha / (double)left.cols : 1;
    return add_or_refuse(all, name.data, &found, require_factors(&left, &right));
}

status find_ggml_layers(catalog *all) {
    const stored_tensor *first = all->file->tensors, *end = first + all->file->count;
    const double alpha = json_number_of(all->file->adapter_config, GGUF_LORA_ALPHA);
    for (const stored_tensor *each = first; !isnan(alpha) && each < end; each++)
        TRY(add_adapter(all, each, alpha));
    for (const stored_tensor *each = first; each < end; each++) {
        layer found = layer_of(each);
        if (each->blocks && found.rows && !catalog_has_claimed(all, each))
            TRY(add_or_refuse(all, each->name, &found, ggml_require_importable(each, found.cols)));
    }
    return OK;
}
