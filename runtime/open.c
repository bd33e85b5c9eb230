/* Opens and closes models, linked in or found at run time. */
#include <dirent.h>
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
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
static opscope_status create_model(const opscope_kernel_table *kernels, weights_file *weights,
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
    weights_file weights;
    OPSCOPE_TRY(check_opening(kernels, weights_path, model));
    OPSCOPE_TRY(opscope_weights_open(weights_path, &weights));
    return create_model(kernels, &weights, model);
}

opscope_status opscope_open_memory(const opscope_kernel_table *kernels, const void *weights,
                                   size_t size, opscope_model **model) {
    weights_file borrowed;
    OPSCOPE_TRY(check_opening(kernels, weights, model));
    OPSCOPE_TRY(opscope_weights_borrow(weights, size, &borrowed));
    return create_model(kernels, &borrowed, model);
}

/* Where making an identifier of a name loses something, a letter follows for each hyphen, dot and
 * underscore: a_b gives a_b_kernels, a-b a_b_kernels_h and a.b a_b_kernels_d. So no two names share
 * a symbol, and a linker cannot take one bundle's kernels for another's. */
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

enum { SYMBOL_SIZE = 2 * NAME_MAX + 16 };

/* Finds lib/libopscope-NAME.so. */
static opscope_status find_library(const char *folder, char path[PATH_MAX],
                                   char symbol[SYMBOL_SIZE]) {
    static const char prefix[] = "libopscope-", suffix[] = ".so";
    if (strlen(folder) + NAME_MAX + sizeof "/lib/" > PATH_MAX)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "the bundle's path is too long");
    snprintf(path, PATH_MAX, "%s/lib", folder);
    DIR *directory = opendir(path);
    if (!directory)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE,
                            "%s is not a bundle or a kernel library: cannot open %s: %s", folder,
                            path, strerror(errno));
    int found = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *dot = strrchr(entry->d_name, '.');
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0 || !dot ||
            strcmp(dot, suffix) != 0 || strcmp(entry->d_name, "libopscope-" PACKER_NAME ".so") == 0)
            continue;
        const char *name = entry->d_name + strlen(prefix);
        opscope_table_symbol(name, (size_t)(dot - name), symbol, SYMBOL_SIZE);
        snprintf(path, PATH_MAX, "%s/lib/%s", folder, entry->d_name);
        found++;
    }
    closedir(directory);
    if (found != 1)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE,
                            "%s is not a bundle: it has %d files like lib/libopscope-NAME.so",
                            folder, found);
    return OPSCOPE_OK;
}

/* dlopen returns a library that is already loaded under the same path, even if the file has since
 * been replaced. So the path is made to spell the file's identity, in "./" and "/". */
static void *load_afresh(const char *path) {
    struct stat facts = {0};
    stat(path, &facts);
    char unique[PATH_MAX + 2 * 64];
    const char *file_name = strrchr(path, '/') + 1;
    char *end = mempcpy(unique, path, (size_t)(file_name - path));
    for (uint64_t bits = facts.st_ino ^ (uint64_t)facts.st_dev << 32; bits; bits /= 2)
        end = stpcpy(end, bits % 2 ? "./" : "/");
    memcpy(end, file_name, strlen(file_name) + 1);
    return dlopen(unique, RTLD_NOW | RTLD_LOCAL);
}

/* dlopen would expand $LIB, $ORIGIN and $PLATFORM, and so load from another folder. */
static void *load_library(const char *path) {
    if (!strchr(path, '$'))
        return load_afresh(path);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    char alias[32];
    snprintf(alias, sizeof alias, "/proc/self/fd/%d", descriptor);
    void *library = load_afresh(alias);
    if (descriptor >= 0)
        close(descriptor);
    return library;
}

/* The family of a library that is not for this one, which dlopen would report as missing. */
static const char *other_family(const char *path) {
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

opscope_status opscope_open_library(const char *folder, const char *weights_path,
                                    opscope_model **model) {
    if (model)
        *model = NULL;
    if (!folder || !weights_path || !model)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a null pointer was given to open");
    char path[PATH_MAX], symbol[SYMBOL_SIZE];
    opscope_status status = find_library(folder, path, symbol);
    if (status != OPSCOPE_OK)
        return status;
    const char *family = other_family(path);
    if (family)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "%s is for %s CPUs; use it on one, or generate it again here", folder,
                            family);
    void *library = load_library(path);
    if (!library)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "cannot load the kernels: %s", dlerror());

    const opscope_kernel_table *kernels = dlsym(library, symbol);
    if (kernels)
        status = opscope_open(kernels, weights_path, model);
    else
        status = OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "%.512s lacks %s; was it renamed?", path, symbol);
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
    OPSCOPE_TABLE_VERSION == 3 && sizeof(opscope_step) == 216 && sizeof(opscope_plan) == 88 &&
        sizeof(opscope_module) == 32,
    "a table whose structs have grown needs a new version, and the old ones reading with care");
