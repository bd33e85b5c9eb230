/* Turns --target, --arch and --device into tuners. */
#include "pipeline/tuning_context.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "config.h"
#include "jit/cpu/linker.h"
#include "tuner/search/selftests.h"

static const backend_t *const backends[TARGET_COUNT] = {
    [OPSCOPE_CPU] = &cpu_backend,
    [OPSCOPE_CUDA] = &cuda_backend,
#ifdef WITH_VULKAN
    [OPSCOPE_VULKAN] = &vulkan_backend,
#endif
};

const backend_t *backend_of(const target_t *target) {
    return backends[target->platform->target];
}

status_t tuning_context_open(const tuning_options_t *options, tuning_context_t *out) {
    const text_list_t *names = &options->targets;
    out->targets[OPSCOPE_CPU] = names->count ? NULL : &cpu_target;
    for (size_t i = 0; i < names->count; i++) {
        const target_t *target;
        TRY(target_find(names->items[i], &target));
        out->targets[target->platform->target] = target;
    }
    return cache_open(options->cache_folder, &out->cache);
}

static status_t require_known(const target_t *const *targets, const char *name) {
    short_name_t known = {0};
    for (size_t i = 0; i < TARGET_COUNT; i++) {
        if (!targets[i])
            continue;
        if (strcmp(name, "native") == 0 || target_architecture(targets[i], name))
            return OK;
        for (const architecture_t *arch = targets[i]->generator->architectures; arch->name; arch++)
            if (target_architecture(targets[i], arch->name) == arch)
                name_append(&known, "%s, ", arch->name);
    }
    return FAIL(BAD_INPUT, "unknown architecture '%s' for this --target; use one of %snative", name,
                known.text);
}

static bool is_listed(const char *const *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return true;
    return false;
}

/* The one family of the CPU architectures that are named. "portable" goes with either. */
static status_t choose_family(const text_list_t *names, const cpu_family_t **out) {
    const char *deciding_name = NULL;
    *out = cpu_family_of(0);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const architecture_t *arch = target_architecture(&cpu_target, name);
        if (arch ? is_portable(arch) : strcmp(name, "native") != 0)
            continue;
        const cpu_family_t *family = cpu_family_of(arch ? arch->features : 0);
        if (deciding_name && family != *out)
            return FAIL(BAD_INPUT,
                        "--arch: %s is for %s and %s for %s, and no program can link both; make a "
                        "bundle for each",
                        deciding_name, (*out)->name, name, family->name);
        deciding_name = name;
        *out = family;
    }
    path_t linker;
    return (*out)->is_host ? OK
                           : with_context("a bundle for another family needs LLVM's linker",
                                          link_tool_find(LINKER, true, &linker));
}

/* A target and its hardware, which has no name if there is none. */
typedef struct {
    const tuning_options_t *options;
    const target_t *target;
    const compiler_info_t *compiler;
    device_t hardware;
    char absence_reason[256];   /* why there is no hardware */
    const cpu_family_t *family; /* that the bundle is for */
} target_host_t;

static bool runs_natively(const target_host_t *host, const architecture_t *arch) {
    return host->hardware.name[0] &&
           host->target->platform->supports(&host->hardware, arch->features);
}

static bool compiles(const target_host_t *host, const architecture_t *arch) {
    return !(arch->features & host->compiler->missing_features);
}

static bool is_selected(const target_host_t *host, const text_list_t *names,
                        const architecture_t *candidate) {
    if (candidate->cpu && candidate->cpu->family != host->family)
        return false;
    if (is_listed(names->items, names->count, candidate->name))
        return true;
    const architecture_t *best = NULL;
    bool any_is_named = false;
    for (const architecture_t *arch = host->target->generator->architectures; arch->name; arch++) {
        any_is_named |= is_listed(names->items, names->count, arch->name);
        if (!best && runs_natively(host, arch) && compiles(host, arch))
            best = arch;
    }
    if (any_is_named && !is_listed(names->items, names->count, "native"))
        return false;
    return best ? candidate == best
                : is_listed(host->target->common_architectures,
                            COUNT_OF(host->target->common_architectures), candidate->name);
}

