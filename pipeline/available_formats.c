/* Indexes a library's signatures by shape. */
#include "pipeline/available_formats.h"

#include <string.h>

#include "bundle/manifest.h"

status_t available_formats_read(const char *folder, const target_t *const *targets,
                                available_formats_t *out) {
    *out = (available_formats_t){folder, targets, json_object()};
    if (!folder)
        return OK;
    json_auto_t *manifest = NULL;
    TRY(manifest_read(folder, &manifest));
    json_t *signatures = json_object_get(manifest, "signatures"), *signature;
    if (!json_array_size(signatures))
        return FAIL(
            BAD_INPUT,
            "%s has no kernels; give --kernels a bundle, or what opscope-cache export wrote",
            folder);
    size_t i;
    json_array_foreach(signatures, i, signature) {
        signature_parts_t parts;
        TRY(with_context(
            folder, signature_parse(json_is_string(signature) ? json_string_value(signature) : "",
                                    &parts)));
        json_append_under(out->signatures_by_shape, shape_name(parts.n, parts.k).text, signature);
    }
    return OK;
}

void available_formats_free(available_formats_t *library) {
    json_decref(library->signatures_by_shape);
}

/* NULL once `index` is past the last. Open plans, which are listed under 0 x 0, serve a shape that
 * has none of its own. */
static const char *signature_at(const available_formats_t *library, const layer_t *layer,
                                size_t index) {
    const json_t *listed =
        json_object_get(library->signatures_by_shape, shape_name(layer->rows, layer->cols).text);
    if (!listed)
        listed = json_object_get(library->signatures_by_shape, shape_name(0, 0).text);
    return json_string_value(json_array_get(listed, index));
}

static bool parts_at(const available_formats_t *library, const layer_t *layer, size_t index,
                     signature_parts_t *out) {
    const char *signature = signature_at(library, layer, index);
    return signature && signature_parse(signature, out) == OK;
}

static bool has_same_name(short_name_t a, short_name_t b) {
    return strcmp(a.text, b.text) == 0;
}

bool available_activations(const available_formats_t *library, const layer_t *layer,
                           const format_t *format, const target_t *target,
                           activations_t *activations) {
    const short_name_t requested = activations_name(activations);
    bool is_available = false;
    signature_parts_t parts;
    for (size_t i = 0; parts_at(library, layer, i, &parts); i++) {
        if (!parts.n) /* an open plan takes any inner dimension too */
            parts.format.inner_dim = format->inner_dim;
        if (parts.packer != target->packer || !same_storage(&parts.format, format))
            continue;
        if (!is_available || has_same_name(activations_name(&parts.activations), requested))
            *activations = parts.activations;
        is_available = true;
    }
    return is_available;
}

static bool serves_every_target(const available_formats_t *library, const layer_t *layer,
                                signature_parts_t parts) {
    bool is_first = true;
    for (const target_t *const *target = library->targets; target < library->targets + TARGET_COUNT;
         target++) {
        if (!*target)
            continue;
        if (is_first ? parts.packer != (*target)->packer
                     : !available_activations(library, layer, &parts.format, *target,
                                              &parts.activations))
            return false;
        is_first = false;
    }
    return true;
}

status_t available_formats_of_layer(const available_formats_t *library, const layer_t *layer,
                                    available_format_t **formats, size_t *count) {
    *count = 0;
    signature_parts_t parts;
    for (size_t i = 0; parts_at(library, layer, i, &parts); i++) {
        if (!serves_every_target(library, layer, parts))
            continue;
        TRY(GROW(*formats, *count));
        (*formats)[(*count)++] = (available_format_t){parts.format, parts.activations};
    }
    if (*count || !library->folder)
        return OK;
    if (signature_at(library, layer, 0))
        return FAIL(BAD_INPUT, "%s has plans for %zu x %zu, but none that serve this --target",
                    library->folder, layer->rows, layer->cols);
    return FAIL(BAD_INPUT,
                "%s has no plans for %zu x %zu; leave the tensor out with --exclude, or tune that "
                "shape and export again",
                library->folder, layer->rows, layer->cols);
}

digest_t digest_with_available_formats(const available_formats_t *library, const layer_t *layer,
                                       digest_t key) {
    for (size_t i = 0; signature_at(library, layer, i); i++)
        key = digest_with_text(key, signature_at(library, layer, i));
    for (size_t i = 0; library->folder && i < TARGET_COUNT; i++)
        key = digest_with_text(key, library->targets[i] ? library->targets[i]->name : "");
    return key;
}
