/* Loads the kernel libraries that the user names, and makes operations from them. */
#include "integrations/libraries.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/failure.h"

enum { LARGE_BATCH = 4096 };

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

bool libraries_bind(const library_list_t *list, size_t first, const opscope_matrix *matrix,
                    const operation_request_t *request, operation_t *out) {
    *out = (operation_t){0};
    const opscope_device device = {
        .size = sizeof device, .threads = request->threads, .io_types = 1u << request->io_type};
    const opscope_op_options options = {.size = sizeof options,
                                        .libraries = list->tables + first,
                                        .library_count = list->count - first,
                                        .activations = request->activations,
                                        .device = &device,
                                        .indexes_rows = request->indexes_rows};
    if (opscope_op_create(matrix, &options, &out->op) != OPSCOPE_OK)
        return false;
    opscope_info info = {.size = sizeof info};
    for (size_t m = 1; m <= LARGE_BATCH; m *= 2)
        out->is_tuned |= opscope_describe(out->op, m, &info) == OPSCOPE_OK && !info.is_open;
    out->arch = info.arch;
    out->activations = info.activations;
    if (out->arch && strcmp(out->arch, "portable") != 0)
        return true;
    opscope_op_destroy(out->op);
    *out = (operation_t){0};
    return false;
}

bool libraries_bind_any(const library_list_t *list, const opscope_matrix *matrix,
                        const operation_request_t *request, operation_t *out) {
    return libraries_bind(list, 0, matrix, request, out) ||
           libraries_bind(list, list->count - 1, matrix, request, out);
}
