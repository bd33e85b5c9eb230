/* Finds the layers that quantizers store as several tensors. */
#include <string.h>

#include "weights/import/module_regex.h"
#include "weights/import/quant_methods.h"

typedef struct {
    const char *ending, *layer_ending; /* of the anchor's name, and of the layer's */
    layer_describer_t *describe;
    quant_method_t family;
} family_t;

static const family_t families[] = {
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
    {"weight", "weight", describe_bitnet, QUANT_METHOD_BITNET},
    {"", "", describe_scaled_bytes, QUANT_METHOD_FP8_INT8},
};

static status_t add_module(const family_t *kind, const module_t *at) {
    layer_t found = {.tensors = {at->anchor}};
    const status_t outcome = kind->describe(at, &found);
    if (outcome == BAD_INPUT)
        found = (layer_t){.tensors = {at->anchor}, .refusal = (char *)failure_message()};
    else if (outcome != OK || !found.import)
        return outcome;
    found.quant_method = kind->family;
    catalog_claim(at->all, at->anchor);
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%.*s%s", (int)at->stem_length, at->anchor->name, kind->layer_ending);
    TRY(buffer_status(&name));
    return catalog_add(at->all, buffer_text(&name), &found);
}

static status_t add_family(catalog_t *all, const conventions_t *known, const family_t *kind) {
    const tensor_file_t *file = all->file;
    for (const stored_tensor_t *each = file->tensors; each < file->tensors + file->count; each++) {
        if (catalog_has_claimed(all, each) || !name_ends_with(each->name, kind->ending))
            continue;
        const size_t stem_length = strlen(each->name) - strlen(kind->ending);
        TRY(add_module(kind, &(module_t){all, file, known, each, stem_length}));
    }
    return OK;
}

static status_t require_short_list(const tensor_file_t *file, const json_t *config,
                                   const char *name) {
    const json_t *list = json_object_get(config, name);
    return require_list_within_limit(json_object_size(list) + json_array_size(list), name,
                                     file->count);
}

static status_t require_short_lists(const tensor_file_t *file) {
    TRY(require_short_list(file, file->quantization, "config_groups"));
    if (json_has_text(file->quantization, "quant_method", "bitnet"))
        TRY(require_short_list(file, file->quantization, "modules_to_not_convert"));
    return OK;
}

status_t find_checkpoint_layers(catalog_t *all) {
    if (!all->file->has_names)
        return OK;
    TRY(require_known_method(all->file));
    TRY(require_short_lists(all->file));
    const conventions_t known = conventions_of(all);
    TRY(refuse_foreign_modules(all));
    TRY(find_lora_layers(all));
    for (size_t i = 0; i < COUNT_OF(families); i++)
        TRY(add_family(all, &known, &families[i]));
    TRY(refuse_unknown_modules(all));
    TRY(add_family(all, &known, &(family_t){"", "", describe_bare_fp8, QUANT_METHOD_FP8_INT8}));
    return refuse_unread_codes(all);
}
