/* Finds NVRTC and calls it. */
#include "jit/cuda/nvrtc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "jit/cuda/toolkit.h"
#include "runtime/functions.h"

/* Values of nvrtcResult. */
enum { INVALID_OPTION = 5, COMPILATION_FAILED = 6 };
enum { FIRST_WITH_FP8 = 12040, FIRST_WITH_CACHE = 12090, MAX_FLAGS = 32 };

typedef int size_getter_t(void *program, size_t *size);
typedef int content_getter_t(void *program, char *content);

typedef struct {
    int (*get_version)(int *major, int *minor);
    const char *(*describe_error)(int result);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*destroy)(void **program);
    int (*compile)(void *program, int flag_count, const char *const *flags);
    size_getter_t *log_size, *ptx_size, *cubin_size;
    content_getter_t *log, *ptx, *cubin;
    void *library;
    unsigned version;
    char message[1024]; /* why NVRTC could not be loaded */
} compiler_t;

static const library_function_t compiler_functions[] = {
    {"nvrtcVersion", offsetof(compiler_t, get_version)},
    {"nvrtcGetErrorString", offsetof(compiler_t, describe_error)},
    {"nvrtcCreateProgram", offsetof(compiler_t, create)},
    {"nvrtcDestroyProgram", offsetof(compiler_t, destroy)},
    {"nvrtcCompileProgram", offsetof(compiler_t, compile)},
    {"nvrtcGetProgramLogSize", offsetof(compiler_t, log_size)},
    {"nvrtcGetPTXSize", offsetof(compiler_t, ptx_size)},
    {"nvrtcGetCUBINSize", offsetof(compiler_t, cubin_size)},
    {"nvrtcGetProgramLog", offsetof(compiler_t, log)},
    {"nvrtcGetPTX", offsetof(compiler_t, ptx)},
    {"nvrtcGetCUBIN", offsetof(compiler_t, cubin)},
    {0}};

static compiler_t nvrtc;

static const char *library_path(void) {
    Dl_info symbol_info;
    return dladdr(dlsym(nvrtc.library, "nvrtcVersion"), &symbol_info) ? symbol_info.dli_fname : "";
}

/* NVRTC loads its builtins by name, which fails when they are off the dynamic linker's path. */
static void load_builtins(int major, int minor) {
    const char *library = library_path(), *slash = strrchr(library, '/');
    path_t builtins;
    if (slash && path_printf(&builtins, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library),
                             library, major, minor) == OK)
        dlopen(builtins.text, RTLD_NOW | RTLD_LOCAL);
}

static status_t open_library(void) {
    const char *chosen = getenv("OPSCOPE_NVRTC");
    const bool is_chosen = chosen && *chosen;
    nvrtc.library =
        is_chosen ? dlopen(chosen, RTLD_NOW | RTLD_LOCAL) : open_toolkit_library("nvrtc");
    if (!nvrtc.library)
        return is_chosen ? FAIL(UNAVAILABLE, "OPSCOPE_NVRTC: %s", dlerror())
                         : FAIL(UNAVAILABLE, "neither libnvrtc.so.13 nor .12 was found");
    const char *missing = opscope_find_functions(nvrtc.library, compiler_functions, &nvrtc);
    if (missing)
        return FAIL(UNAVAILABLE, "%s lacks %s", is_chosen ? chosen : library_path(), missing);
    int major = 0, minor = 0;
    nvrtc.get_version(&major, &minor);
    nvrtc.version = (unsigned)(1000 * major + 10 * minor);
    if (nvrtc.version < FIRST_WITH_FP8)
        return FAIL(UNAVAILABLE, "%s is %d.%d, and 12.4 or later is needed", library_path(), major,
                    minor);
    load_builtins(major, minor);
    return OK;
}

static void load_once(void) {
    if (open_library() != OK)
        snprintf(nvrtc.message, sizeof nvrtc.message, "%s", failure_message());
}

static status_t load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (!nvrtc.message[0])
        return OK;
    return FAIL(UNAVAILABLE,
                "the cuda target needs NVRTC (%s); get it from the CUDA toolkit, with pip install "
                "'nvidia-cuda-nvrtc==13.0.*' (nvidia-cuda-nvrtc-cu12 for a driver for CUDA 12), or "
                "with conda install -c conda-forge cuda-nvrtc. OPSCOPE_NVRTC "
                "may name the library",
                nvrtc.message);
}

/* Patch releases report the same version, so the identity is a digest of the library's bytes. */
status_t nvrtc_identify(digest_t *identity, unsigned *version) {
    TRY(load());
    SCOPED(file_unmap) mapped_file_t content = {0};
    TRY(file_map(library_path(), &content));
    *identity = digest_of(content.bytes, content.size);
    *version = nvrtc.version;
    return OK;
}

static status_t read_output(void *program, size_getter_t *get_size, content_getter_t *get,
                            buffer_t *out) {
    size_t size = 0;
    int result = get_size(program, &size);
    char *bytes = buffer_extend(out, size);
    TRY(buffer_status(out));
    if (result == 0 && size)
        result = get(program, bytes);
    return result ? FAIL(SYSTEM_ERROR, "NVRTC failed: %s", nvrtc.describe_error(result)) : OK;
}

static void destroy_program(void **program) {
    if (*program)
        nvrtc.destroy(program);
}

status_t nvrtc_compile(const char *source, const char *const *flags, nvrtc_output_t *out) {
    TRY(load());
    out->version = nvrtc.version;
    /* --minimal, new in 12.4 like fp8, skips built-ins that no kernel uses. */
    const char *all[MAX_FLAGS] = {"--ptxas-options=-v", "--minimal"};
    int count = 2;
    /* A hit in NVRTC's own cache skips ptxas and its resource report, and that cache starts the
     * driver. */
    if (nvrtc.version >= FIRST_WITH_CACHE)
        all[count++] = "--no-cache";
    while (*flags && count < MAX_FLAGS)
        all[count++] = *flags++;

    SCOPED(destroy_program) void *program = NULL;
    int result = nvrtc.create(&program, source, "kernel.cu", 0, NULL, NULL);
    if (result != 0)
        return FAIL(SYSTEM_ERROR, "NVRTC failed: %s", nvrtc.describe_error(result));
    result = nvrtc.compile(program, count, all);
    TRY(read_output(program, nvrtc.log_size, nvrtc.log, &out->log));
    if (result == COMPILATION_FAILED)
        return FAIL(CHECK_FAILED, "it does not compile: %s", buffer_text(&out->log));
    if (result != 0)
        return FAIL(UNAVAILABLE, "NVRTC %u.%u failed (%s)%s: %s", nvrtc.version / 1000,
                    nvrtc.version % 1000 / 10, nvrtc.describe_error(result),
                    result == INVALID_OPTION ? "; it may be too old for this --arch" : "",
                    buffer_text(&out->log));
    TRY(read_output(program, nvrtc.ptx_size, nvrtc.ptx, &out->ptx));
    return read_output(program, nvrtc.cubin_size, nvrtc.cubin, &out->cubin);
}

void nvrtc_output_free(nvrtc_output_t *output) {
    buffer_free(&output->cubin);
    buffer_free(&output->ptx);
    buffer_free(&output->log);
}
