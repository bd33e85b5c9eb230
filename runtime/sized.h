/* Reads the structs of opscope.h that begin with their size. */
#ifndef RUNTIME_SIZED_H
#define RUNTIME_SIZED_H

#include <string.h>

#include "runtime/failure.h"

/* The size that a struct had when `field` was its last. */
#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof((type){0}.field))

/* Copies a caller's struct into ours, which is zeroed first. An older caller's lacks our newest
 * fields; a newer caller's is accepted as long as it sets nothing that we would ignore. */
static inline opscope_status read_sized(void *copy, size_t copy_size, const void *original,
                                        size_t min_size, const char *type) {
    const size_t original_size = *(const size_t *)original;
    if (original_size < min_size || original_size > 4096)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "set %s.size to sizeof(%s)", type, type);
    for (size_t i = copy_size; i < original_size; i++)
        if (((const char *)original)[i])
            return OPSCOPE_FAIL(OPSCOPE_TOO_NEW, "%s sets a field that needs a later libopscope",
                                type);
    memset(copy, 0, copy_size);
    memcpy(copy, original, original_size < copy_size ? original_size : copy_size);
    return OPSCOPE_OK;
}

#endif
