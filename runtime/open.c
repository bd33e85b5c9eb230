/* Opens and closes models, linked in or found at run time. */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/cpu.h"
#include "runtime/plans.h"

static opscope_status check_opening(const opscope_kernel_table *kernels, const void *weights,
                                    opscope_model **model) {
    if (model)
        *model = NULL;
    if (!kernels || !weights || !model)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a null pointer was given to open");
    return opscope_check_table(kernels);
}

/* Takes over `weights`. */
static opscope_status create_model(const opscope_kernel_table *kernels, weights_file_t *weights,
                                   opscope_model **model) {
    *model = malloc(sizeof **model);
    if (!*model) {
        opscope_weights_close(weights);
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    }
    **model = (opscope_model){.kernels = kernels, .weights = *weights};
    return OPSCOPE_OK;
}

opscope_status opscope_open(const opscope_kernel_table *kernels, const char *weights_path,
                            opscope_model **model) {
    weights_file_t weights;
    OPSCOPE_TRY(check_opening(kernels, weights_path, model));
    OPSCOPE_TRY(opscope_weights_open(weights_path, &weights));
    return create_model(kernels, &weights, model);
}

opscope_status opscope_open_memory(const opscope_kernel_table *kernels, const void *weights,
                                   size_t size, opscope_model **model) {
    weights_file_t borrowed;
    OPSCOPE_TRY(check_opening(kernels, weights, model));
    OPSCOPE_TRY(opscope_weights_borrow(weights, size, &borrowed));
    return create_model(kernels, &borrowed, model);
}

/* If a name has characters that a C identifier cannot, a suffix has a letter for each hyphen, dot
 * and underscore: a_b gives a_b_kernels, a-b gives a_b_kernels_h and a.b gives a_b_kernels_d. So no
 * two names share a symbol, and a linker cannot take one bundle's kernels for another's. */
void opscope_table_symbol(const char *name, size_t name_length, char *symbol, size_t size) {
    static const char marks[] = "-._", letters[] = "hdu";
    char identifier[NAME_MAX + 1] = "", lost[NAME_MAX + 2] = "_";
    for (size_t i = 0, count = 1; i < name_length && i < NAME_MAX; i++) {
        const char *mark = strchr(marks, name[i]);
        identifier[i] = *(mark ? "_" : name + i);
        if (mark)
            lost[count++] = letters[mark - marks];
    }
    const bool is_plain = !strpbrk(lost, "hd") && name[0] != '_'; /* 7b takes _7b */
    snprintf(symbol, size, "%s%s_kernels%s", name[0] >= '0' && name[0] <= '9' ? "_" : "",
             identifier, is_plain ? "" : lost);
}

/* dlopen returns a library that is already loaded under the same path, even if the file has since
 * been replaced. So the file's inode and device are encoded in the path, one bit per "./" or
 * "/". */
static void *load_by_identity(const char *path) {
    struct stat file_stat = {0};
    stat(path, &file_stat);
    char unique[PATH_MAX + 2 * 64];
    const char *file_name = strrchr(path, '/') + 1;
    char *end = mempcpy(unique, path, (size_t)(file_name - path));
    for (uint64_t bits = file_stat.st_ino ^ (uint64_t)file_stat.st_dev << 32; bits; bits /= 2)
        end = stpcpy(end, bits % 2 ? "./" : "/");
    memcpy(end, file_name, strlen(file_name) + 1);
    return dlopen(unique, RTLD_NOW | RTLD_LOCAL);
}

/* dlopen would expand $LIB, $ORIGIN and $PLATFORM, and so load from another folder. */
static void *load_library(const char *path) {
    if (!strchr(path, '$'))
        return load_by_identity(path);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    char alias[32];
    snprintf(alias, sizeof alias, "/proc/self/fd/%d", descriptor);
    void *library = load_by_identity(alias);
    if (descriptor >= 0)
        close(descriptor);
    return library;
}

/* The CPU family of a library that was built for another one, which dlopen would report as missing.
 * Otherwise NULL. */
static const char *foreign_cpu_family(const char *path) {
    Elf64_Ehdr header;
    FILE *file = fopen(path, "re");
    const bool was_read = file && fread(&header, sizeof header, 1, file) == 1;
    if (file)
        fclose(file);
    const bool is_x86 = opscope_cpu_features() & OPSCOPE_CPU_X86_64;
    if (!was_read || header.e_machine != (is_x86 ? EM_AARCH64 : EM_X86_64))
        return NULL;
    return is_x86 ? "aarch64" : "x86_64";
}

/* Closes the library if it has no table. */
static opscope_status find_table(void *library, const char *path,
                                 const opscope_kernel_table **kernels) {
    const char *name = strrchr(path, '/') + 1 + strlen(KERNEL_LIBRARY_PREFIX);
    char symbol[2 * NAME_MAX + 16];
    opscope_table_symbol(name, strlen(name) - strlen(KERNEL_LIBRARY_SUFFIX), symbol, sizeof symbol);
    *kernels = dlsym(library, symbol);
    if (*kernels)
        return OPSCOPE_OK;
    dlclose(library);
    return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%.512s lacks %s; was it renamed?", path, symbol);
}

static opscope_status load_checked_library(const char *folder, void **library,
                                           const opscope_kernel_table **kernels) {
    char file_name[NAME_MAX + 1], path[PATH_MAX];
    OPSCOPE_TRY(opscope_find_kernel_library(folder, file_name));
    OPSCOPE_TRY(opscope_check_library(folder, file_name));
    snprintf(path, sizeof path, "%s/lib/%s", folder, file_name);
    const char *family = foreign_cpu_family(path);
    if (family)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "%s is for %s CPUs; use it on one, or generate it again here", folder,
                            family);
    *library = load_library(path);
    if (!*library)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "cannot load the kernels: %s", dlerror());
    return find_table(*library, path, kernels);
}

opscope_status opscope_load_table(const char *folder, const opscope_kernel_table **kernels) {
    if (kernels)
        *kernels = NULL;
    if (!folder || !kernels)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a null pointer was given to load");
    void *library;
    return load_checked_library(folder, &library, kernels);
}

opscope_status opscope_open_library(const char *folder, const char *weights_path,
                                    opscope_model **model) {
    if (model)
        *model = NULL;
    if (!folder || !weights_path || !model)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a null pointer was given to open");
    void *library;
    const opscope_kernel_table *kernels;
    OPSCOPE_TRY(load_checked_library(folder, &library, &kernels));
    const opscope_status status = opscope_open(kernels, weights_path, model);
    if (status == OPSCOPE_OK)
        (*model)->library = library;
    else
        dlclose(library);
    return status;
}

opscope_status opscope_open_bundle(const char *folder, opscope_model **model) {
    char weights_path[PATH_MAX]; /* a folder that is too long for it is refused */
    snprintf(weights_path, sizeof weights_path, "%s/" WEIGHTS_FILE_NAME, folder ? folder : "");
    return opscope_open_library(folder, weights_path, model);
}

void opscope_close(opscope_model *model) {
    if (!model)
        return;
    opscope_weights_close(&model->weights);
    if (model->library)
        dlclose(model->library);
    free(model);
}

_Static_assert(
    OPSCOPE_TABLE_VERSION == 4 && sizeof(opscope_step) == 304 && sizeof(opscope_plan) == 96 &&
        sizeof(opscope_module) == 32,
    "a table whose structs have grown needs a new version, and the old ones reading with care");
