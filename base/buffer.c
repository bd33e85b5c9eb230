/* Growing buffers, and quoting text into them. */
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *buffer_extend(buffer_t *out, size_t size) {
    if (out->failed || size > SIZE_MAX / 4 - out->size) {
        out->failed = true;
        return NULL;
    }
    const size_t needed = out->size + size + 1;
    if (needed > out->capacity) {
        const size_t capacity = max_size(needed, 2 * out->capacity);
        char *data = realloc(out->data, capacity);
        if (!data) {
            out->failed = true;
            return NULL;
        }
        out->data = data;
        out->capacity = capacity;
    }
    out->size += size;
    out->data[out->size] = '\0';
    return out->data + out->size - size;
}

void buffer_append(buffer_t *out, const void *bytes, size_t size) {
    void *room = buffer_extend(out, size);
    if (room && size)
        memcpy(room, bytes, size);
}

void buffer_printf(buffer_t *out, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        out->failed = true;
        return;
    }
    buffer_append(out, text, (size_t)length);
    free(text);
}

void buffer_c_string(buffer_t *out, const char *text) {
    buffer_append(out, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        const bool plain = *c >= ' ' && *c <= '~' && !strchr("\"\\?", *c); /* ? starts trigraphs */
        buffer_printf(out, plain ? "%c" : "\\%03o", *c);
    }
    buffer_append(out, "\"", 1);
}

const char *buffer_text(const buffer_t *in) {
    return in->data ? in->data : "";
}

status_t buffer_status(const buffer_t *in) {
    return in->failed ? FAIL(SYSTEM_ERROR, "out of memory") : OK;
}

void buffer_clear(buffer_t *out) {
    out->size = 0;
    if (out->data)
        out->data[0] = '\0';
}

void buffer_free(buffer_t *out) {
    free(out->data);
    *out = (buffer_t){0};
}
