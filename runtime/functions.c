/* Fills a struct of function pointers by dlsym. */
#include "runtime/functions.h"

#include <dlfcn.h>
#include <string.h>

const char *opscope_find_functions(void *library, const library_function_t *list, void *functions) {
    for (; list->name; list++) {
        const void *address = dlsym(library, list->name);
        if (!address)
            break;
        memcpy((char *)functions + list->offset, (const void *)&address, sizeof address);
    }
    return list->name;
}
