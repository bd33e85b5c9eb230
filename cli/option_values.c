/* Parses numbers, shapes and lists. The programs never set a locale, so neither matters here. */
#include "cli/option_values.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "pipeline/tuning_context.h"
#include "probes/select/choice.h"

enum { MAX_THREADS = 4096, MAX_DEVICES = 1024, MAX_BATCH = 65536 };

status_t parse_whole_number(const char *text, size_t min, size_t max, size_t *out) {
    char *end;
    *out = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || *out < min || *out > max)
        return FAIL(BAD_INPUT, "'%s' is not a whole number from %zu to %zu", text, min, max);
    return OK;
}

status_t parse_real_number(const char *text, double *out) {
    char *end;
    *out = strtod(text, &end);
    if (end == text || *end || !isfinite(*out) || *out < 0)
        return FAIL(BAD_INPUT, "'%s' is not a number of 0 or more, such as 0.05", text);
    return OK;
}

status_t parse_threads(const char *text, void *size) {
    return parse_whole_number(text, 1, MAX_THREADS, size);
}

status_t parse_device(const char *text, void *size) {
    return parse_whole_number(text, 0, MAX_DEVICES - 1, size);
}

static status_t add_text(text_list_t *list, const char *text, size_t length) {
    TRY(GROW(list->items, list->count));
    list->items[list->count] = strndup(text, length);
    return list->items[list->count++] ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t parse_repeated_text(const char *text, void *list) {
    return add_text(list, text, strlen(text));
}

static status_t split(const char *text, const char *separators, text_list_t *list) {
    for (;; text++) {
        text += strspn(text, " ");
        const size_t length = strcspn(text, separators);
        TRY(add_text(list, text, length));
        text += length;
        if (!*text)
            return OK;
    }
}

status_t parse_comma_list(const char *text, void *list) {
    return split(text, ",", list);
}

void text_list_free(text_list_t *list) {
    for (size_t i = 0; i < list->count; i++)
        free((void *)list->items[i]);
    free((void *)list->items);
    *list = (text_list_t){0};
}

status_t parse_batches(const char *text, void *list) {
    batch_list_t *out = list;
    SCOPED(text_list_free) text_list_t items = {0};
    TRY(split(text, ",", &items));
    if (items.count > MAX_LISTED_BATCHES)
        return FAIL(BAD_INPUT, "at most %d sizes may be listed", MAX_LISTED_BATCHES);
    out->count = 0;
    for (size_t i = 0; i < items.count; i++) {
        size_t size, position = 0;
        TRY(parse_whole_number(items.items[i], 1, MAX_BATCH, &size));
        while (position < out->count && out->sizes[position] < size)
            position++;
        if (position < out->count && out->sizes[position] == size)
            continue;
        memmove(&out->sizes[position + 1], &out->sizes[position],
                (out->count++ - position) * sizeof size);
        out->sizes[position] = size;
    }
    return OK;
}

status_t parse_shape(const char *text, void *layout) {
    raw_layout_t *out = layout;
    SCOPED(text_list_free) text_list_t dimensions = {0};
    TRY(split(text, "xX", &dimensions));
    if (dimensions.count != 2 ||
        parse_whole_number(dimensions.items[0], 1, MAX_DIMENSION, &out->rows) != OK ||
        parse_whole_number(dimensions.items[1], 1, MAX_DIMENSION, &out->cols) != OK)
        return FAIL(BAD_INPUT,
                    "'%s' is not a shape; write ROWSxCOLS, such as 4096x1024, each from 1 to %d",
                    text, MAX_DIMENSION);
    return OK;
}

status_t parse_dtype(const char *text, void *layout) {
    ((raw_layout_t *)layout)->type_name = text;
    if (dtype_from_name(text).kind == DTYPE_UNSUPPORTED)
        return FAIL(BAD_INPUT, "unknown type '%s'; use f32, f16, bf16, f64, i8 to i64 or u8 to u64",
                    text);
    return OK;
}

status_t parse_format(const char *text, void *options) {
    choice_options_t *out = options;
    out->has_format = strcmp(text, "auto") != 0;
    return out->has_format ? format_parse(text, &out->format) : OK;
}

status_t parse_activations(const char *text, void *options) {
    choice_options_t *out = options;
    out->has_activations = strcmp(text, "auto") != 0;
    return out->has_activations ? activations_parse(text, &out->activations) : OK;
}

status_t parse_max_error(const char *text, void *options) {
    choice_options_t *out = options;
    out->has_budget = true;
    return parse_real_number(text, &out->budget);
}

status_t parse_keyword(const char *text, const char *const *keywords, size_t *index) {
    short_name_t known = {0};
    for (*index = 0; keywords[*index]; ++*index) {
        if (strcmp(text, keywords[*index]) == 0)
            return OK;
        name_append(&known, *index ? ", %s" : "%s", keywords[*index]);
    }
    return FAIL(BAD_INPUT, "'%s' is not one of %s", text, known.text);
}

status_t parse_effort(const char *text, void *level) {
    const char *const keywords[] = {effort_name(EFFORT_QUICK), effort_name(EFFORT_NORMAL),
                                    effort_name(EFFORT_EXHAUSTIVE), NULL};
    size_t index;
    TRY(parse_keyword(text, keywords, &index));
    *(effort_t *)level = (effort_t)(EFFORT_QUICK + index);
    return OK;
}

status_t parse_require_verified(const char *text, void *destination) {
    size_t index;
    TRY(parse_keyword(text, (const char *const[]){"device", "any", "none", NULL}, &index));
    *(required_verification_t *)destination =
        (const required_verification_t[]){REQUIRE_DEVICE, REQUIRE_ANY, REQUIRE_NONE}[index];
    return OK;
}

status_t parse_io_type(const char *text, void *type) {
    const char *const keywords[] = {io_type_name(OPSCOPE_F32), io_type_name(OPSCOPE_F16),
                                    io_type_name(OPSCOPE_BF16), NULL};
    size_t index;
    TRY(parse_keyword(text, keywords, &index));
    *(opscope_type *)type = (opscope_type)index;
    return OK;
}
