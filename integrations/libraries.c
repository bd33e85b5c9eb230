/* Loads the kernel libraries that the user names. */
#include "integrations/libraries.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/failure.h"

extern const opscope_kernel_table builtin_kernels;

opscope_status libraries_insert(library_list_t *list, size_t position, const char *folder) {
    const opscope_kernel_table *table;
    OPSCOPE_TRY(opscope_load_table(folder, &table));
    for (size_t i = 0; i < list->count; i++)
        if (list->tables[i] == table)
            return OPSCOPE_OK;
    if (list->count > MAX_TUNED_LIBRARIES)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "there may be at most %d folders",
                            MAX_TUNED_LIBRARIES);
    for (size_t i = list->count++; i > position; i--)
        list->tables[i] = list->tables[i - 1];
    list->tables[position] = table;
    return OPSCOPE_OK;
}

void libraries_load(library_list_t *list, void (*warn)(const char *format, ...)) {
    *list = (library_list_t){1, {&builtin_kernels}};
    const char *setting = getenv("OPSCOPE_KERNELS");
    char *folders = setting ? strdup(setting) : NULL;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (*folder && libraries_insert(list, list->count - 1, folder) != OPSCOPE_OK)
            warn("ignoring %s in OPSCOPE_KERNELS: %s", folder, opscope_last_error());
    free(folders);
}
