/* Finds a LoRA's alpha, and accounts for the rest of its settings. */
#include "weights/import/lora_scale.h"

#include <math.h>
#include <string.h>

#include "weights/import/config_keys.h"
#include "weights/import/lora_delta.h"
#include "weights/import/module.h"
#include "weights/import/module_regex.h"

static const char *const peft_keys[] = {
    "peft_type=LORA",
    "@(r|lora_alpha|rank_pattern|alpha_pattern|use_rslora)",
    "@(base_model_name_or_path|revision|task_type|auto_mapping|peft_version|inference_mode)",
    "@(target_modules|target_parameters|exclude_modules|modules_to_save|layers_to_transform)",
    "@(layers_pattern|layer_replication|trainable_token_indices|ensure_weight_tying)",
    "@(lora_dropout|fan_in_fan_out|bias|lora_bias|merge_weights|alora_invocation_tokens)",
    "@(megatron_config|megatron_core|runtime_config|qalora_group_size|init_lora_weights)",
    "@(loftq|eva|corda|astra|lora_ga|velora|monteclora)_config",
    "@(lora_dtype|loraplus_lr_ratio|lorap_lr_ratio|lorap_emb_lr)", /* of trainers built on peft */
    NULL};

/* Their deltas are not B A. */
static status_t refuse_variants(const json_t *config) {
    static const struct {
        const char *name, *key;
    } variants[] = {{"DoRA", "use_dora"},
                    {"AdaLoRA", "target_r"},
                    {"QA-LoRA", "use_qalora"},
                    {"BD-LoRA", "use_bdlora"},
                    {"KaSA", "kasa_config"}};
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (!is_setting_off(json_object_get(config, variants[i].key)))
            return FAIL(BAD_INPUT, "%s is not supported; merge the adapter into its model",
                        variants[i].name);
    return OK;
}

/* PiSSA and the like take the first B A out of the base, and LoftQ quantizes what is left. */
static status_t require_unchanged_base(const catalog_t *catalog, const json_t *config) {
    const char *method = json_text_of(config, "init_lora_weights");
    if (name_matches_any(method,
                         STRING_LIST("?(true|false|none|gaussian|eva|orthogonal|mica|nora)")) ||
        is_disregarded(catalog, "init_lora_weights"))
        return OK;
    return FAIL(BAD_INPUT,
                "its init_lora_weights, '%s', changes the base model, so the update does not fit "
                "the original one; merge the adapter, save it with peft's "
                "path_initial_model_for_weight_conversion, or if the caller has the changed base, "
                "give --disregard init_lora_weights",
                method);
}

static status_t check_config(const catalog_t *catalog, const json_t *config) {
    TRY(refuse_variants(config));
    TRY(require_unchanged_base(catalog, config));
    return require_known_settings(
        catalog, config, &(key_rules_t){.source = "the adapter's config", KEY_LISTS(peft_keys)});
}

/* Trainers copy peft's settings into a header, as keys of their own or as one text of JSON. The
 * rest of either is about the training. */
static status_t check_header(const catalog_t *catalog) {
    TRY(refuse_variants(catalog->file->metadata));
    TRY(require_unchanged_base(catalog, catalog->file->metadata));
    for (const char *const *key =
             STRING_LIST("peft_config", "adapter_config", "lora_config", "ss_network_args");
         *key; key++) {
        json_auto_t *config = NULL;
        if (parse_header_json(catalog->file, *key, &config) != OK)
            continue;
        TRY(refuse_variants(config));
        TRY(require_unchanged_base(catalog, config));
    }
    return OK;
}

/* A pipeline's header has "transformer.r" and the like, and a single model's has "r". */
static status_t split_components(json_t *flat, json_t *configs) {
    const char *key;
    json_t *value;
    json_object_foreach(flat, key, value) {
        const char *dot = strchr(key, '.');
        const size_t length = dot ? (size_t)(dot - key) : 0;
        if (!json_object_getn(configs, key, length))
            json_object_setn_new(configs, key, length, json_object());
        if (json_object_set(json_object_getn(configs, key, length), dot ? dot + 1 : key, value) !=
            0)
            return FAIL(SYSTEM_ERROR, "out of memory");
    }
    return OK;
}

