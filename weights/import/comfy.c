/* Checks layers against ComfyUI's descriptions of them. */
#include "weights/import/comfy.h"

#include <string.h>

#include "weights/files/configs.h"
#include "weights/import/config_keys.h"
#include "weights/import/scaled_codes.h"

#define REMEDY "take the model in ComfyUI's plain fp8 or int8, or in bf16"

static const char *const known_keys[] = {
    "@(format|full_precision_matrix_mult|per_row|per_channel|orig_dtype|convrot_groupsize)",
    "params/convrot_groupsize", NULL};

static bool format_fits(const char *stated, const layer_t *layer) {
    const type_flag_t type = type_flag_of(layer->tensors[0]);
    if (strcmp(stated, "float8_e4m3fn") == 0)
        return type & (TYPE_E4M3 | TYPE_FLOAT);
    if (strcmp(stated, "float8_e5m2") == 0)
        return type & (TYPE_E5M2 | TYPE_FLOAT);
    return name_matches_any(stated, STRING_LIST("?(int8_tensorwise)")) &&
           type & (TYPE_I8 | TYPE_FLOAT);
}

/* Both formats have a scale for the tensor or for each row. Floats may have lost theirs. */
static bool has_plain_scales(const catalog_t *catalog, const layer_t *layer) {
    if (layer_is_float(layer)) {
        const stored_tensor_t *scale =
            find_sibling(catalog->file, layer->tensors[0]->name, "weight", "weight_scale");
        return !scale || catalog_has_claimed(catalog, scale);
    }
    return layer->quant_method == QUANT_METHOD_FP8_INT8 && layer->tensors[SCALED_SCALES] &&
           layer->params.group >= layer->cols;
}

static status_t check_description(const catalog_t *catalog, const layer_t *layer,
                                  const json_t *description, const char *source) {
    const char *stated = json_is_string(description) ? json_string_value(description)
                                                     : json_text_of(description, "format");
    if (*stated &&
        !name_matches_any(stated, STRING_LIST("float8_@(e4m3fn|e5m2)", "int8_tensorwise")))
        return FAIL(BAD_INPUT, "%s gives ComfyUI's format '%s', which is not supported; " REMEDY,
                    source, stated);
    TRY(require_known_settings(catalog, description,
                               &(key_rules_t){.source = source,
                                              KEY_LISTS(known_keys),
                                              .consequence = "is not supported; " REMEDY}));
    if (!layer->refusal && !(format_fits(stated, layer) && has_plain_scales(catalog, layer)))
        return FAIL(BAD_INPUT,
                    "its type or its scales are not those of the format '%s' in %s; " REMEDY,
                    stated, source);
    return OK;
}

static status_t check_tensor(const catalog_t *catalog, const layer_t *layer, size_t length) {
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%.*s" COMFY_TENSOR, (int)length, layer->name);
    const stored_tensor_t *text = tensor_file_find(catalog->file, buffer_text(&name));
    if (!text || is_disregarded(catalog, text->name))
        return OK;
    json_auto_t *description = NULL;
    TRY(with_context(text->name,
                     config_parse(&(mapped_file_t){text->bytes, text->size}, 0, &description)));
    return check_description(catalog, layer, description, text->name);
}

/* The header may name a quantized module without the prefix that a whole checkpoint gives it. */
static const json_t *find_described(const json_t *layers, const layer_t *layer, size_t length) {
    const char *name = layer->name;
    length -= length > 0 && name[length - 1] == '.';
    for (size_t start = 0; start < length; start += strcspn(name + start, ".") + 1) {
        const json_t *description = json_object_getn(layers, name + start, length - start);
        if (description || layer_is_float(layer))
            return description;
    }
    return NULL;
}

static status_t read_header(const catalog_t *catalog, json_t **header) {
    if (is_disregarded(catalog, COMFY_HEADER_KEY))
        return OK;
    TRY(parse_header_json(catalog->file, COMFY_HEADER_KEY, header));
    return require_known_settings(
        catalog, *header,
        &(key_rules_t){.source = COMFY_HEADER_KEY,
                       KEY_LISTS(STRING_LIST("format_version", "layers"))});
}

/* A layer with scales and no description may have one under another name. */
static status_t check_header(const catalog_t *catalog, const layer_t *layer, const json_t *layers,
                             size_t length) {
    const json_t *description = find_described(layers, layer, length);
    if (description)
        return check_description(catalog, layer, description, COMFY_HEADER_KEY);
    if (layers && !layer->refusal && layer->quant_method == QUANT_METHOD_FP8_INT8 &&
        layer->tensors[SCALED_SCALES] &&
        !find_sibling(catalog->file, layer->name, "weight", COMFY_TENSOR))
        return FAIL(BAD_INPUT,
                    "it has scales, and " COMFY_HEADER_KEY " does not give its format; " REMEDY);
    return OK;
}

status_t validate_comfy_layers(catalog_t *catalog) {
    json_auto_t *header = NULL;
    TRY(read_header(catalog, &header));
    for (layer_t *layer = catalog->layers; layer < catalog->layers + catalog->count; layer++) {
        if (layer->quant_method == QUANT_METHOD_LORA)
            continue;
        const size_t length = module_length(layer);
        TRY(layer_refuse_if(
            layer, check_header(catalog, layer, json_object_get(header, "layers"), length)));
        TRY(layer_refuse_if(layer, check_tensor(catalog, layer, length)));
    }
    return OK;
}
