/* A growable buffer of bytes or text, always followed by a NUL. Appends return no status: a failed
 * allocation is remembered, and buffer_status() reports it once the writing is done. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/memory.h"

typedef struct {
    char *data;
    size_t size, capacity;
    bool failed;
} buffer_t;

/* Appends `size` uninitialized bytes and returns a pointer to them, or NULL. */
void *buffer_extend(buffer_t *buffer, size_t size);
void buffer_append(buffer_t *buffer, const void *bytes, size_t size);
__attribute__((format(printf, 2, 3))) void buffer_printf(buffer_t *buffer, const char *format, ...);

/* Appends a C string literal, quotes included, whose value is `text` whatever that holds. */
void buffer_c_string(buffer_t *buffer, const char *text);

const char *buffer_text(const buffer_t *buffer);
status_t buffer_status(const buffer_t *buffer);
void buffer_clear(buffer_t *buffer);
void buffer_free(buffer_t *buffer);

#endif