static bool find_other_hardware(const target_host_t *host, const architecture_t *arch,
                                device_t *out) {
    const platform_t *platform = host->target->platform;
    for (size_t number = 0; platform->find_device(number, host->options->threads, out) == OK;
         number++)
        if (!out->is_software && platform->supports(out, arch->features))
            return true;
    return false;
}

/* `why` says why nothing here can run the architecture's kernels. */
static status_t use_no_device(const target_host_t *host, const architecture_t *arch,
                              const char *why, device_t *out) {
    const required_verification_t required = host->options->required_verification;
    if (required == REQUIRE_DEFAULT && !host->target->platform->allows_unverified)
        return FAIL(
            UNAVAILABLE,
            "the %s kernels cannot be verified: %s. To ship kernels that never ran, add "
            "--require-verified none, and run opscope-run --verify where they are to be used",
            arch->name, why);
    if (required == REQUIRE_DEVICE || required == REQUIRE_ANY)
        return FAIL(UNAVAILABLE, "--require-verified: the %s kernels cannot be verified: %s",
                    arch->name, why);
    if (!host->options->builds_nothing)
        log_warning("the %s kernels will be compiled, but neither verified nor tuned: %s. Run "
                    "opscope-run --verify where they are to be used",
                    arch->name, why);
    *out = (device_t){.shared_bytes = SIZE_MAX, .is_absent = true};
    return OK;
}

static status_t find_other_device(const target_host_t *host, const architecture_t *arch,
                                  device_t *out) {
    const platform_t *platform = host->target->platform;
    char why[MESSAGE_SIZE];
    const size_t length =
        (size_t)snprintf(why, sizeof why, host->hardware.name[0] ? "%s cannot run them" : "%s",
                         host->hardware.name[0] ? host->hardware.name : host->absence_reason);
    if (find_other_hardware(host, arch, out)) {
        if (!host->options->builds_nothing)
            log_info("the %s kernels go to device %zu, %s, because %s", arch->name, out->number,
                     out->name, why);
        return OK;
    }
    if (platform->find_emulator && host->options->required_verification != REQUIRE_DEVICE) {
        if (platform->find_emulator(arch->features, out) == OK &&
            backend_check_emulated(backend_of(host->target)) == OK)
            return OK;
        snprintf(why + length, sizeof why - length, ", and %s", failure_message());
    }
    return use_no_device(host, arch, why, out);
}

static status_t choose_device(const target_host_t *host, const architecture_t *arch,
                              device_t *out) {
    const platform_t *platform = host->target->platform;
    const required_verification_t required = host->options->required_verification;
    *out = host->hardware;
    if (runs_natively(host, arch))
        return OK;
    if (platform->may_be_absent)
        return find_other_device(host, arch, out);
    if (required == REQUIRE_DEVICE && out->name[0])
        return FAIL(UNAVAILABLE, "--require-verified device: %s cannot run %s kernels", out->name,
                    arch->name);
    if (required == REQUIRE_DEVICE)
        return FAIL(UNAVAILABLE, "--require-verified device needs a GPU, and %s",
                    host->absence_reason);
    if (out->name[0] && !host->options->builds_nothing)
        log_warning("%s cannot run %s kernels, so they go to the simulator", out->name, arch->name);
    return platform->find_simulator(arch->features, out);
}

static digest_t target_templates_digest(const template_set_t *templates, const char *folder) {
    digest_t all = {0};
    for (; templates->name; templates++)
        if (strncmp(templates->name, folder, strlen(folder)) == 0)
            all = digest_with_text(all, templates_digest((template_set_t[]){*templates, {0}}).hex);
    return all;
}

