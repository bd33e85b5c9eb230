/* LoRA adapters, as peft, diffusers and kohya name them. The layer is the update, B A times a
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
    catalog_t *all;
    const stored_tensor_t *a;
    size_t spelling;
    dotted_name_t module_name;
    const char *start, *rest; /* within A's name: of its spelling, and after it */
} adapted_module_t;

static bool parse_name(catalog_t *all, const stored_tensor_t *tensor, adapted_module_t *out) {
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *start = strstr(tensor->name, spellings[i].a);
        const char *rest = start ? start + strlen(spellings[i].a) : NULL;
        if (!start ||
            (start > tensor->name && start[-1] != '.' &&
             (start[-1] != '_' || !strstr(start, "lora.down"))) ||
            (*rest && *rest != '.') || name_ends_with(rest, ".bias"))
            continue;
        *out = (adapted_module_t){all, tensor, i, .start = start, .rest = rest};
        memcpy(out->module_name.text, tensor->name,
               max_size((size_t)(start - tensor->name), 1) - 1);
        return true;
    }
    return false;
}

static const stored_tensor_t *take(const adapted_module_t *at, const char *leaf, const char *rest) {
    SCOPED(buffer_free) buffer_t name = {0};
    const char *module_name = at->module_name.text;
    buffer_printf(&name, "%s%s%s%s", module_name, *module_name ? "." : "", leaf, rest);
    const stored_tensor_t *found = tensor_file_find(at->all->file, buffer_text(&name));
    catalog_claim(at->all, found);
    return found;
}

static const stored_tensor_t *take_b(const adapted_module_t *at) {
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%.*s%s%s", (int)(at->start - at->a->name), at->a->name,
                  spellings[at->spelling].b, at->rest);
    const stored_tensor_t *found = tensor_file_find(at->all->file, buffer_text(&name));
    catalog_claim(at->all, found);
    return found;
}

/* Their updates are not B A. */
static status_t refuse_variants(const adapted_module_t *at) {
    static const struct {
        const char *name, *leaf;
    } variants[] = {{"DoRA", "lora_magnitude_vector"},
                    {"DoRA", "dora_scale"},
                    {"AdaLoRA", "lora_E"},
                    {"Tucker's decomposition", "lora_mid"}};
    const char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        for (const char *const *rest = WORDS("", ".weight", at->rest); *rest; rest++)
            if (take(at, variants[i].leaf, *rest))
                found = variants[i].name;
    return found ? FAIL(BAD_INPUT, "%s is not supported; merge the adapter into its model", found)
                 : OK;
}

static status_t describe_lora(const adapted_module_t *at, const lora_settings_t *settings,
                              layer_t *out) {
    const char *b_name = spellings[at->spelling].b;
    out->tensors[FACTOR_B] = take_b(at);
    out->params.variant = strstr(b_name, "embedding") ? TURNED_A_TIMES_TURNED_B : B_TIMES_A;
    const stored_tensor_t *alpha = NULL;
    for (const char *const *leaf = WORDS("alpha", "lora_alpha", "lora.alpha"); *leaf && !alpha;
         leaf++)
        alpha = take(at, *leaf, "");
    TRY(refuse_variants(at));
    TRY(require_plain_lora(settings, at->module_name.text));
    TRY(require_piece(out->tensors[FACTOR_A], spellings[at->spelling].a, PIECE_FLOAT));
    TRY(require_piece(out->tensors[FACTOR_B], b_name, PIECE_FLOAT));
    TRY(describe_update(out));
    return find_lora_scale(settings, at->module_name.text, alpha, out);
}

/* P.lora, or P.NAME.lora for an adapter with a name. */
static status_t add_lora(const adapted_module_t *at, const lora_settings_t *settings) {
    layer_t found = {.tensors = {at->a}, .quant_method = QUANT_METHOD_LORA};
    const status_t verdict = describe_lora(at, settings, &found);
    if (verdict == BAD_INPUT)
        found.refusal = (char *)failure_message();
    else
        TRY(verdict);
    SCOPED(buffer_free) buffer_t name = {0};
    buffer_printf(&name, "%s", at->module_name.text);
    if (!name_matches_any(at->rest, WORDS("?(.default)?(.weight)")))
        buffer_printf(&name, "%.*s", (int)strcspn(at->rest + 1, ".") + 1, at->rest);
    buffer_printf(&name, name.size ? ".lora" : "lora");
    TRY(buffer_status(&name));
    return catalog_add(at->all, name.data, &found);
}

/* The factors of LyCORIS, MLX, torchtune, Keras and peft's other methods, and a B that has lost its
 * A. */
static status_t refuse_other_factors(catalog_t *all, const stored_tensor_t *tensor) {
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
    if (tensor->rank < 2 || catalog_has_claimed(all, tensor) || is_disregarded(all, name) ||
        !name_matches_any(name, factors))
        return OK;
    return catalog_add(all, name,
                       &(layer_t){.tensors = {tensor},
                                  .quant_method = QUANT_METHOD_LORA,
                                  .refusal =
                                      "it is a factor of an adapter that is incomplete, or of "
                                      "another kind than peft's or kohya's LoRA; merge the "
                                      "adapter into its model"});
}

status_t find_lora_layers(catalog_t *all) {
    const stored_tensor_t *first = all->file->tensors, *end = first + all->file->count;
    SCOPED(lora_settings_free) lora_settings_t settings = {0};
    TRY(lora_settings_read(all, &settings));
    adapted_module_t found;
    for (const stored_tensor_t *tensor = first; tensor < end; tensor++)
        if (!catalog_has_claimed(all, tensor) && parse_name(all, tensor, &found))
            TRY(add_lora(&found, &settings));
    for (const stored_tensor_t *tensor = first; tensor < end && !all->file->is_gguf; tensor++)
        TRY(refuse_other_factors(all, tensor));
    return OK;
}
