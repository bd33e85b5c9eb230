/* Finds and imports the layers that are stored in ggml's block types, and those of LoRA adapters in
 * GGUF. */
#include "weights/import/ggml.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/parallel.h"
#include "weights/import/catalog.h"
#include "weights/import/lora_delta.h"
#include "weights/import/tensor_names.h"

status_t ggml_require_importable(const stored_tensor_t *tensor, size_t cols) {
    if (!tensor->blocks->block_size)
        return FAIL(BAD_INPUT,
                    "ggml's type %s is not supported; take the model in F16, Q8_0, Q4_0, IQ4_XS or "
                    "a K-quant such as Q4_K",
                    tensor->type_name);
    if (tensor->type.big_endian && !tensor->blocks->has_big_endian_form)
        return FAIL(BAD_INPUT, "%s has no agreed big-endian form; take the little-endian file",
                    tensor->type_name);
    if (cols % tensor->blocks->block_size)
        return FAIL(BAD_INPUT,
                    "rows of %zu are not whole %s blocks of %zu; convert the model again", cols,
                    tensor->type_name, tensor->blocks->block_size);
    return OK;
}

typedef struct {
    stored_tensor_t from;
    const part_t *to;
} unpack_job_t;

static status_t unpack_rows(void *context, size_t first, size_t last) {
    const unpack_job_t *job = context;
    const ggml_type_t *type = job->from.blocks;
    ggml_unpack_rows(type, job->from.type.big_endian,
                     job->from.bytes + first * ggml_row_bytes(type, job->to->shape.k), first, last,
                     job->to);
    return OK;
}

/* ggml never writes code 3 in TQ2_0 or Q2_0, but reads it as 2. Negated, -1 to 2 are the values of
 * int2. */
static void widen_ternary(encoded_t *tensor) {
    part_t *part = &tensor->parts[0];
    const size_t count = tensor->rows * tensor->cols;
    if (!memchr(part->codes, 3, count))
        return;
    tensor->format.base.ternary = part->shape.encoding.ternary = false;
    for (size_t i = 0; i < count; i++)
        part->codes[i] ^= 3;
    for (size_t i = 0; i < count / part->shape.encoding.group; i++)
        part->scales[i] = -part->scales[i];
}

status_t ggml_import_blocks(const layer_t *layer, encoded_t *out) {
    unpack_job_t job = {layer_tensor(layer, 0), &out->parts[0]};
    TRY(ggml_create_encoded(job.from.blocks, layer->rows, layer->cols, 0, out));
    TRY(parallel_ranges(layer->rows, grain_for(layer->cols), unpack_rows, &job));
    if (out->format.base.ternary)
        widen_ternary(out);
    return OK;
}

/* The tensor as a matrix or a stack, once dimensions of 1 at either end are dropped; or else no
 * rows. */
static layer_t layer_of(const stored_tensor_t *tensor) {
    const size_t *first = tensor->shape, *end = first + tensor->rank;
    while (end - first > 2 && end[-1] == 1)
        end--;
    while (end - first > 2 && *first == 1)
        first++;
    layer_t layer = {
        .import = ggml_import_blocks, .tensors = {tensor}, .quant_method = QUANT_METHOD_GGML};
    if ((end - first == 2 || end - first == 3) && *first && end[-1]) {
        layer.rows = end[-2];
        layer.cols = end[-1];
        layer.slices = end - first == 3 ? *first : 0;
    }
    snprintf(layer.origin, sizeof layer.origin, "%s", tensor->type_name);
    return layer;
}

static status_t add_or_refuse(catalog_t *catalog, const char *name, layer_t *layer,
                              status_t status) {
    if (status != OK) {
        layer->refusal = (char *)failure_message();
        layer->slices = 0; /* the file's size may not have bounded them */
    }
    return catalog_add(catalog, name, layer);
}

/* As in llama.cpp, an alpha of 0 means no scaling. */
static status_t describe_adapter(const catalog_t *catalog, layer_t *out) {
    TRY(describe_lora_delta(out));
    const double stated = json_number_of(catalog->file->metadata, "adapter.lora.alpha");
    const double alpha = catalog->options->lora_alpha != 0 ? catalog->options->lora_alpha : stated;
    if (isnan(alpha))
        return fail_missing_alpha(out);
    out->params.factor = alpha != 0 ? alpha / (double)lora_rank(out) : 1;
    return OK;
}

/* A model may have factors of its own beside its weights, which it applies as it sees fit. */
static status_t add_adapter(catalog_t *catalog, const stored_tensor_t *a) {
    const stored_tensor_t *b = find_sibling(catalog->file, a->name, ".lora_a", ".lora_b");
    if (!b || find_sibling(catalog->file, a->name, ".lora_a", ".weight"))
        return OK;
    AUTO_FREE char *name = strndup(a->name, strlen(a->name) - strlen(".lora_a"));
    if (!name)
        return FAIL(SYSTEM_ERROR, "out of memory");
    const bool is_embedding = strstr(name, "token_embd.weight");
    layer_t layer = {.tensors = {a, b},
                     .quant_method = QUANT_METHOD_LORA,
                     .params.variant = is_embedding ? A_TIMES_B_T : B_TIMES_A,
                     .slices = a->rank == 3 ? a->shape[0] : 0};
    return add_or_refuse(catalog, name, &layer, describe_adapter(catalog, &layer));
}

status_t find_ggml_layers(catalog_t *catalog) {
    const stored_tensor_t *first = catalog->file->tensors, *end = first + catalog->file->count;
    for (const stored_tensor_t *tensor = first; catalog->file->is_gguf && tensor < end; tensor++)
        TRY(add_adapter(catalog, tensor));
    for (const stored_tensor_t *tensor = first; tensor < end; tensor++) {
        layer_t layer = layer_of(tensor);
        if (tensor->blocks && layer.rows && !catalog_has_claimed(catalog, tensor))
            TRY(add_or_refuse(catalog, tensor->name, &layer,
                              ggml_require_importable(tensor, layer.cols)));
    }
    return OK;
}
