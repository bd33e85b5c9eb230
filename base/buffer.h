/* A growing run of bytes or text, always followed by a NUL. Appending reports nothing: running
 * out of memory is remembered, and buffer_status() tells of it once the writing is done. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/memory.h"

typedef struct {
    char *data;
    size_t size, capacity;
    bool failed;
} buffer_t;

/* Adds `size` unset bytes and returns them, or NULL. */
void *buffer_extend(buffer_t *out, size_t size);
void buffer_append(buffer_t *out, const void *bytes, size_t size);
__attribute__((format(printf, 2, 3))) void buffer_printf(buffer_t *out, const char *format, ...);

/* Appends a C string literal, quotes included, whose value is `text` whatever that holds. */
void buffer_c_string(buffer_t *out, const char *text);

const char *buffer_text(const buffer_t *in);
status_t buffer_status(const buffer_t *in);
void buffer_clear(buffer_t *out);
void buffer_free(buffer_t *out);

#endif
