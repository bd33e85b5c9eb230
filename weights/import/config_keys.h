/* Accounts for the keys of configs and headers. A key is named by its path, with '/' between the
 * levels. One that is null, false, 0 or empty is taken for an option that is off. */
#ifndef WEIGHTS_IMPORT_CONFIG_KEYS_H
#define WEIGHTS_IMPORT_CONFIG_KEYS_H

#include "weights/import/catalog.h"

/* Headers hold only strings, so "false", "none" and "0" are off too. */
bool is_setting_off(const json_t *value);

typedef struct {
    const char *source; /* as messages name it */
    /* Lists of globs, ending with NULL, for the keys that are used or harmless. "PATH" passes all
     * that is under it, and "PATH=VALUE" only that value. No wildcard matches a '/'. */
    const char *const *const *known;
    /* Globs for the only keys that matter, by their own name at any depth; NULL if all do. And for
     * those among them, or above them, that are about something else. */
    const char *const *watched, *const *unrelated;
    /* What such a key means, and the remedy; NULL for a setting that is unknown. */
    const char *consequence;
    /* Globs for "NAME=VALUE", where only a text value makes a key matter; may be NULL. */
    const char *const *watched_settings;
} key_rules_t;

/* The places in config.json from which the quantization config is joined. */
#define JOINED_CONFIGS                                                            \
    "@(quantization|compression)_config", "*/@(quantization|compression)_config", \
        "*/*/@(quantization|compression)_config"

#define KEY_LISTS(...) ((const char *const *const[]){__VA_ARGS__, NULL})

/* Fails, naming the first key that matters and is not known, off or disregarded. */
status_t require_known_settings(const catalog_t *catalog, const json_t *settings,
                                const key_rules_t *rules);

/* Parses the JSON in a header's string. `*out` is left NULL if there is no such key. */
status_t parse_header_json(const tensor_file_t *file, const char *key, json_t **out);

#endif
