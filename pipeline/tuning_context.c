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

const backend_t *backend_of(const target_t *subject) {
    return backends[subject->platform->target];
}

status_t tuning_context_open(const tuning_options_t *options, tuning_context_t *out) {
    const text_list_t *names = &options->targets;
    out->targets[OPSCOPE_CPU] = names->count ? NULL : &cpu_target;
    for (size_t i = 0; i < names->count; i++) {
        const target_t *each;
        TRY(target_find(names->items[i], &each));
        out->targets[each->platform->target] = each;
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
    const char *decider = NULL;
    *out = cpu_family_of(0);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const architecture_t *arch = target_architecture(&cpu_target, name);
        if (arch ? is_portable(arch) : strcmp(name, "native") != 0)
            continue;
        const cpu_family_t *family = cpu_family_of(arch ? arch->features : 0);
        if (decider && family != *out)
            return FAIL(BAD_INPUT,
                        "--arch: %s is for %s and %s for %s, and no program can link both; make a "
                        "bundle for each",
                        decider, (*out)->name, name, family->name);
        decider = name;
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
    char absence[256];          /* why there is no hardware */
    const cpu_family_t *family; /* that the bundle is for */
} site_t;

static bool runs_natively(const site_t *here, const architecture_t *arch) {
    return here->hardware.name[0] &&
           here->target->platform->supports(&here->hardware, arch->features);
}

static bool compiles(const site_t *here, const architecture_t *arch) {
    return !(arch->features & here->compiler->missing_features);
}

static bool is_wanted(const site_t *here, const text_list_t *names, const architecture_t *wanted) {
    if (wanted->cpu && wanted->cpu->family != here->family)
        return false;
    if (is_listed(names->items, names->count, wanted->name))
        return true;
    const architecture_t *best = NULL;
    bool any_is_named = false;
    for (const architecture_t *arch = here->target->generator->architectures; arch->name; arch++) {
        any_is_named |= is_listed(names->items, names->count, arch->name);
        if (!best && runs_natively(here, arch) && compiles(here, arch))
            best = arch;
    }
    if (any_is_named && !is_listed(names->items, names->count, "native"))
        return false;
    return best ? wanted == best
                : is_listed(here->target->common_architectures,
                            COUNT_OF(here->target->common_architectures), wanted->name);
}

static bool find_other_hardware(const site_t *here, const architecture_t *arch, device_t *out) {
    const platform_t *kind = here->target->platform;
    for (size_t number = 0; kind->find_device(number, here->options->threads, out) == OK; number++)
        if (!out->is_software && kind->supports(out, arch->features))
            return true;
    return false;
}

/* `why` says why nothing here can run the architecture's kernels. */
static status_t do_without_verifying(const site_t *here, const architecture_t *arch,
                                     const char *why, device_t *out) {
    const required_verification_t required = here->options->required_verification;
    if (required == REQUIRE_DEFAULT && !here->target->platform->allows_unverified)
        return FAIL(
            UNAVAILABLE,
            "the %s kernels cannot be verified: %s. To ship kernels that never ran, add "
            "--require-verified none, and run opscope-run --verify where they are to be used",
            arch->name, why);
    if (required == REQUIRE_DEVICE || required == REQUIRE_ANY)
        return FAIL(UNAVAILABLE, "--require-verified: the %s kernels cannot be verified: %s",
                    arch->name, why);
    if (!here->options->builds_nothing)
        log_warning("the %s kernels will be compiled, but neither verified nor tuned: %s. Run "
                    "opscope-run --verify where they are to be used",
                    arch->name, why);
    *out = (device_t){.shared_bytes = SIZE_MAX, .is_absent = true};
    return OK;
}

static status_t find_substitute(const site_t *here, const architecture_t *arch, device_t *out) {
    const platform_t *kind = here->target->platform;
    char why[MESSAGE_SIZE];
    const size_t length =
        (size_t)snprintf(why, sizeof why, here->hardware.name[0] ? "%s cannot run them" : "%s",
                         here->hardware.name[0] ? here->hardware.name : here->absence);
    if (find_other_hardware(here, arch, out)) {
        if (!here->options->builds_nothing)
            log_info("the %s kernels go to device %zu, %s, because %s", arch->name, out->number,
                     out->name, why);
        return OK;
    }
    if (kind->find_emulator && here->options->required_verification != REQUIRE_DEVICE) {
        if (kind->find_emulator(arch->features, out) == OK &&
            backend_check_emulated(backend_of(here->target)) == OK)
            return OK;
        snprintf(why + length, sizeof why - length, ", and %s", failure_message());
    }
    return do_without_verifying(here, arch, why, out);
}

static status_t choose_device(const site_t *here, const architecture_t *arch, device_t *out) {
    const platform_t *kind = here->target->platform;
    const required_verification_t required = here->options->required_verification;
    *out = here->hardware;
    if (runs_natively(here, arch))
        return OK;
    if (kind->may_be_absent)
        return find_substitute(here, arch, out);
    if (required == REQUIRE_DEVICE && out->name[0])
        return FAIL(UNAVAILABLE, "--require-verified device: %s cannot run %s kernels", out->name,
                    arch->name);
    if (required == REQUIRE_DEVICE)
        return FAIL(UNAVAILABLE, "--require-verified device needs a GPU, and %s", here->absence);
    if (out->name[0] && !here->options->builds_nothing)
        log_warning("%s cannot run %s kernels, so they go to the simulator", out->name, arch->name);
    return kind->find_simulator(arch->features, out);
}

static digest_t own_templates_digest(const template_set_t *templates, const char *folder) {
    digest_t all = {0};
    for (; templates->name; templates++)
        if (strncmp(templates->name, folder, strlen(folder)) == 0)
            all = digest_with_text(all, templates_digest((template_set_t[]){*templates, {0}}).hex);
    return all;
}

static status_t set_up_tuning(tuning_context_t *shop, const site_t *here,
                              const architecture_t *arch, tuner_t *run) {
    const template_set_t *templates = shop->templates.templates;
    if (!compiles(here, arch))
        return FAIL(UNAVAILABLE, "this build's compiler is too old for %s kernels; %s", arch->name,
                    here->compiler->remedy);
    *run = (tuner_t){.target = here->target,
                     .verified_binaries = json_object(),
                     .arch = arch,
                     .tools = &shop->toolchains[here->target->platform->target],
                     .templates = templates,
                     .templates_digest =
                         own_templates_digest(templates, here->target->template_folder)};
    TRY(choose_device(here, arch, &run->device));
    run->worker = (worker_t){.target = run->target, .device = run->device};
    return OK;
}

static status_t add_target(const tuning_options_t *options, tuning_context_t *shop,
                           const target_t *subject, size_t device_number) {
    toolchain_t *tools = &shop->toolchains[subject->platform->target];
    tools->store = &shop->cache;
    tools->backend = backend_of(subject);
    site_t here = {.options = options, .target = subject, .compiler = &tools->compiler};
    const text_list_t *names = &options->architectures;
    if (subject == &cpu_target)
        TRY(choose_family(names, &here.family));
    TRY(target_find_device(subject, device_number, options->threads, &here.hardware));
    snprintf(here.absence, sizeof here.absence, "%s", failure_message());
    TRY(tools->backend->identify_compiler(&tools->compiler));
    for (const architecture_t *arch = subject->generator->architectures; arch->name; arch++) {
        if (is_wanted(&here, names, arch)) {
            TRY(GROW(shop->tuners, shop->tuner_count));
            TRY(set_up_tuning(shop, &here, arch, &shop->tuners[shop->tuner_count++]));
        } else if (is_portable(arch) && arch->cpu->family == here.family) {
            TRY(set_up_tuning(shop, &here, arch, &shop->fallback));
        }
    }
    if (!here.hardware.name[0] && subject->platform->find_simulator && !options->builds_nothing)
        log_info("%s, so kernels will be verified on the simulator", here.absence);
    return OK;
}

status_t tuning_context_find_devices(const tuning_options_t *options, tuning_context_t *shop) {
    const target_t *const *targets = shop->targets;
    TRY(template_folder_load(options->template_folder, &shop->templates));
    for (size_t i = 0; i < options->architectures.count; i++)
        TRY(require_known(targets, options->architectures.items[i]));
    /* Among several targets --device picks a GPU, and the CPU takes its only one. */
    bool has_gpu = false;
    for (size_t i = OPSCOPE_CPU + 1; i < TARGET_COUNT; i++)
        has_gpu |= targets[i] != NULL;
    for (size_t i = 0; i < TARGET_COUNT; i++)
        if (targets[i])
            TRY(add_target(options, shop, targets[i],
                           i == OPSCOPE_CPU && has_gpu ? 0 : options->device));
    return OK;
}

status_t tuning_context_run_selftests(tuning_context_t *shop) {
    shop->selftests = json_array();
    for (size_t i = 0; i < shop->tuner_count; i++)
        TRY(run_selftests(&shop->tuners[i], shop->selftests));
    return OK;
}

static void tuning_free(tuner_t *run) {
    worker_stop(&run->worker);
    json_decref(run->verified_binaries);
}

void tuning_context_close(tuning_context_t *shop) {
    for (size_t i = 0; i < shop->tuner_count; i++)
        tuning_free(&shop->tuners[i]);
    free(shop->tuners);
    tuning_free(&shop->fallback);
    json_decref(shop->selftests);
    template_folder_free(&shop->templates);
}

size_t tuning_context_compilations(const tuning_context_t *shop) {
    size_t count = 0;
    for (size_t i = 0; i < TARGET_COUNT; i++)
        count += shop->toolchains[i].compilations;
    return count;
}

void serve_if_worker(int argc, char **argv) {
    const target_t *subject;
    if (argc == 3 && strcmp(argv[1], WORKER_FLAG) == 0 && target_find(argv[2], &subject) == OK)
        exit(worker_serve(subject, backend_of(subject)));
}
