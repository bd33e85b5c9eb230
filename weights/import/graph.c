/* Makes a layer of each use of weights in a model's graph. */
#include <math.h>
#include <string.h>

#include "weights/import/graph.h"
#include "weights/import/scaled_codes.h"

static const stored_tensor_t *numbered(const tensor_file_t *file, tensor_number_t number) {
    return number ? &file->tensors[number - 1] : NULL;
}

/* A product broadcasts over any dimensions before the matrix. One such is a stack. */
static status_t find_matrix(const weight_use_t *use, layer_t *out) {
    const stored_tensor_t *values = out->tensors[SCALED_CODES];
    const size_t first = use->is_convolution ? 0 : values->rank - 2;
    out->rows = values->shape[first + use->is_transposed];
    out->cols = values->shape[first + !use->is_transposed];
    out->transposed = use->is_transposed;
    if (tensor_element_count(values) == 0)
        return FAIL(BAD_INPUT, "the matrix is empty; it needs a row and a column at least");
    if (tensor_element_count(values) == saturating_product(out->rows, out->cols))
        return OK;
    if (values->rank != 3 || use->scales)
        return FAIL(BAD_INPUT, "a stack of matrices is supported only with three dimensions, and "
                               "not quantized; export each as a MatMul of its own");
    out->slices = values->shape[0];
    return OK;
}

static status_t describe_use(const weight_use_t *use, layer_t *out) {
    const stored_tensor_t *values = out->tensors[SCALED_CODES];
    if (use->refusal)
        return FAIL(BAD_INPUT, "%s", use->refusal);
    if (!isfinite(use->multiplier))
        return FAIL(BAD_INPUT, "its product's alpha is not finite; export the model again");
    out->multiplier = use->multiplier;
    out->has_multiplier = use->multiplier != 1;
    if (use->nbits.is_used)
        return describe_onnx_nbits(use, out);
    TRY(find_matrix(use, out));
    if (use->scales)
        return describe_onnx_codes(use, out);
    if (values->type.kind == DTYPE_UNSUPPORTED)
        return FAIL(BAD_INPUT, "elements of type %s are not supported; convert them to float32",
                    values->type_name);
    memcpy(out->origin, values->type_name, sizeof values->type_name);
    return OK;
}

static status_t add_layer(catalog_t *catalog, const weight_use_t *use, bool is_only_use) {
    const tensor_file_t *file = catalog->file;
    layer_t layer = {.tensors = {[SCALED_CODES] = numbered(file, use->values),
                                 [SCALED_SCALES] = numbered(file, use->scales),
                                 [SCALED_ZEROS] = numbered(file, use->zero_points),
                                 [SCALED_G_IDX] = numbered(file, use->g_idx)}};
    if (describe_use(use, &layer) != OK)
        layer = (layer_t){.tensors = {layer.tensors[0]}, .refusal = (char *)failure_message()};
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, is_only_use ? "%s" : "%s@%s", layer.tensors[0]->name, use->output);
    TRY(buffer_status(&name));
    return catalog_add(catalog, buffer_text(&name), &layer);
}

/* Covers all that its values depend on. */
static digest_t use_digest(const weight_use_t *use) {
    const size_t tensors[] = {use->values, use->scales, use->zero_points, use->g_idx};
    const int64_t settings[] = {use->is_transposed, use->is_convolution, use->scale_axis,
                                use->block_size,    use->nbits.bits,     use->nbits.n,
                                use->nbits.k,       use->refusal != NULL};
    const digest_t digest =
        digest_with(digest_of(tensors, sizeof tensors), settings, sizeof settings);
    return digest_with(digest, &use->multiplier, sizeof use->multiplier);
}

/* Marks the first of each set of equal uses, and counts those of each tensor. */
static status_t find_distinct(const weight_uses_t *uses, bool *is_distinct, size_t *counts) {
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < uses->count; i++) {
        const digest_t digest = use_digest(&uses->items[i]);
        is_distinct[i] = uses->items[i].values && !json_object_get(seen, digest.hex);
        counts[uses->items[i].values] += is_distinct[i];
        if (json_object_set_new(seen, digest.hex, json_true()) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
    }
    return OK;
}

/* Tensors may share their external data, and layers their tensors. */
static status_t check_expansion(const catalog_t *catalog) {
    size_t total = 0;
    for (size_t i = 0; i < catalog->count; i++)
        TRY(count_expansion(&total, layer_size(&catalog->layers[i]), catalog->file->mapped_bytes));
    return OK;
}

status_t find_graph_layers(catalog_t *catalog) {
    const weight_uses_t *uses = &catalog->file->uses;
    AUTO_FREE bool *is_distinct = NULL;
    AUTO_FREE size_t *counts = NULL;
    TRY(ALLOCATE(is_distinct, uses->count));
    TRY(ALLOCATE(counts, catalog->file->count + 1));
    TRY(find_distinct(uses, is_distinct, counts));
    for (size_t i = 0; i < uses->count; i++)
        if (is_distinct[i])
            TRY(add_layer(catalog, &uses->items[i], counts[uses->items[i].values] == 1));
    return check_expansion(catalog);
}

status_t fail_unused_by_graph(const tensor_file_t *file, const stored_tensor_t *tensor) {
    const char *reader = json_text_of(file->uses.readers, tensor->name);
    return FAIL(BAD_INPUT,
                "%s%s, so the graph does not show it to be a layer; give --name its whole name to "
                "take it as it is stored",
                *reader ? "it goes to " : "no operator takes it", reader);
}
