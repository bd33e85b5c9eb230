/* Finds rotations that a model applies to a layer's input or output as it runs. The stored matrix
 * then gives a wrong product without them. Those that are fused into weights need nothing. */
#include <ctype.h>
#include <string.h>

#include "weights/import/config_keys.h"
#include "weights/import/module_regex.h"
#include "weights/import/tensor_names.h"
#include "weights/import/validate.h"

#define CONSEQUENCE                                                                         \
    "declares a rotation of its input or output, which kernels do not apply; take a model " \
    "without one, or if the caller applies it, give --disregard"
#define PRISM "prism.hadamard."

/* Whether a rotation covers the module of this name. */
typedef status_t rotation_test_t(const json_t *declaration, const char *module_name,
                                 bool *is_covered);

static status_t covers_all(const json_t *declaration, const char *module_name, bool *is_covered) {
    (void)declaration, (void)module_name;
    *is_covered = true;
    return OK;
}

/* Gives the last failure to the layers that the rotation covers. If it seems to cover none, the
 * file's names are not the model's, and any layer may be meant. */
static status_t refuse_covered(catalog_t *catalog, rotation_test_t *covers,
                               const json_t *declaration) {
    bool has_any = false;
    for (layer_t *layer = catalog->layers; layer < catalog->layers + catalog->count; layer++) {
        dotted_name_t name = to_dotted_name(layer->name);
        const size_t length = module_length(layer);
        name.text[length - (length > 0 && name.text[length - 1] == '.')] = '\0';
        bool is_covered;
        TRY(covers(declaration, name.text, &is_covered));
        has_any |= is_covered;
        if (is_covered && !layer->refusal)
            TRY(layer_refuse_if(layer, BAD_INPUT));
    }
    return has_any || covers == covers_all ? OK : refuse_covered(catalog, covers_all, NULL);
}

static status_t refuse_declared(catalog_t *catalog, const char *key, rotation_test_t *covers,
                                const json_t *declaration) {
    if (is_disregarded(catalog, key))
        return OK;
    set_failure_message("%s " CONSEQUENCE " '%s'", key, key);
    return refuse_covered(catalog, covers, declaration);
}

/* compressed-tensors names modules, classes, or patterns after "re:". Only its name tells an
 * embedding from a linear layer, and `if_unsure` stands for any other class. */
static status_t target_matches(const char *target, const char *name, bool if_unsure,
                               bool *matches) {
    if (strncmp(target, "re:", strlen("re:")) == 0)
        return module_regex_match(target + strlen("re:"), REGEX_AT_START, name, matches);
    if (strcmp(target, "Linear") == 0 || strcmp(target, "Embedding") == 0)
        *matches = (*target == 'E') == name_ends_with_any(name, STRING_LIST("embed_tokens", "wte"));
    else
        *matches = isupper((unsigned char)*target) ? if_unsure : name_ends_with(name, target);
    return OK;
}

static status_t list_matches(const json_t *list, const char *name, bool if_unsure, bool *matches) {
    *matches = false;
    for (size_t i = 0; !*matches && i < max_size(json_array_size(list), 1); i++) {
        const char *target =
            json_string_value(json_is_array(list) ? json_array_get(list, i) : list);
        if (target)
            TRY(target_matches(target, name, if_unsure, matches));
    }
    return OK;
}

static status_t transform_covers(const json_t *transform, const char *name, bool *is_covered) {
    bool is_ignored = false;
    TRY(list_matches(json_object_get(transform, "targets"), name, true, is_covered));
    if (*is_covered)
        TRY(list_matches(json_object_get(transform, "ignore"), name, false, &is_ignored));
    *is_covered &= !is_ignored;
    return OK;
}

/* Queries and keys are rotated within attention, after any layer has given them. */
static status_t refuse_transformed(catalog_t *catalog, const json_t *transforms) {
    const json_t *schemes = json_object_get(transforms, "config_groups"), *scheme, *transform;
    if (!json_is_object(schemes))
        return is_setting_off(transforms)
                   ? OK
                   : refuse_declared(catalog, "transform_config", covers_all, NULL);
    const char *name;
    size_t i, entries = 0;
    json_object_foreach((json_t *)schemes, name, scheme) {
        json_array_foreach(json_object_get(scheme, "apply"), i, transform) {
            entries += 1 + json_array_size(json_object_get(transform, "targets")) +
                       json_array_size(json_object_get(transform, "ignore"));
            TRY(require_list_within_limit(entries, "transform_config", catalog->count));
            if (!name_matches_any(
                    json_text_of(transform, "location"),
                    STRING_LIST("weight_input", "weight_output", "q_attn", "k_cache")))
                TRY(refuse_declared(catalog, "transform_config", transform_covers, transform));
        }
    }
    return OK;
}

/* GPTQModel fuses every rotation but that one. */
static status_t gptqmodel_covers(const json_t *declaration, const char *name, bool *is_covered) {
    (void)declaration;
    *is_covered = name_ends_with(name, "mlp.down_proj");
    return OK;
}

