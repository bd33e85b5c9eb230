/* The kernel libraries that a runtime's operations come from: those in OPSCOPE_KERNELS, and last
 * the built-in one. */
#ifndef INTEGRATIONS_LIBRARIES_H
#define INTEGRATIONS_LIBRARIES_H

#include "runtime/opscope.h"

enum { MAX_TUNED_LIBRARIES = 64 };

typedef struct {
    size_t count;
    const opscope_kernel_table *tables[MAX_TUNED_LIBRARIES + 1];
} library_list_t;

/* A folder that cannot be used is left out, and `warn` is told why. */
void libraries_load(library_list_t *list,
                    __attribute__((format(printf, 1, 2))) void (*warn)(const char *format, ...));

/* Puts a folder's library at that position, unless the list has it. */
opscope_status libraries_insert(library_list_t *list, size_t position, const char *folder);

#endif
