/* The kernel libraries that a runtime's operations come from: those in OPSCOPE_KERNELS, and last
 * the built-in one. */
#ifndef INTEGRATIONS_LIBRARIES_H
#define INTEGRATIONS_LIBRARIES_H

#include <stdbool.h>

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

typedef struct {
    const char *activations; /* NULL takes any */
    opscope_type io_type;
    uint32_t threads;
    bool indexes_rows;
} operation_request_t;

/* An operation, and what it does at any batch size. */
typedef struct {
    opscope_op *op;
    const char *arch, *activations;
    bool is_tuned; /* at some batch size */
} operation_t;

/* From library number `first` and those after it. False if they have no plan that runs here, or
 * only a portable one, which a host's own code beats. */
bool libraries_bind(const library_list_t *list, size_t first, const opscope_matrix *matrix,
                    const operation_request_t *request, operation_t *out);

/* From all of them, or else from the built-in one, which another's portable kernels would hide. */
bool libraries_bind_any(const library_list_t *list, const opscope_matrix *matrix,
                        const operation_request_t *request, operation_t *out);

#endif
