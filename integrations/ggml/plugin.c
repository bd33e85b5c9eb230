/* The ways in: ggml_backend_load calls ggml_backend_init, and LD_PRELOAD runs a constructor. Either
 * puts the plug-in's buffer type first among the CPU's extra ones, where ggml's own repacking is.
 * The graph then stays in one piece, on ggml's threads. */
#include <dlfcn.h>
#include <pthread.h>

#include "integrations/ggml/buffer.h"
#include "integrations/ggml/hooks.h"
#include "integrations/ggml/kernels.h"

/* ggml copies its list for the first model that asks, and later models get that copy. */
static bool is_offered_to_models(ggml_backend_reg_t cpu) {
    const ggml_backend_dev_get_extra_bufts_t get_types =
        (ggml_backend_dev_get_extra_bufts_t)host.ggml_backend_reg_get_proc_address(
            cpu, "ggml_backend_dev_get_extra_bufts");
    return get_types && get_types(buffer_type.device)[0] == &buffer_type;
}

static bool install(ggml_backend_reg_t cpu) {
    if (!host_connect(cpu))
        return false;
    buffer_type.device = host.ggml_backend_reg_dev_get(cpu, 0);
    if (!hooks_add(host.extra_buffer_types, &buffer_type)) {
        say("not in use: another copy of the plug-in is loaded already");
        return false;
    }
    if (!is_offered_to_models(cpu)) {
        hooks_remove(host.extra_buffer_types);
        say("not in use: it was loaded too late; load the plug-in before the first model");
        return false;
    }
    kernels_load();
    return true;
}

static bool install_once(ggml_backend_reg_t cpu) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool was_tried, is_installed;
    pthread_mutex_lock(&lock);
    if (!was_tried)
        is_installed = install(cpu);
    was_tried = true;
    pthread_mutex_unlock(&lock);
    return is_installed;
}

static const char *get_name(ggml_backend_reg_t reg) {
    (void)reg;
    return "opscope";
}

static size_t get_device_count(ggml_backend_reg_t reg) {
    (void)reg;
    return 0;
}

__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void);

ggml_backend_reg_t ggml_backend_init(void) {
    static struct ggml_backend_reg reg = {
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {.get_name = get_name, .get_device_count = get_device_count}};
    ggml_backend_reg_t cpu = host_find_cpu(__builtin_return_address(0));
    if (!cpu)
        say("not in use: it needs ggml's CPU back end to be loaded first, as a shared library");
    return cpu && install_once(cpu) ? &reg : NULL;
}

/* Only a library that is preloaded, or linked in, is among the program's own when it starts. A
 * program that has no CPU back end yet will load its back ends later, and so is told of this one.
 */
__attribute__((constructor)) static void install_if_preloaded(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_info own, global;
    if (!dladdr(&buffer_type, &own) || !dladdr(dlsym(program, "ggml_backend_init"), &global) ||
        global.dli_fbase != own.dli_fbase)
        return;
    ggml_backend_reg_t cpu = host_find_cpu(NULL);
    if (cpu)
        install_once(cpu);
    else if (dlsym(program, "ggml_graph_compute"))
        say("not in use: the plug-in was built for ggml " GGML_SOURCE_VERSION
            ", and this is a much older ggml or a fork of one");
    else
        setenv("GGML_BACKEND_PATH", own.dli_fname, false);
}
