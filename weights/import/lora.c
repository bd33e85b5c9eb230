/* LoRA adapters, as peft, diffusers and kohya name them. The layer is the weight delta, B A times a
 * scale, which is added to a base model's matrix. */
#include <string.h>

#include "weights/import/lora_delta.h"
#include "weights/import/lora_scale.h"
#include "weights/import/quant_methods.h"

/* What follows a module's name and a dot, or in older diffusers an underscore. After it may come
 * ".weight", and before that peft may put the adapter's name. */
static const struct {
    const char *a, *b;
} spellings[] = {{"lora_A", "lora_B"},
                 {"lora_embedding_A", "lora_embedding_B"},
                 {"lora_down", "lora_up"},
                 {"lora.down", "lora.up"},
                 {"lora_linear_layer.down", "lora_linear_layer.up"}};

typedef struct {
    catalog_t *catalog;
    const stored_tensor_t *a;
    size_t spelling;
    dotted_name_t module_name;
    const char *start, *rest; /* within A's name: of its spelling, and after it */
} adapted_module_t;

static bool parse_name(catalog_t *catalog, const stored_tensor_t *tensor, adapted_module_t *out) {
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *start = strstr(tensor->name, spellings[i].a);
        const char *rest = start ? start + strlen(spellings[i].a) : NULL;
        if (!start ||
            (start > tensor->name && start[-1] != '.' &&
             (start[-1] != '_' || !strstr(start, "lora.down"))) ||
            (*rest && *rest != '.') || name_ends_with(rest, ".bias"))
            continue;
        *out = (adapted_module_t){catalog, tensor, i, .start = start, .rest = rest};
        memcpy(out->module_name.text, tensor->name,
               max_size((size_t)(start - tensor->name), 1) - 1);
        return true;
    }
    return false;
}

static const stored_tensor_t *take(const adapted_module_t *module, const char *leaf,
                                   const char *rest) {
    SCOPED(buffer_free) buffer_t name = {0};
    const char *module_name = module->module_name.text;
    buffer_printf(&name, "%s%s%s%s", module_name, *module_name ? "." : "", leaf, rest);
    const stored_tensor_t *tensor = tensor_file_find(module->catalog->file, buffer_text(&name));
    catalog_claim(module->catalog, tensor);
    return tensor;
}

static const stored_tensor_t *take_b(const adapted_module_t *module) {
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%.*s%s%s", (int)(module->start - module->a->name), module->a->name,
                  spellings[module->spelling].b, module->rest);
    const stored_tensor_t *tensor = tensor_file_find(module->catalog->file, buffer_text(&name));
    catalog_claim(module->catalog, tensor);
    return tensor;
}

/* Their deltas are not B A. */
static status_t refuse_variants(const adapted_module_t *module) {
    static const struct {
        const char *name, *leaf;
    } variants[] = {{"DoRA", "lora_magnitude_vector"},
                    {"DoRA", "dora_scale"},
                    {"AdaLoRA", "lora_E"},
                    {"Tucker's decomposition", "lora_mid"}};
    const char *variant_name = NULL;
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        for (const char *const *rest = STRING_LIST("", ".weight", module->rest); *rest; rest++)
            if (take(module, variants[i].leaf, *rest))
                variant_name = variants[i].name;
    return variant_name ? FAIL(BAD_INPUT, "%s is not supported; merge the adapter into its model",
                               variant_name)
                        : OK;
}

static status_t describe_lora(const adapted_module_t *module, const lora_settings_t *settings,
                              layer_t *out) {
    const char *b_name = spellings[module->spelling].b;
    out->tensors[FACTOR_B] = take_b(module);
    out->params.variant = strstr(b_name, "embedding") ? A_T_TIMES_B_T : B_TIMES_A;
    const stored_tensor_t *alpha = NULL;
    for (const char *const *leaf = STRING_LIST("alpha", "lora_alpha", "lora.alpha");
         *leaf && !alpha; leaf++)
        alpha = take(module, *leaf, "");
    TRY(refuse_variants(module));
    TRY(require_plain_lora(settings, module->module_name.text));
    TRY(require_tensor(out->tensors[FACTOR_A], spellings[module->spelling].a, TYPE_FLOAT));
    TRY(require_tensor(out->tensors[FACTOR_B], b_name, TYPE_FLOAT));
    TRY(describe_lora_delta(out));
    return find_lora_scale(settings, module->module_name.text, alpha, out);
}

/* P.lora, or P.NAME.lora for an adapter with a name. */
static status_t add_lora(const adapted_module_t *module, const lora_settings_t *settings) {
    layer_t layer = {.tensors = {module->a}, .quant_method = QUANT_METHOD_LORA};
    const status_t status = describe_lora(module, settings, &layer);
    if (status == BAD_INPUT)
        layer.refusal = (char *)failure_message();
    else
        TRY(status);
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%s", module->module_name.text);
    if (!name_matches_any(module->rest, STRING_LIST("?(.default)?(.weight)")))
        buffer_printf(&name, "%.*s", (int)strcspn(module->rest + 1, ".") + 1, module->rest);
    buffer_printf(&name, name.size ? ".lora" : "lora");
    TRY(buffer_status(&name));
    return catalog_add(module->catalog, name.data, &layer);
}

/* The factors of LyCORIS, MLX, torchtune, Keras and peft's other methods, and a B that has lost its
 * A. */
static status_t refuse_other_factors(catalog_t *catalog, const stored_tensor_t *tensor) {
    static const char *const factors[] = {"*.lora_[ab]",
                                          "*.lora_[ab].*",
                                          "*.lora_up.*",
                                          "*[._]lora.up.*",
                                          "*.lora_embedding_b*",
                                          "*.hada_[wt][12]*",
                                          "*.lokr_[wt][12]*",
                                          "*.oft_r*",
                                          "*.oft_blocks",
                                          "*.boft_r*",
                                          "*.ia3_l*",
                                          "*.vera_[ab]*",
                                          "*lora_kernel_[ab]*",
                                          NULL};
    const char *name = tensor->name;
    if (tensor->rank < 2 || catalog_has_claimed(catalog, tensor) || is_disregarded(catalog, name) ||
        !name_matches_any(name, factors))
        return OK;
    return catalog_add(catalog, name,
                       &(layer_t){.tensors = {tensor},
                                  .quant_method = QUANT_METHOD_LORA,
                                  .refusal =
                                      "it is a factor of an adapter that is incomplete, or of "
                                      "another kind than peft's or kohya's LoRA; merge the "
                                      "adapter into its model"});
}

status_t find_lora_layers(catalog_t *catalog) {
    const stored_tensor_t *first = catalog->file->tensors, *end = first + catalog->file->count;
    SCOPED(lora_settings_free) lora_settings_t settings = {0};
    TRY(lora_settings_read(catalog, &settings));
    adapted_module_t module;
    for (const stored_tensor_t *tensor = first; tensor < end; tensor++)
        if (!catalog_has_claimed(catalog, tensor) && parse_name(catalog, tensor, &module))
            TRY(add_lora(&module, &settings));
    for (const stored_tensor_t *tensor = first; tensor < end && !catalog->file->is_gguf; tensor++)
        TRY(refuse_other_factors(catalog, tensor));
    return OK;
}
