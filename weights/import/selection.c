/* Selects layers. */
#include "weights/import/selection.h"

#include <string.h>

#include "base/log.h"
#include "weights/import/plain.h"

bool layer_matches(const layer_t *subject, const char *glob) {
    return glob_matches(glob, subject->name) || glob_matches(glob, subject->tensors[0]->name);
}

static bool matches_any(const text_list_t *globs, const layer_t *subject) {
    for (size_t i = 0; i < globs->count; i++)
        if (layer_matches(subject, globs->items[i]))
            return true;
    return false;
}

static status_t skip(selection_t *out, const char *name, const char *reason) {
    json_t *entry =
        json_pack("{s:o, s:o}", "name", json_from_text(name), "reason", json_from_text(reason));
    return json_array_append_new(out->skipped, entry) == 0 ? OK
                                                           : FAIL(SYSTEM_ERROR, "out of memory");
}

static bool is_spelt_out(const text_list_t *globs, const char *name) {
    for (size_t i = 0; i < globs->count; i++)
        if (strcmp(globs->items[i], name) == 0)
            return true;
    return false;
}

/* A glob that is meant for layers matches their scales too, so it does not speak for those. */
static status_t describe_plain(const weights_request_t *request, const conventions_t *known,
                               bool is_alone, layer_t *found) {
    const stored_tensor_t *tensor = found->tensors[0];
    if (is_side_tensor(tensor) && !is_alone && !is_spelt_out(&request->names, tensor->name))
        return FAIL(BAD_INPUT, "it is named as a quantizer's scales or settings are; give --name "
                               "its whole name if it is weights");
    return plain_layer(known, tensor, is_alone || matches_any(&request->names, found), found);
}

/* Most skipped tensors are plainly no weights, and the summary is enough for them. */
static bool deserves_warning(const weights_request_t *request, const layer_t *skipped) {
    const stored_tensor_t *tensor = skipped->tensors[0];
    return tensor->rank == 2 && tensor->shape[0] != 1 && !dtype_is_float(tensor->type) &&
           !is_side_tensor(tensor) &&
           (!request->names.count || matches_any(&request->names, skipped)) &&
           !matches_any(&request->excluded, skipped);
}

/* Adds every tensor that no importer claimed, as a layer or as skipped. */
static status_t add_plain_layers(const weights_request_t *request, selection_t *out) {
    const tensor_file_t *file = &out->file;
    const conventions_t known = conventions_of(&out->catalog);
    const bool is_alone = file->count == 1;
    for (const stored_tensor_t *each = file->tensors; each < file->tensors + file->count; each++) {
        if (catalog_has_claimed(&out->catalog, each))
            continue;
        layer_t found = {.name = each->name, .tensors = {each}};
        if (describe_plain(request, &known, is_alone, &found) == OK) {
            if (request->transpose && !(found.transposed && is_flax_kernel(&known, each)))
                layer_transpose(&found);
            TRY(add_plain_layer(&out->catalog, &found));
            continue;
        }
        if (is_alone)
            return BAD_INPUT;
        TRY(skip(out, each->name,
                 each->rank < 2 ? "it is a vector or a scalar, not a matrix" : failure_message()));
        if (deserves_warning(request, &found))
            log_warning("skipped %s: %s", each->name, failure_message());
    }
    return OK;
}

status_t selection_check_glob(const selection_t *subject, const char *glob) {
    for (size_t i = 0; i < subject->catalog.count; i++)
        if (layer_matches(&subject->catalog.layers[i], glob))
            return OK;
    size_t i;
    const json_t *each;
    json_array_foreach(subject->skipped, i, each) {
        if (glob_matches(glob, json_text_of(each, "name")))
            return FAIL(BAD_INPUT, "%s: %s", json_text_of(each, "name"),
                        json_text_of(each, "reason"));
    }
    return FAIL(BAD_INPUT, "no tensor matches '%s'; the first of its %zu is called '%s'", glob,
                subject->file.count,
                subject->catalog.count ? subject->catalog.layers[0].name
                                       : subject->file.tensors[0].name);
}

static int compare_places(const void *a, const void *b) {
    const layer_t *left = a, *right = b;
    if (left->tensors[0] != right->tensors[0])
        return left->tensors[0] < right->tensors[0] ? -1 : 1;
    return (left->slice > right->slice) - (left->slice < right->slice);
}

static status_t require_usable(const weights_request_t *request, const layer_t *subject) {
    if (subject->refusal)
        return FAIL(BAD_INPUT, "%s; --exclude leaves it out", subject->refusal);
    if (subject->import && request->transpose)
        return FAIL(BAD_INPUT, "%s weights know which way round they are; leave --transpose out",
                    subject->origin);
    return require_shape_within_limits(subject->rows, subject->cols);
}

static status_t pick_layers(const weights_request_t *request, selection_t *out) {
    json_auto_t *taken = json_object();
    TRY(ALLOCATE(out->layers, out->catalog.count));
    for (size_t i = 0; i < out->catalog.count; i++) {
        const layer_t *each = &out->catalog.layers[i];
        if (request->names.count && !matches_any(&request->names, each)) {
            TRY(skip(out, each->name, "no --name matches it"));
        } else if (matches_any(&request->excluded, each)) {
            TRY(skip(out, each->name, "--exclude matches it"));
        } else {
            TRY(with_context(each->name, require_usable(request, each)));
            if (json_object_get(taken, each->name))
                return FAIL(BAD_INPUT, "two layers would be called '%s'; rename one", each->name);
            json_object_set_new_nocheck(taken, each->name, json_true());
            out->layers[out->count++] = each;
        }
    }
    return OK;
}

static status_t select_layers(const weights_request_t *request, selection_t *out) {
    const tensor_file_t *file = &out->file;
    if (file->count == 0)
        return FAIL(BAD_INPUT, "it holds no tensors; export it again");
    TRY(ALLOCATE(out->catalog.is_claimed, file->count));
    TRY(find_ggml_layers(&out->catalog));
    TRY(find_checkpoint_layers(&out->catalog));
    TRY(add_plain_layers(request, out));
    if (out->catalog.count) {
        TRY(apply_multipliers(&out->catalog));
        TRY(audit_layers(&out->catalog));
        qsort(out->catalog.layers, out->catalog.count, sizeof(layer_t), compare_places);
    }
    for (size_t i = 0; i < request->names.count; i++)
        TRY(selection_check_glob(out, request->names.items[i]));
    TRY(pick_layers(request, out));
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
    TRY(tensor_file_open(request->path, &request->raw, &out->file));
    return with_context(request->path, select_layers(request, out));
}

void selection_close(selection_t *subject) {
    catalog_free(&subject->catalog);
    tensor_file_close(&subject->file);
    free((void *)subject->layers);
    json_decref(subject->skipped);
    *subject = (selection_t){0};
}
