/* Finds the layers that quantizers store as several tensors. */
#include <ctype.h>
#include <string.h>

#include "weights/import/families.h"

typedef struct {
    /* Of the anchor's name, where a letter must start a component, and then of the layer's. */
    const char *ending, *layer_ending;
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

static bool is_anchor(const char *name, const char *ending) {
    if (strlen(name) < strlen(ending))
        return false;
    const char *tail = name + strlen(name) - strlen(ending);
    return strcmp(tail, ending) == 0 &&
           (!isalpha((unsigned char)*ending) || tail == name || tail[-1] == '.');
}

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
        if (catalog_has_claimed(all, each) || !is_anchor(each->name, kind->ending))
            continue;
        const size_t stem_length = strlen(each->name) - strlen(kind->ending);
        TRY(add_module(kind, &(module){all, file, known, each, stem_length}));
    }
    return OK;
}

/* What quantizers keep about activations, about weights that they left as floats, and about weights
 * that are in another shard. */
static void claim_side_tensors(catalog *all) {
    static const char *const endings[] = {"weight_scale",
                                          "_scale_inv",
                                          "weight_global_scale",
                                          "weight_zero_point",
                                          "weight_g_idx",
                                          "weight_shape",
                                          "input_scale",
                                          "input_global_scale",
                                          "input_zero_point",
                                          "input_scale_ub",
                                          "output_scale",
                                          "output_zero_point",
                                          "activation_scale",
                                          "k_scale",
                                          "v_scale",
                                          "k_zero_point",
                                          "v_zero_point",
                                          "qzeros",
                                          "g_idx",
                                          "scales"};
    const tensor_file *file = all->file;
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++)
        for (size_t i = 0; i < COUNT_OF(endings); i++)
            if (is_anchor(each->name, endings[i]))
                catalog_claim(all, each);
}

status find_checkpoint_layers(catalog *all) {
    if (!all->file->has_names)
        return OK;
    TRY(require_known_method(all->file));
    const conventions known = conventions_of(all);
    TRY(refuse_foreign_modules(all));
    for (size_t i = 0; i < COUNT_OF(families); i++)
        TRY(add_family(all, &known, &families[i]));
    TRY(refuse_unknown_modules(all));
    claim_side_tensors(all);
    return add_family(all, &known, &(family){"", "", describe_bare_fp8});
}
