/* Walks a config, and finds the keys that nothing accounts for. */
#include "weights/import/config_keys.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "weights/files/configs.h"
#include "weights/import/tensor_names.h"

enum { MAX_KEY_LENGTH = 200 }; /* that is looked at, and of a value too */

bool is_setting_off(const json_t *value) {
    if (json_is_string(value))
        return json_string_length(value) < sizeof "false" + 1 &&
               name_matches_any(json_string_value(value), STRING_LIST("?(false|none|null|0|{})"));
    return !json_is_true(value) && json_number_value(value) == 0 && !json_object_size(value) &&
           !json_array_size(value);
}

static bool is_known(const key_rules_t *rules, const char *text) {
    for (const char *const *const *list = rules->known; *list; list++)
        for (const char *const *glob = *list; *glob; glob++)
            if (fnmatch(*glob, text, FNM_EXTMATCH | FNM_CASEFOLD | FNM_PATHNAME) == 0)
                return true;
    return false;
}

/* A '/' within a key or a value would pass for another level. */
static void append_word(buffer_t *key_path, const char *separator, const char *word) {
    const size_t start = key_path->size + strlen(separator);
    buffer_printf(key_path, "%s%.*s", separator, MAX_KEY_LENGTH, word);
    for (size_t i = start; i < key_path->size; i++)
        if (key_path->data[i] == '/')
            key_path->data[i] = '|';
}

static status_t require_known_value(const key_rules_t *rules, const char *key_path,
                                    const json_t *value) {
    SCOPED(buffer_free) buffer_t setting = {0};
    buffer_printf(&setting, "%s", key_path);
    if (json_is_string(value) || json_is_true(value))
        append_word(&setting, "=", json_is_true(value) ? "true" : json_string_value(value));
    else if (json_is_number(value))
        buffer_printf(&setting, "=%g", json_number_value(value));
    TRY(buffer_status(&setting));
    if (is_known(rules, setting.data))
        return OK;
    if (rules->consequence)
        return FAIL(BAD_INPUT, "%s in %s %s", setting.data, rules->source, rules->consequence);
    return FAIL(BAD_INPUT,
                "%s in %s is not understood, and may change what its tensors mean; save the model "
                "dequantized or merged, or if it does not, give --disregard '%s'",
                setting.data, rules->source, key_path);
}

static bool matters(const key_rules_t *rules, const char *name, const json_t *value) {
    if (name_matches_any(name, rules->watched))
        return true;
    if (!rules->watched_settings || !json_is_string(value))
        return false;
    char setting[2 * MAX_KEY_LENGTH + 2];
    snprintf(setting, sizeof setting, "%.*s=%.*s", MAX_KEY_LENGTH, name, MAX_KEY_LENGTH,
             json_string_value(value));
    return name_matches_any(setting, rules->watched_settings);
}

static status_t walk(const catalog_t *catalog, const key_rules_t *rules, const char *parent,
                     bool is_parent_watched, const json_t *object) {
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        SCOPED(buffer_free) buffer_t key_path = {0};
        buffer_printf(&key_path, "%s", parent);
        append_word(&key_path, *parent ? "/" : "", key);
        TRY(buffer_status(&key_path));
        const char *own_name = key_path.data + strlen(parent) + (*parent != '\0');
        const bool is_watched = is_parent_watched || matters(rules, own_name, value);
        if ((!is_watched && !json_is_object(value)) || is_setting_off(value) ||
            (rules->unrelated && name_matches_any(own_name, rules->unrelated)) ||
            is_known(rules, key_path.data) || is_disregarded(catalog, key_path.data))
            continue;
        TRY(json_is_object(value) ? walk(catalog, rules, key_path.data, is_watched, value)
                                  : require_known_value(rules, key_path.data, value));
    }
    return OK;
}

status_t require_known_settings(const catalog_t *catalog, const json_t *settings,
                                const key_rules_t *rules) {
    return walk(catalog, rules, "", !rules->watched, settings);
}

status_t parse_header_json(const tensor_file_t *file, const char *key, json_t **out) {
    const char *text = json_text_of(file->metadata, key);
    if (!*text)
        return OK;
    return with_context(
        key, config_parse(&(mapped_file_t){(const uint8_t *)text, strlen(text)}, 0, out));
}
