/* JSON helpers. */
#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

json_t *json_from_text(const char *text) {
    json_t *value = json_string(text);
    if (value)
        return value;
    SCOPED(buffer_free) buffer_t escaped = {0};
    for (utf8_char_t character; *text; text += character.length) {
        character = utf8_decode(text);
        if (character.is_valid)
            buffer_append(&escaped, text, character.length);
        else
            buffer_printf(&escaped, "\\x%02x", character.code);
    }
    return json_string(buffer_text(&escaped));
}

json_t *json_from_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

const char *json_text_of(const json_t *object, const char *member) {
    const char *text = json_string_value(json_object_get(object, member));
    return text ? text : "";
}

double json_number_of(const json_t *object, const char *member) {
    const json_t *value = json_object_get(object, member);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

json_t *json_values_of(json_t *object) {
    json_t *values = json_array(), *value;
    const char *key;
    json_object_foreach(object, key, value) {
        json_array_append(values, value);
    }
    return values;
}

void json_append_under(json_t *object, const char *key, json_t *value) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append(json_object_get(object, key), value);
}

static int compare_keys(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *json_sorted(json_t *object) {
    AUTO_FREE const char **keys = NULL;
    if (ALLOCATE(keys, json_object_size(object)) != OK)
        return NULL;
    size_t count = 0;
    const char *key;
    json_t *sorted = json_object(), *value;
    json_object_foreach(object, key, value) {
        keys[count++] = key;
    }
    qsort((void *)keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        json_object_set(sorted, keys[i], json_object_get(object, keys[i]));
    return sorted;
}

bool json_has_text(const json_t *object, const char *member, const char *text) {
    return strcmp(json_text_of(object, member), text) == 0;
}

status_t json_read(const char *name, json_t **out) {
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(text_read(name, &text));
    json_error_t error;
    *out = json_loads(buffer_text(&text), JSON_REJECT_DUPLICATES, &error);
    return *out ? OK : FAIL(BAD_INPUT, "%s:%d: %s", name, error.line, error.text);
}

status_t json_append(const json_t *value, buffer_t *out) {
    AUTO_FREE char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    if (!text)
        return FAIL(SYSTEM_ERROR, "out of memory while writing JSON");
    buffer_printf(out, "%s\n", text);
    return buffer_status(out);
}
