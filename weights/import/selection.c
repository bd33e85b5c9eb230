/* Selects layers. */
#include "weights/import/selection.h"

#include <string.h>

#include "base/log.h"
#include "weights/files/onnx.h"
#include "weights/formats/ggml_blocks.h"
#include "weights/formats/names.h"
#include "weights/import/graph.h"
#include "weights/import/plain.h"

bool layer_matches(const layer_t *layer, const char *glob) {
    return glob_matches(glob, layer->name) || glob_matches(glob, layer->tensors[0]->name);
}

static bool matches_any(const text_list_t *globs, const layer_t *layer) {
    for (size_t i = 0; i < globs->count; i++)
        if (layer_matches(layer, globs->items[i]))
            return true;
    return false;
}

static bool is_wanted(const weights_request_t *request, const layer_t *layer) {
    return (!request->names.count || matches_any(&request->names, layer)) &&
           !matches_any(&request->excluded, layer);
}

static status_t skip(selection_t *out, const char *name, const char *reason) {
    json_t *entry =
        json_pack("{s:o, s:o}", "name", json_from_text(name), "reason", json_from_text(reason));
    return json_array_append_new(out->skipped, entry) == 0 ? OK
                                                           : FAIL(SYSTEM_ERROR, "out of memory");
}

static bool is_named_exactly(const text_list_t *globs, const char *name) {
    for (size_t i = 0; i < globs->count; i++)
        if (strcmp(globs->items[i], name) == 0)
            return true;
    return false;
}

/* A glob that is meant for layers matches their scales too, so it does not speak for those. */
static status_t describe_plain(const weights_request_t *request, const tensor_file_t *file,
                               const layout_conventions_t *conventions, layer_t *layer) {
    const stored_tensor_t *tensor = layer->tensors[0];
    const bool is_alone = file->count == 1;
    if (file->uses.is_known && !is_named_exactly(&request->names, tensor->name))
        return fail_unused_by_graph(file, tensor);
    if (is_auxiliary_tensor(tensor) && !is_alone &&
        !is_named_exactly(&request->names, tensor->name))
        return FAIL(BAD_INPUT, "it is named as a quantizer's scales or settings are; give --name "
                               "its whole name if it is weights");
    return plain_layer(conventions, tensor, is_alone || matches_any(&request->names, layer), layer);
}

/* Most skipped tensors are plainly no weights, and the summary is enough for them. */
static bool deserves_warning(const weights_request_t *request, const layer_t *skipped) {
    const stored_tensor_t *tensor = skipped->tensors[0];
    return tensor->rank == 2 && tensor->shape[0] != 1 && !dtype_is_float(tensor->type) &&
           !is_auxiliary_tensor(tensor) && is_wanted(request, skipped);
}

/* Adds every tensor that no importer claimed, as a layer or as skipped. */
static status_t add_plain_layers(const weights_request_t *request, selection_t *out) {
    const tensor_file_t *file = &out->file;
    const layout_conventions_t conventions = detect_conventions(&out->catalog);
    for (const stored_tensor_t *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        if (catalog_has_claimed(&out->catalog, tensor))
            continue;
        layer_t layer = {.name = tensor->name, .tensors = {tensor}};
        if (describe_plain(request, file, &conventions, &layer) == OK) {
            if (request->transpose && !(layer.transposed && is_flax_kernel(&conventions, tensor)))
                layer_transpose(&layer);
            TRY(add_plain_layer(&out->catalog, &layer));
            continue;
        }
        if (file->count == 1)
            return BAD_INPUT;
        TRY(skip(out, tensor->name,
                 tensor->rank < 2 ? "it is a vector or a scalar, not a matrix"
                                  : failure_message()));
        if (deserves_warning(request, &layer))
            log_warning("skipped %s: %s", tensor->name, failure_message());
    }
    return OK;
}

status_t selection_check_glob(const selection_t *selection, const char *glob) {
    for (size_t i = 0; i < selection->catalog.count; i++)
        if (layer_matches(&selection->catalog.layers[i], glob))
            return OK;
    size_t i;
    const json_t *skipped;
    json_array_foreach(selection->skipped, i, skipped) {
        if (glob_matches(glob, json_text_of(skipped, "name")))
            return FAIL(BAD_INPUT, "%s: %s", json_text_of(skipped, "name"),
                        json_text_of(skipped, "reason"));
    }
    return FAIL(BAD_INPUT, "no tensor matches '%s'; the first of its %zu is called '%s'", glob,
                selection->file.count,
                selection->catalog.count ? selection->catalog.layers[0].name
                                         : selection->file.tensors[0].name);
}

static int compare_file_order(const void *a, const void *b) {
    const layer_t *left = a, *right = b;
    if (left->tensors[0] != right->tensors[0])
        return left->tensors[0] < right->tensors[0] ? -1 : 1;
    if (left->slice != right->slice)
        return left->slice < right->slice ? -1 : 1;
    return strverscmp(left->name, right->name);
}

