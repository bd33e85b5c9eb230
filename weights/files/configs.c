/* Reads a model's configs. */
#include "weights/files/configs.h"

#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"

status_t require_json_within_limits(const mapped_file_t *text) {
    if (text->size > MAX_HEADER_BYTES)
        return FAIL(BAD_INPUT, "its JSON is past the limit of %d bytes", MAX_HEADER_BYTES);
    size_t depth = 0, values = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < text->size; i++) {
        const uint8_t letter = text->bytes[i];
        is_in_string ^= letter == '"';
        if (is_in_string) {
            i += letter == '\\';
            continue;
        }
        const bool opens = letter == '[' || letter == '{';
        depth += opens;
        depth -= depth > 0 && (letter == ']' || letter == '}');
        values += opens || letter == ',';
        if (depth > MAX_NESTING_DEPTH)
            return FAIL(BAD_INPUT, "its JSON is nested past the limit of %d levels",
                        MAX_NESTING_DEPTH);
        if (values > MAX_JSON_VALUES)
            return FAIL(BAD_INPUT, "its JSON is past the limit of %d values", MAX_JSON_VALUES);
    }
    return OK;
}

/* Of the string, word or single other character that `text` begins with. */
static size_t token_length(const char *text) {
    if (*text != '"')
        return max_size(strcspn(text, "\"{}[],: \t\r\n"), 1);
    size_t length = 1;
    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] == '"');
}

static void append_standard_token(const char *token, size_t length, buffer_t *out) {
    const size_t sign = *token == '-', rest = length - sign;
    if ((rest == 3 && memcmp(token + sign, "NaN", 3) == 0) ||
        (rest == 8 && memcmp(token + sign, "Infinity", 8) == 0)) {
        buffer_append(out, "null", 4);
        return;
    }
    buffer_append(out, token, length);
    if (rest > 18 && strspn(token + sign, "0123456789") == rest)
        buffer_append(out, ".0", 2);
}

status_t config_parse(const mapped_file_t *map, size_t flags, json_t **out) {
    TRY(require_json_within_limits(map));
    SCOPED(buffer_free) buffer_t original = {0}, standard = {0};
    TRY(text_from_bytes(map->bytes, map->size, &original));
    const char *text = buffer_text(&original);
    for (size_t length; *text; text += length) {
        length = token_length(text);
        append_standard_token(text, length, &standard);
    }
    TRY(buffer_status(&standard));
    json_error_t error;
    json_auto_t *value = json_loads(buffer_text(&standard), flags, &error);
    if (!value)
        return FAIL(BAD_INPUT, "not valid JSON (line %d: %s); mend it or download it again",
                    error.line, error.text);
    if (!json_is_object(value))
        return FAIL(BAD_INPUT, "not a JSON object; mend it or download it again");
    *out = json_incref(value);
    return OK;
}

static status_t read_config(const char *folder, const char *leaf, bool is_strict,
                            tensor_file_t *file, json_t **out) {
    path_t name;
    struct stat info;
    TRY(path_printf(&name, "%s/%s", folder, leaf));
    if (lstat(name.text, &info) != 0)
        return OK;
    SCOPED(file_unmap) mapped_file_t map = {0};
    status_t outcome = file_map(name.text, &map);
    if (outcome == OK)
        outcome = with_context(leaf, config_parse(&map, 0, out));
    if (outcome != BAD_INPUT || is_strict)
        return outcome;
    log_warning("ignored %s", failure_message());
    free(file->config_error);
    file->config_error = strdup(failure_message());
    return file->config_error ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

/* Of a key that is given twice, the first value that is not null counts. */
static void join_quantization(json_t *settings, tensor_file_t *file) {
    if (!json_is_object(settings))
        return;
    if (!file->quantization)
        file->quantization = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(settings, key, value) {
        const json_t *earlier = json_object_get(file->quantization, key);
        if (strcmp(key, "quantization_config") == 0 && json_is_object(value))
            join_quantization(value, file);
        else if (!earlier || json_is_null(earlier))
            json_object_set(file->quantization, key, value);
    }
}

/* Models that also see or hear may keep it with the settings of a part, `depth` levels down. */
static void join_from_config(json_t *config, const char *name, size_t depth, tensor_file_t *file) {
    join_quantization(json_object_get(config, name), file);
    if (depth == 0)
        return;
    const char *key;
    json_t *part;
    json_object_foreach(config, key, part) {
        join_from_config(part, name, depth - 1, file);
    }
}

/* Some files are whole configs, and what others hold goes under their own name. */
static status_t join_from_file(const char *folder, const char *leaf, bool is_nested, bool is_strict,
                               tensor_file_t *file) {
    json_auto_t *content = NULL;
    TRY(read_config(folder, leaf, is_strict, file, &content));
    json_auto_t *nested = content && is_nested ? json_pack("{s:O}", leaf, content) : NULL;
    join_quantization(is_nested ? nested : content, file);
    return OK;
}

status_t configs_read(const char *folder, bool is_strict, tensor_file_t *file) {
    TRY(read_config(folder, "config.json", is_strict, file, &file->config));
    TRY(read_config(folder, "adapter_config.json", is_strict, file, &file->adapter_config));
    join_from_config(file->config, "quantization_config", 2, file);
    join_from_config(file->config, "compression_config", 2, file);
    TRY(join_from_file(folder, "quantize_config.json", false, is_strict, file));
    TRY(join_from_file(folder, "quant_config.json", false, is_strict, file));
    TRY(join_from_file(folder, "quantization_config.json", false, is_strict, file));
    TRY(join_from_file(folder, "hf_quant_config.json", true, is_strict, file));
    return join_from_file(folder, "hadamard_packing.json", true, is_strict, file);
}