static status_t set_up_tuner(tuning_context_t *context, const target_host_t *host,
                             const architecture_t *arch, tuner_t *tuner) {
    const template_set_t *templates = context->templates.templates;
    if (!compiles(host, arch))
        return FAIL(UNAVAILABLE, "this build's compiler is too old for %s kernels; %s", arch->name,
                    host->compiler->remedy);
    *tuner = (tuner_t){.target = host->target,
                       .verified_binaries = json_object(),
                       .arch = arch,
                       .tools = &context->toolchains[host->target->platform->target],
                       .templates = templates,
                       .templates_digest =
                           target_templates_digest(templates, host->target->template_folder)};
    TRY(choose_device(host, arch, &tuner->device));
    tuner->worker = (worker_t){.target = tuner->target, .device = tuner->device};
    return OK;
}

static status_t add_target(const tuning_options_t *options, tuning_context_t *context,
                           const target_t *target, size_t device_number) {
    toolchain_t *tools = &context->toolchains[target->platform->target];
    tools->store = &context->cache;
    tools->backend = backend_of(target);
    target_host_t host = {.options = options, .target = target, .compiler = &tools->compiler};
    const text_list_t *names = &options->architectures;
    if (target == &cpu_target)
        TRY(choose_family(names, &host.family));
    TRY(target_find_device(target, device_number, options->threads, &host.hardware));
    snprintf(host.absence_reason, sizeof host.absence_reason, "%s", failure_message());
    TRY(tools->backend->identify_compiler(&tools->compiler));
    for (const architecture_t *arch = target->generator->architectures; arch->name; arch++) {
        if (is_selected(&host, names, arch)) {
            TRY(GROW(context->tuners, context->tuner_count));
            TRY(set_up_tuner(context, &host, arch, &context->tuners[context->tuner_count++]));
        } else if (is_portable(arch) && arch->cpu->family == host.family) {
            TRY(set_up_tuner(context, &host, arch, &context->fallback));
        }
    }
    if (!host.hardware.name[0] && target->platform->find_simulator && !options->builds_nothing)
        log_info("%s, so kernels will be verified on the simulator", host.absence_reason);
    return OK;
}

status_t tuning_context_find_devices(const tuning_options_t *options, tuning_context_t *context) {
    const target_t *const *targets = context->targets;
    TRY(template_folder_load(options->template_folder, &context->templates));
    for (size_t i = 0; i < options->architectures.count; i++)
        TRY(require_known(targets, options->architectures.items[i]));
    /* Among several targets --device picks a GPU, and the CPU takes its only one. */
    bool has_gpu = false;
    for (size_t i = OPSCOPE_CPU + 1; i < TARGET_COUNT; i++)
        has_gpu |= targets[i] != NULL;
    for (size_t i = 0; i < TARGET_COUNT; i++)
        if (targets[i])
            TRY(add_target(options, context, targets[i],
                           i == OPSCOPE_CPU && has_gpu ? 0 : options->device));
    return OK;
}

status_t tuning_context_run_selftests(tuning_context_t *context) {
    context->selftests = json_array();
    for (size_t i = 0; i < context->tuner_count; i++)
        TRY(run_selftests(&context->tuners[i], context->selftests));
    return OK;
}

static void tuner_free(tuner_t *tuner) {
    worker_stop(&tuner->worker);
    json_decref(tuner->verified_binaries);
}

void tuning_context_close(tuning_context_t *context) {
    for (size_t i = 0; i < context->tuner_count; i++)
        tuner_free(&context->tuners[i]);
    free(context->tuners);
    tuner_free(&context->fallback);
    json_decref(context->selftests);
    template_folder_free(&context->templates);
}

size_t tuning_context_compilations(const tuning_context_t *context) {
    size_t count = 0;
    for (size_t i = 0; i < TARGET_COUNT; i++)
        count += context->toolchains[i].compilations;
    return count;
}

void serve_if_worker(int argc, char **argv) {
    const target_t *target;
    if (argc == 3 && strcmp(argv[1], WORKER_FLAG) == 0 && target_find(argv[2], &target) == OK)
        exit(worker_serve(target, backend_of(target)));
}
