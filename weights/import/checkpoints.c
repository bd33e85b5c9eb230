/* Finds the layers that quantizers store as several tensors. */
#include <string.h>

#include "weights/import/module_regex.h"
#include "weights/import/quant_methods.h"

typedef struct {
    const char *ending, *layer_ending; /* of the anchor's name, and of the layer's */
    layer_describer_t *describe;
    quant_method_t quant_method;
} importer_t;

static const importer_t importers[] = {
    {"qweight", "weight", describe_awq, QUANT_METHOD_GPTQ},
    {"qweight", "weight", describe_gptq, QUANT_METHOD_GPTQ},
    {"weight_packed", "weight", describe_packed_fp4, QUANT_METHOD_COMPRESSED_TENSORS},
    {"weight_packed", "weight", describe_pack_quantized, QUANT_METHOD_COMPRESSED_TENSORS},
    {"compressed", "weight", describe_sparse_bitmask, QUANT_METHOD_COMPRESSED_TENSORS},
    {"_blocks", "", describe_mxfp4_blocks, QUANT_METHOD_MXFP4},
    {".blocks", "", describe_mxfp4_blocks, QUANT_METHOD_MXFP4},
    {".quant_state.bitsandbytes__nf4", "", describe_bitsandbytes_4bit, QUANT_METHOD_BITSANDBYTES},
    {".quant_state.bitsandbytes__fp4", "", describe_bitsandbytes_4bit, QUANT_METHOD_BITSANDBYTES},
    {"SCB", "weight", describe_llm_int8, QUANT_METHOD_BITSANDBYTES},
    {"weight", "weight", describe_mlx, QUANT_METHOD_MLX},
    {"weight", "weight", describe_modelopt_fp4, QUANT_METHOD_MODELOPT_FP4},
    {"weight", "weight", describe_bitnet, QUANT_METHOD_BITNET},
    {"", "", describe_scaled_bytes, QUANT_METHOD_FP8_INT8},
};

static status_t add_module(const importer_t *importer, const module_t *module) {
    layer_t layer = {.tensors = {module->anchor}};
    const status_t outcome = importer->describe(module, &layer);
    if (outcome == BAD_INPUT)
        layer = (layer_t){.tensors = {module->anchor}, .refusal = (char *)failure_message()};
    else if (outcome != OK || !layer.import)
        return outcome;
    layer.quant_method = importer->quant_method;
    catalog_claim(module->catalog, module->anchor);
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%.*s%s", (int)module->stem_length, module->anchor->name,
                  importer->layer_ending);
    TRY(buffer_status(&name));
    return catalog_add(module->catalog, buffer_text(&name), &layer);
}

static status_t run_importer(catalog_t *catalog, const layout_conventions_t *conventions,
                             const importer_t *importer) {
    const tensor_file_t *file = catalog->file;
    for (const stored_tensor_t *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        if (catalog_has_claimed(catalog, tensor) || !name_ends_with(tensor->name, importer->ending))
            continue;
        const size_t stem_length = strlen(tensor->name) - strlen(importer->ending);
        TRY(add_module(importer, &(module_t){catalog, file, conventions, tensor, stem_length}));
    }
    return OK;
}

static status_t check_list_length(const tensor_file_t *file, const json_t *config,
                                  const char *name) {
    const json_t *list = json_object_get(config, name);
    return require_list_within_limit(json_object_size(list) + json_array_size(list), name,
                                     file->count);
}

static status_t check_list_lengths(const tensor_file_t *file) {
    TRY(check_list_length(file, file->quantization, "config_groups"));
    if (json_has_text(file->quantization, "quant_method", "bitnet"))
        TRY(check_list_length(file, file->quantization, "modules_to_not_convert"));
    return OK;
}

status_t find_checkpoint_layers(catalog_t *catalog) {
    if (!catalog->file->has_names)
        return OK;
    TRY(require_known_method(catalog->file));
    TRY(check_list_lengths(catalog->file));
    const layout_conventions_t conventions = detect_conventions(catalog);
    TRY(refuse_unsupported_modules(catalog));
    TRY(find_lora_layers(catalog));
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        TRY(run_importer(catalog, &conventions, &importers[i]));
    TRY(refuse_unknown_modules(catalog));
    TRY(run_importer(catalog, &conventions,
                     &(importer_t){"", "", describe_bare_fp8, QUANT_METHOD_FP8_INT8}));
    return refuse_unread_codes(catalog);
}
