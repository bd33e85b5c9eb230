/* Looks where toolkits, conda and pip put libraries. */
#include "jit/cuda/toolkit.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>

#include "base/files.h"
#include "config.h"
#include "runtime/cuda_driver.h"

static void *open_first_match(const path_t *pattern) {
    glob_t matches = {0};
    void *library = NULL;
    glob(pattern->text, 0, NULL, &matches);
    for (size_t i = 0; !library && i < matches.gl_pathc; i++)
        library = dlopen(matches.gl_pathv[i], RTLD_NOW | RTLD_LOCAL);
    globfree(&matches);
    return library;
}

/* `root` may be a toolkit, a conda or Python environment, or where pip installs for a user. */
static void *open_under(const char *root, const char *name) {
    static const char *const folders[] = {"lib64", "lib", "lib/python3*/site-packages/nvidia/*/lib",
                                          ".local/lib/python3*/site-packages/nvidia/*/lib"};
    void *library = NULL;
    path_t pattern;
    for (size_t i = 0; root && *root && !library && i < COUNT_OF(folders); i++)
        if (path_printf(&pattern, "%s/%s/%s", root, folders[i], name) == OK)
            library = open_first_match(&pattern);
    return library;
}

void *open_toolkit_library(const char *stem) {
    const char *const roots[] = {getenv("CUDA_HOME"),   getenv("CUDA_PATH"), getenv("CONDA_PREFIX"),
                                 getenv("VIRTUAL_ENV"), CUDA_ROOTS,          "/usr/local/cuda",
                                 "/opt/cuda",           getenv("HOME")};
    void *library = NULL;
    /* CUDA 13's output does not load on a driver for 12, but CUDA 12's loads on both. */
    cuda_driver_t driver;
    const bool is_old = opscope_cuda_load(NULL, &driver) == OPSCOPE_OK && driver.version < 13000;
    for (int i = 0; !library && i < 2; i++) {
        char name[64];
        snprintf(name, sizeof name, "lib%s.so.%d", stem, is_old ? 12 + i : 13 - i);
        library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
        for (size_t j = 0; !library && j < COUNT_OF(roots); j++)
            library = open_under(roots[j], name);
    }
    return library;
}
