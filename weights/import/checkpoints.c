/* Finds the layers that quantizers store as several tensors. */
#include <string.h>

#include "weights/import/families.h"

typedef struct {
    const char *ending, *layer_ending; /* of the anchor's name, and of the layer's */
    layer_describer *describe;
} family;

static const family families[] = {
    {"qweight", "weight", describe_awq},
    {"qweight", "weight", describe_gptq},
    {"weight_packed", "weight", describe_packed_fp4},
    {"weight_packed", "weight", describe_pack_quantized},
    {"compressed", "weight", describe_sparse_bitmask},
    {"_blocks", "", describe_mxfp4_blocks},
    {".blocks", "", describe_mxfp4_blocks},
    {".quant_state.bitsandbytes__nf4", "", describe_bitsandbytes_4bit},
    {".quant_state.bitsandbytes__fp4", "", describe_bitsandbytes_4bit},
    {"SCB", "weight", describe_llm_int8},
    {"lora_A.weight", "lora", describe_lora},
    {"lora_A.default.weight", "lora", describe_lora},
    {"lora_A", "lora", describe_lora},
    {"lora_embedding_A", "lora", describe_lora},
    {"weight", "weight", describe_bitnet},
    {"", "", describe_scaled_bytes},
};

static status add_module(const family *kind, const module *at) {
    layer found = {.pieces = {at->anchor}};
    const status outcome = kind->describe(at, &found);
    if (outcome == BAD_INPUT)
        found = (layer){.pieces = {at->anchor}, .refusal = (char *)failure_message()};
    else if (outcome != OK || !found.import)
        return outcome;
    catalog_claim(at->all, at->anchor);
    SCOPED(buffer_free) buffer name = {0};
    buffer_printf(&name, "%.*s%s", (int)at->stem_length, at->anchor->name, kind->layer_ending);
    TRY(buffer_status(&name));
    return catalog_add(at->all, buffer_text(&name), &found);
}

static status add_family(catalog *all, const conventions *known, const family *kind) {
    const tensor_file *file = all->file;
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++) {
        if (catalog_has_claimed(all, each) || !name_ends_with(each->name, kind->ending))
            continue;
        const size_t stem_length = strlen(each->name) - strlen(kind->ending);
        TRY(add_module(kind, &(module){all, file, known, each, stem_length}));
    }
    return OK;
}

static status require_short_list(const tensor_file *file, const json_t *config, const char *name) {
    const json_t *list = json_object_get(config, name);
    const size_t count = json_object_size(list) + json_array_size(list);
    if (count * file->count > MOST_LIST_ENTRIES_TIMES_TENSORS)
        return FAIL(BAD_INPUT,
                    "the %zu entries of its config's %s times its %zu tensors are past the limit "
                    "of %d; join entries into patterns",
                    count, name, file->count, MOST_LIST_ENTRIES_TIMES_TENSORS);
    return OK;
}

static status require_short_lists(const tensor_file *file) {
    TRY(require_short_list(file, file->quantization, "config_groups"));
    if (json_has_text(file->quantization, "quant_method", "bitnet"))
        TRY(require_short_list(file, file->quantization, "modules_to_not_convert"));
    TRY(require_short_list(file, file->adapter_config, "rank_pattern"));
    return require_short_list(file, file->adapter_config, "alpha_pattern");
}

status find_checkpoint_layers(catalog *all) {
    if (!all->file->has_names)
        return OK;
    TRY(require_known_method(all->file));
    TRY(require_short_lists(all->file));
    const conventions known = conventions_of(all);
    TRY(refuse_foreign_modules(all));
    for (size_t i = 0; i < COUNT_OF(families); i++)
        TRY(add_family(all, &known, &families[i]));
    TRY(refuse_unknown_modules(all));
    return add_family(all, &known, &(family){"", "", describe_bare_fp8});
}
