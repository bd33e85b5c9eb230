/* The one place that names targets. */
#include "tuner/job/targets.h"

#include <string.h>

#include "weights/pack/packer.h"

static const target targets[] = {{"cpu", "c", &panel_packer, &cpu_generator, &cpu_backend, true}};

status target_find(const char *name, const target **found) {
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        *found = &targets[i];
        if (strcmp(name, targets[i].name) == 0 || strcmp(name, targets[i].alias) == 0)
            return OK;
    }
    static const char *const absent[] = {"cuda", "ptx", "vulkan", "spirv"};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        if (strcmp(name, absent[i]) == 0)
            return FAIL(UNAVAILABLE, "this build has no %s backend; use --target cpu", name);
    return FAIL(BAD_INPUT, "unknown target '%s'; use --target cpu", name);
}

static bool is_listed(const text_list *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return true;
    return false;
}

static status require_known(const architecture *all, const char *name) {
    short_name known = {0};
    for (const architecture *arch = all; arch->name; arch++) {
        if (strcmp(arch->name, name) == 0)
            return OK;
        name_append(&known, "%s, ", arch->name);
    }
    return strcmp(name, "native") == 0
               ? OK
               : FAIL(BAD_INPUT, "unknown architecture '%s'; use one of %snative", name,
                      known.text);
}

status target_architectures(const target *subject, const device *present, const text_list *names,
                            const architecture *found[MOST_ARCHITECTURES], size_t *count) {
    const architecture *all = subject->generator->architectures;
    for (size_t i = 0; i < names->count; i++)
        TRY(require_known(all, names->items[i]));
    bool wants_best = names->count == 0 || is_listed(names, "native");
    *count = 0;
    for (const architecture *arch = all; arch->name; arch++) {
        const bool runs = !(arch->features & ~present->features),
                   is_named = is_listed(names, arch->name);
        if (is_named && !runs)
            return FAIL(UNAVAILABLE,
                        "%s lacks %s, so such kernels cannot be verified here; leave it "
                        "out of --arch",
                        present->name, arch->name);
        if (is_named || (runs && wants_best))
            found[(*count)++] = arch;
        wants_best &= !runs;
    }
    return OK;
}

void serve_if_worker(int argc, char **argv) {
    const target *subject;
    if (argc == 3 && strcmp(argv[1], WORKER_FLAG) == 0 && target_find(argv[2], &subject) == OK)
        exit(worker_serve(subject->backend));
}