status_t lora_settings_read(const catalog_t *catalog, lora_settings_t *out) {
    *out = (lora_settings_t){catalog, json_object(), json_object(), NULL};
    json_auto_t *header = NULL;
    TRY(parse_header_json(catalog->file, "lora_adapter_metadata", &header));
    TRY(split_components(header, out->configs));
    if (!header && catalog->file->adapter_config)
        json_object_set(out->configs, "", catalog->file->adapter_config);
    if (check_header(catalog) != OK && !(out->header_refusal = json_from_text(failure_message())))
        return FAIL(SYSTEM_ERROR, "out of memory");
    const char *component;
    const json_t *config;
    json_object_foreach(out->configs, component, config) {
        for (const char *const *key = STRING_LIST("rank_pattern", "alpha_pattern"); *key; key++)
            TRY(require_list_within_limit(json_object_size(json_object_get(config, *key)), *key,
                                          catalog->file->count));
        if (check_config(catalog, config) != OK &&
            json_object_set_new(out->refusals, component, json_from_text(failure_message())) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
    }
    return OK;
}

void lora_settings_free(lora_settings_t *settings) {
    json_decref(settings->configs);
    json_decref(settings->refusals);
    json_decref(settings->header_refusal);
}

/* How long the component's name at the start of the module's is; 0 if no config is for one. */
static size_t component_length(const lora_settings_t *settings, const char *module_name) {
    const size_t length = strcspn(module_name, ".");
    return module_name[length] && json_object_getn(settings->configs, module_name, length) ? length
                                                                                           : 0;
}

status_t require_plain_lora(const lora_settings_t *settings, const char *module_name) {
    const json_t *refusal =
        json_object_getn(settings->refusals, module_name, component_length(settings, module_name));
    refusal = refusal ? refusal : settings->header_refusal;
    return refusal ? FAIL(BAD_INPUT, "%s", json_string_value(refusal)) : OK;
}

/* The first pattern that matches the end of the module's name overrides the general value. NaN if
 * there is neither. */
static status_t read_setting(const json_t *config, const char *name, const char *general,
                             const char *patterns, double *value) {
    static const char wrapper[] = "base_model.model.";
    const json_t *chosen = json_object_get(config, general), *special;
    name += strncmp(name, wrapper, strlen(wrapper)) ? 0 : strlen(wrapper);
    const char *pattern;
    json_object_foreach(json_object_get(config, patterns), pattern, special) {
        bool matches;
        TRY(module_regex_match(pattern, REGEX_DOTTED_SUFFIX, name, &matches));
        if (matches) {
            chosen = special;
            break;
        }
    }
    if (chosen && !json_is_number(chosen))
        return FAIL(BAD_INPUT, "its %s in the adapter's config is not a number; repair that",
                    general);
    *value = chosen ? json_number_value(chosen) : NAN;
    return OK;
}

static double header_number(const json_t *header, const char *key) {
    const char *text = json_text_of(header, key);
    char *end;
    const double value = strtod(text, &end);
    return end == text || *end ? NAN : value;
}

/* kohya's and other trainers' one alpha, unless the header shows that some layers have another. */
static double header_alpha(const json_t *header, double rank) {
    const double stated_rank = header_number(header, "ss_network_dim");
    const char *arguments = json_text_of(header, "ss_network_args");
    if ((!isnan(stated_rank) && stated_rank != rank) || strstr(arguments, "alpha") ||
        strstr(arguments, "rs_lora") || !is_setting_off(json_object_get(header, "alpha_pattern")))
        return NAN;
    const char *const *key =
        STRING_LIST("ss_network_alpha", "network_alpha", "lora_alpha", "alpha");
    while (*key && !json_object_get(header, *key))
        key++;
    return *key && header_number(header, *key) != 0 ? header_number(header, *key) : NAN;
}

/* kohya takes an alpha of 0 for the rank, and ComfyUI for 0. */
static double tensor_alpha(const stored_tensor_t *alpha) {
    const bool is_number =
        alpha->type.kind != DTYPE_UNSUPPORTED && tensor_element_count(alpha) == 1;
    float value = 0;
    if (is_number)
        elements_to_floats(alpha->type, alpha->bytes, 1, &value, 1);
    return value != 0 ? value : NAN;
}

status_t find_lora_scale(const lora_settings_t *settings, const char *module_name,
                         const stored_tensor_t *alpha, layer_t *delta) {
    const size_t length = component_length(settings, module_name);
    const json_t *config = json_object_getn(settings->configs, module_name, length);
    const char *name = module_name + length + (length > 0);
    const double rank = (double)lora_rank(delta),
                 user_alpha = settings->catalog->options->lora_alpha;
    double stated_rank, stated_alpha;
    TRY(read_setting(config, name, "r", "rank_pattern", &stated_rank));
    TRY(read_setting(config, name, "lora_alpha", "alpha_pattern", &stated_alpha));
    if (!isnan(stated_rank) && stated_rank != rank)
        return FAIL(BAD_INPUT,
                    "its rank is %g where the adapter's config says %g, so it is no plain LoRA or "
                    "that is another's config; merge the adapter into its model",
                    rank, stated_rank);
    const double chosen = user_alpha != 0 ? user_alpha
                          : alpha         ? tensor_alpha(alpha)
                          : !isnan(stated_alpha)
                              ? stated_alpha
                              : header_alpha(settings->catalog->file->metadata, rank);
    if (!isfinite(chosen))
        return fail_missing_alpha(delta);
    /* A converter that writes a tensor of its own has allowed for the square root already. */
    const json_t *stating =
        json_object_get(config, "use_rslora") ? config : settings->catalog->file->metadata;
    const bool is_stabilized = !is_setting_off(json_object_get(stating, "use_rslora")) &&
                               (!alpha || user_alpha != 0 || chosen == stated_alpha ||
                                chosen == header_number(stating, "lora_alpha"));
    delta->params.factor = chosen / (is_stabilized ? sqrt(rank) : rank);
    return OK;
}
