/* Loads the libLLVM and libclang that configure found. */
#include "jit/cpu/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/shared_library.h"
#include "config.h"

llvm_functions_t llvm;
libclang_functions_t libclang;

typedef struct {
    const char *soname, *package; /* Debian's, without the version at its end */
    const library_function_t *list;
    void *functions;
    void (*initialize)(void *handle); /* may be NULL */
    bool is_loaded;
} library_t;

/* LLVM's own functions for this are inline, so dlsym cannot find them. A CPU family that LLVM was
 * built without is skipped, and refused when a kernel needs it. */
static void initialize_targets(void *handle) {
    static const char *const families[] = {"X86", "AArch64"};
    static const char *const parts[] = {"TargetInfo", "Target", "TargetMC", "AsmPrinter",
                                        "AsmParser"};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (size_t j = 0; j < COUNT_OF(parts); j++) {
            char name[64];
            snprintf(name, sizeof name, "LLVMInitialize%s%s", families[i], parts[j]);
            void (*initialize)(void) = dlsym(handle, name);
            if (initialize)
                initialize();
        }
    }
}

static status_t open_library(library_t *library) {
    char package[32];
    snprintf(package, sizeof package, "%s%d", library->package, LLVM_MAJOR_VERSION);
    const shared_library_t file = {library->soname, LLVM_LIBDIR, package, .is_global = false};
    void *handle;
    TRY(shared_library_load(&file, library->list, library->functions, &handle));
    if (library->initialize)
        library->initialize(handle);
    library->is_loaded = true;
    return OK;
}

static status_t load(library_t *library) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const status_t outcome = library->is_loaded ? OK : open_library(library);
    pthread_mutex_unlock(&lock);
    return outcome;
}

#define LLVM_ENTRY(name) {"LLVM" #name, offsetof(llvm_functions_t, name)},
#define LIBCLANG_ENTRY(name) {"clang_" #name, offsetof(libclang_functions_t, name)},

status_t load_libllvm(void) {
    static const library_function_t list[] = {EACH_LLVM_FUNCTION(LLVM_ENTRY){0}};
    static library_t library = {LLVM_SONAME, "libllvm", list, &llvm,
                                .initialize = initialize_targets};
    return load(&library);
}

status_t load_libclang(void) {
    static const library_function_t list[] = {EACH_LIBCLANG_FUNCTION(LIBCLANG_ENTRY){0}};
    static library_t library = {LIBCLANG_SONAME, "libclang1-", list, .functions = &libclang};
    return load(&library);
}
