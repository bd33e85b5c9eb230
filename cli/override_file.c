/* Parses overrides. */
#include "cli/override_file.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/option_values.h"

static const char spaces[] = " \t\f\v";

/* Cuts off the next run of anything but spaces and `stops`. */
static char *take_word(char **cursor, const char *stops) {
    const char *word = *cursor + strspn(*cursor, spaces);
    const size_t length = min_size(strcspn(word, spaces), strcspn(word, stops));
    *cursor += (size_t)(word - *cursor) + length;
    *cursor += strspn(*cursor, spaces);
    return strndup(word, length);
}

static bool is_at_end(const char *cursor) {
    return *cursor == '\0' || *cursor == '#';
}

static status_t parse_setting(char **cursor, bool *has_cleared_defaults, choice_options_t *out) {
    static const char *const keys[] = {"format", "max-error", "activations", NULL};
    static status_t (*const parsers[])(const char *, void *) = {parse_format, parse_max_error,
                                                                parse_activations};
    AUTO_FREE char *key = take_word(cursor, "=");
    const bool has_value = **cursor == '=';
    *cursor += has_value;
    AUTO_FREE char *value = take_word(cursor, "#");
    if (!key || !value)
        return FAIL(SYSTEM_ERROR, "out of memory");
    if (!has_value)
        return FAIL(BAD_INPUT,
                    "'%s' is not a setting such as format=int8; in a glob, write ? for a space",
                    key);
    size_t key_index;
    TRY(parse_keyword(key, keys, &key_index));
    if (parsers[key_index] != parse_activations && !*has_cleared_defaults) {
        out->has_format = out->has_budget = false;
        *has_cleared_defaults = true;
    }
    return parsers[key_index](value, out);
}

static status_t parse_line(char *cursor, const choice_options_t *defaults, tensor_override_t *out) {
    out->glob = take_word(&cursor, "");
    if (!out->glob)
        return FAIL(SYSTEM_ERROR, "out of memory");
    if (is_at_end(cursor))
        return FAIL(BAD_INPUT,
                    "'%s' needs a setting after it, such as format=int8 or max-error=0.1",
                    out->glob);
    out->choice = *defaults;
    for (bool has_cleared_defaults = false; !is_at_end(cursor);)
        TRY(parse_setting(&cursor, &has_cleared_defaults, &out->choice));
    return OK;
}

/* A line ends with LF, CRLF or CR. After the last, `rest` is NULL. */
static char *take_line(char **rest) {
    const bool has_two = strncmp(*rest + strcspn(*rest, "\r\n"), "\r\n", 2) == 0;
    char *line = strsep(rest, "\r\n");
    if (has_two)
        ++*rest;
    return line;
}

status_t override_file_read(const char *name, const choice_options_t *defaults,
                            override_list_t *out) {
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(text_read(name, &text));
    char *rest = text.data;
    for (size_t number = 1; rest; number++) {
        char *line = take_line(&rest);
        if (is_at_end(line + strspn(line, spaces)))
            continue;
        TRY(GROW(out->items, out->count));
        tensor_override_t *override = &out->items[out->count++];
        if (asprintf(&override->location, "%s:%zu", name, number) < 0) {
            override->location = NULL;
            return FAIL(SYSTEM_ERROR, "out of memory");
        }
        TRY(with_context(override->location, parse_line(line, defaults, override)));
    }
    return OK;
}

void override_list_free(override_list_t *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].glob);
        free(list->items[i].location);
    }
    free(list->items);
    *list = (override_list_t){0};
}
