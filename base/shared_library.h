/* Libraries that are loaded when they are first needed. */
#ifndef BASE_SHARED_LIBRARY_H
#define BASE_SHARED_LIBRARY_H

#include <stdbool.h>

#include "base/status.h"
#include "runtime/functions.h"

typedef struct {
    const char *soname;
    const char *folder;  /* where configure found it, for when the loader does not */
    const char *package; /* Debian's */
    bool is_global;      /* RTLD_GLOBAL: libraries loaded later bind to it */
} shared_library_t;

/* Fills `functions` as opscope_find_functions() does. The library is never unloaded. UNAVAILABLE
 * if it is missing or unusable, and SYSTEM_ERROR if there is no room for it. */
status_t shared_library_load(const shared_library_t *library, const library_function_t *list,
                             void *functions, void **handle);

#endif