static status_t require_usable(const weights_request_t *request, const layer_t *layer) {
    if (layer->refusal)
        return FAIL(BAD_INPUT, "%s; --exclude leaves it out", layer->refusal);
    if (layer->import && request->transpose)
        return FAIL(BAD_INPUT, "%s weights know which way round they are; leave --transpose out",
                    layer->origin);
    return require_shape_within_limits(layer->rows, layer->cols);
}

/* GGUF models mix types, and a host can multiply these tensors by itself. */
static bool has_unsupported_type(const layer_t *layer) {
    return layer->quant_method == QUANT_METHOD_GGML &&
           !ggml_find_type(layer->tensors[0]->type_name);
}

/* Fails if all the wanted layers that `glob` matches have unsupported types. */
static status_t require_some_supported(const weights_request_t *request, const catalog_t *catalog,
                                       const char *glob) {
    const layer_t *unsupported = NULL;
    for (size_t i = 0; i < catalog->count; i++) {
        const layer_t *layer = &catalog->layers[i];
        if (!layer_matches(layer, glob) || !is_wanted(request, layer))
            continue;
        if (!has_unsupported_type(layer))
            return OK;
        unsupported = unsupported ? unsupported : layer;
    }
    return unsupported ? FAIL(BAD_INPUT, "%s: %s", unsupported->name, unsupported->refusal) : OK;
}

static void warn_of_unsupported_types(const weights_request_t *request, const catalog_t *catalog) {
    json_auto_t *seen = json_object();
    short_name_t types = {0};
    size_t count = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        const layer_t *layer = &catalog->layers[i];
        if (!has_unsupported_type(layer) || !is_wanted(request, layer))
            continue;
        if (!json_object_get(seen, layer->origin))
            name_append(&types, count ? ", %s" : "%s", layer->origin);
        json_object_set_new(seen, layer->origin, json_true());
        count++;
    }
    if (count)
        log_warning("skipped %zu tensor%s whose ggml type is not supported: %s", count,
                    count == 1 ? "" : "s", types.text);
}

static status_t pick_layers(const weights_request_t *request, selection_t *out) {
    json_auto_t *taken = json_object();
    TRY(ALLOCATE(out->layers, out->catalog.count));
    for (size_t i = 0; i < out->catalog.count; i++) {
        const layer_t *layer = &out->catalog.layers[i];
        if (request->names.count && !matches_any(&request->names, layer)) {
            TRY(skip(out, layer->name, "no --name matches it"));
        } else if (matches_any(&request->excluded, layer)) {
            TRY(skip(out, layer->name, "--exclude matches it"));
        } else if (has_unsupported_type(layer)) {
            short_name_t reason = {0};
            name_append(&reason, "ggml's type %s is not supported", layer->origin);
            TRY(skip(out, layer->name, reason.text));
        } else {
            TRY(with_context(layer->name, require_usable(request, layer)));
            if (json_object_get(taken, layer->name))
                return FAIL(BAD_INPUT, "two layers would be called '%s'; rename one", layer->name);
            json_object_set_new_nocheck(taken, layer->name, json_true());
            out->layers[out->count++] = layer;
        }
    }
    return OK;
}

static status_t list_layers(const weights_request_t *request, selection_t *out) {
    if (out->file.uses.is_known) {
        TRY(find_graph_layers(&out->catalog));
        return add_plain_layers(request, out);
    }
    TRY(find_ggml_layers(&out->catalog));
    TRY(find_checkpoint_layers(&out->catalog));
    TRY(add_plain_layers(request, out));
    if (out->catalog.count == 0)
        return OK;
    TRY(apply_multipliers(&out->catalog));
    return validate_layers(&out->catalog);
}

static status_t select_layers(const weights_request_t *request, selection_t *out) {
    const tensor_file_t *file = &out->file;
    if (file->count == 0)
        return FAIL(BAD_INPUT, "it holds no tensors; export it again");
    TRY(ALLOCATE(out->catalog.is_claimed, file->count));
    TRY(list_layers(request, out));
    if (out->catalog.count)
        qsort(out->catalog.layers, out->catalog.count, sizeof(layer_t), compare_file_order);
    for (size_t i = 0; i < request->names.count; i++) {
        TRY(selection_check_glob(out, request->names.items[i]));
        TRY(require_some_supported(request, &out->catalog, request->names.items[i]));
    }
    TRY(require_some_supported(request, &out->catalog, "*"));
    TRY(pick_layers(request, out));
    warn_of_unsupported_types(request, &out->catalog);
    if (out->count == 0)
        return FAIL(BAD_INPUT,
                    "no matrix is selected among its %zu tensors; weights must have two "
                    "dimensions and pass --name and --exclude",
                    file->count);
    return OK;
}

status_t selection_open(const weights_request_t *request, selection_t *out) {
    *out = (selection_t){.catalog = {.file = &out->file, .options = &request->import_options},
                         .skipped = json_array()};
    TRY(tensor_file_open_model(request->path, &request->raw, onnx_read, &out->file));
    return with_context(request->path, select_layers(request, out));
}

void selection_close(selection_t *selection) {
    catalog_free(&selection->catalog);
    tensor_file_close(&selection->file);
    free((void *)selection->layers);
    json_decref(selection->skipped);
    *selection = (selection_t){0};
}
