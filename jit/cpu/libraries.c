/* Loads the libLLVM and libclang that configure found. */
#include "jit/cpu/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/files.h"
#include "config.h"
#include "runtime/functions.h"

llvm_functions llvm;
libclang_functions libclang;

typedef struct {
    const char *soname, *package; /* Debian's, without the version at its end */
    const library_function *list;
    void *functions;
    void (*initialize)(void *handle); /* may be NULL */
    bool is_loaded;
} library;

/* LLVM's own functions for this are inline. A family that it was built without is passed over, and
 * refused when a kernel names it. */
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

static status open_library(library *self) {
    path in_folder;
    TRY(path_printf(&in_folder, "%s/%s", LLVM_LIBDIR, self->soname));
    void *handle = dlopen(self->soname, RTLD_NOW | RTLD_LOCAL);
    if (!handle && access(in_folder.text, F_OK) == 0) /* or else the first error says more */
        handle = dlopen(in_folder.text, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return FAIL(UNAVAILABLE, "%s", dlerror());
    const char *missing = opscope_find_functions(handle, self->list, self->functions);
    if (missing)
        return FAIL(UNAVAILABLE, "it lacks %s", missing);
    if (self->initialize)
        self->initialize(handle);
    self->is_loaded = true;
    return OK;
}

static status load(library *self) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const status outcome = self->is_loaded ? OK : open_library(self);
    pthread_mutex_unlock(&lock);
    if (outcome == OK)
        return OK;
    return FAIL(UNAVAILABLE,
                "cannot load %s (%s); install it (Debian and Ubuntu: apt install %s%d), or put its "
                "folder in LD_LIBRARY_PATH",
                self->soname, failure_message(), self->package, LLVM_MAJOR_VERSION);
}

#define LLVM_ROW(name) {"LLVM" #name, offsetof(llvm_functions, name)},
#define LIBCLANG_ROW(name) {"clang_" #name, offsetof(libclang_functions, name)},

status load_libllvm(void) {
    static const library_function list[] = {EACH_LLVM_FUNCTION(LLVM_ROW){0}};
    static library self = {LLVM_SONAME, "libllvm", list, &llvm, .initialize = initialize_targets};
    return load(&self);
}

status load_libclang(void) {
    static const library_function list[] = {EACH_LIBCLANG_FUNCTION(LIBCLANG_ROW){0}};
    static library self = {LIBCLANG_SONAME, "libclang1-", list, .functions = &libclang};
    return load(&self);
}