static status_t prism_covers(const json_t *names, const char *name, bool *is_covered) {
    SCOPED(buffer_free) buffer_t tensor_name = {0};
    buffer_printf(&tensor_name, "%s.weight", name);
    *is_covered = json_object_get(names, buffer_text(&tensor_name)) || json_object_get(names, name);
    return buffer_status(&tensor_name);
}

static status_t refuse_prism(catalog_t *catalog) {
    json_auto_t *names = json_object();
    for (const char *const *key = STRING_LIST(PRISM "weight_names", PRISM "inverse_weight_names");
         *key; key++) {
        size_t i;
        const json_t *name;
        json_array_foreach(json_object_get(catalog->file->metadata, *key), i, name) {
            json_object_set_new_nocheck(names, json_string_value(name), json_true());
        }
    }
    return refuse_declared(catalog, PRISM "*", prism_covers, names);
}

static const char *const rotation_words[] = {
    "*hadamard*", "*rotation*",   "*rotate*",       "*quarot*", "*spinquant*",
    "*convrot*",  "*online_had*", "*online_trans*", "*fwht*",   NULL};
/* Other keys, such as a model's name, may have these words in their values and mean nothing. */
static const char *const rotation_settings[] = {
    "*@(transform|process|incoheren|method|algo)*=*@(hadamard|quarot|spinquant|convrot|fwht)*",
    NULL};
/* Positions, poses and training pictures are rotated too. */
static const char *const unrelated_words[] = {
    "?(*[._])@(rope|pose|camera|action)*", "*@(rotary|rotate_half|augment|fused)*",
    "*rotat@(e|ion)_@(rep|6d|angle|degree|range|prob|loss|noise)*", "@(label2id|ss_*|modelspec.*)",
    NULL};

/* Anything else with such a name, of which nothing tells the layers. */
static status_t refuse_named_in(catalog_t *catalog, const char *source, const json_t *settings,
                                const char *const *understood) {
    const status_t status = require_known_settings(
        catalog, settings,
        &(key_rules_t){source, KEY_LISTS(understood), rotation_words, unrelated_words,
                       CONSEQUENCE " that key", rotation_settings});
    return status == BAD_INPUT ? refuse_covered(catalog, covers_all, NULL) : status;
}

static status_t refuse_by_keys(catalog_t *catalog) {
    const tensor_file_t *file = catalog->file;
    const json_t *config = file->quantization;
    const bool is_gptqmodel =
        name_matches_any(json_text_of(config, "rotation"), STRING_LIST("hadamard", "random"));
    const bool is_prism = json_array_size(json_object_get(file->metadata, PRISM "weight_names"));
    TRY(refuse_transformed(catalog, json_object_get(config, "transform_config")));
    TRY(refuse_transformed(catalog, json_object_get(file->config, "transform_config")));
    if (is_gptqmodel)
        TRY(refuse_declared(catalog, "rotation", gptqmodel_covers, NULL));
    if (is_prism)
        TRY(refuse_prism(catalog));
    TRY(refuse_named_in(catalog, "its quantization config", config,
                        STRING_LIST("transform_config", "rotation=@(hadamard|random)")));
    TRY(refuse_named_in(catalog, "config.json", file->config,
                        STRING_LIST(JOINED_CONFIGS, "transform_config")));
    return refuse_named_in(catalog, "its header", file->metadata,
                           is_prism ? STRING_LIST(PRISM "*") : NULL);
}

static status_t parent_covers(const json_t *parent, const char *name, bool *is_covered) {
    const size_t length = json_string_length(parent);
    *is_covered = strncmp(name, json_string_value(parent), length) == 0 &&
                  (name[length] == '.' || name[length] == '\0');
    return OK;
}

/* A rotation's matrix may lie above the layers that it serves. Models of floats have other uses for
 * the word, in poses and in augmentation. */
static status_t refuse_by_tensors(catalog_t *catalog) {
    enum { MAX_ROTATION_TENSORS = 1024 }; /* each takes a pass over the layers */
    const tensor_file_t *file = catalog->file;
    bool is_quantized = false;
    for (size_t i = 0; i < catalog->count; i++)
        is_quantized |= !layer_is_float(&catalog->layers[i]);
    size_t rotation_tensors = 0;
    for (const stored_tensor_t *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        const char *name = tensor->name, *last = strrchr(name, '.');
        if (!strcasestr(name, "hadamard") && !strstr(name, ".had_") &&
            !(is_quantized && strstr(name, "rotation") &&
              name_matches_any(
                  name, STRING_LIST("rotation?(s|_matrix)", "*.rotation?(s|_matrix)?(.weight)"))))
            continue;
        if (++rotation_tensors == MAX_ROTATION_TENSORS)
            return refuse_declared(catalog, name, covers_all, NULL);
        json_auto_t *parent = json_stringn_nocheck(name, last ? (size_t)(last - name) : 0);
        TRY(parent ? refuse_declared(catalog, name, parent_covers, parent)
                   : FAIL(SYSTEM_ERROR, "out of memory"));
    }
    return OK;
}

status_t refuse_rotated_layers(catalog_t *catalog) {
    TRY(refuse_by_keys(catalog));
    return refuse_by_tensors(catalog);
}
