/* Loads a library, or says how to get it. */
#include "base/shared_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory_limit.h"

static status_t open_library(const shared_library_t *library, void **handle) {
    path_t in_folder;
    TRY(path_printf(&in_folder, "%s/%s", library->folder, library->soname));
    const int mode = RTLD_NOW | (library->is_global ? RTLD_GLOBAL : RTLD_LOCAL);
    *handle = dlopen(library->soname, mode);
    if (!*handle && access(in_folder.text, F_OK) == 0) /* or else the first error says more */
        *handle = dlopen(in_folder.text, mode);
    return *handle ? OK : FAIL(UNAVAILABLE, "%s", dlerror());
}

static status_t find_functions(void *handle, const library_function_t *list, void *functions) {
    const char *missing = opscope_find_functions(handle, list, functions);
    return missing ? FAIL(UNAVAILABLE, "it lacks %s", missing) : OK;
}

status_t shared_library_load(const shared_library_t *library, const library_function_t *list,
                             void *functions, void **handle) {
    enum { MAX_LIBRARY_BYTES = 256 << 20 }; /* libclang, with all that it needs */
    if (open_library(library, handle) == OK && find_functions(*handle, list, functions) == OK)
        return OK;
    if (!*handle && !can_allocate(MAX_LIBRARY_BYTES))
        return FAIL(SYSTEM_ERROR, "out of memory for %s (%s)", library->soname, failure_message());
    return FAIL(UNAVAILABLE,
                "cannot load %s (%s); install it (Debian and Ubuntu: apt install %s), or put its "
                "folder in LD_LIBRARY_PATH",
                library->soname, failure_message(), library->package);
}
