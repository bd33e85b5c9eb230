/* Growing buffers, and quoting text into them. */
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *buffer_extend(buffer_t *buffer, size_t size) {
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    const size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        const size_t capacity = max_size(needed, 2 * buffer->capacity);
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void buffer_append(buffer_t *buffer, const void *bytes, size_t size) {
    void *tail = buffer_extend(buffer, size);
    if (tail && size)
        memcpy(tail, bytes, size);
}

void buffer_printf(buffer_t *buffer, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    buffer_append(buffer, text, (size_t)length);
    free(text);
}

void buffer_c_string(buffer_t *buffer, const char *text) {
    buffer_append(buffer, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        const bool plain = *c >= ' ' && *c <= '~' && !strchr("\"\\?", *c); /* ? starts trigraphs */
        buffer_printf(buffer, plain ? "%c" : "\\%03o", *c);
    }
    buffer_append(buffer, "\"", 1);
}

const char *buffer_text(const buffer_t *buffer) {
    return buffer->data ? buffer->data : "";
}

status_t buffer_status(const buffer_t *buffer) {
    return buffer->failed ? FAIL(SYSTEM_ERROR, "out of memory") : OK;
}

void buffer_clear(buffer_t *buffer) {
    buffer->size = 0;
    if (buffer->data)
        buffer->data[0] = '\0';
}

void buffer_free(buffer_t *buffer) {
    free(buffer->data);
    *buffer = (buffer_t){0};
}
