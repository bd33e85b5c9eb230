/* Looks compiled objects up in the cache, and compiles and stores those that are missing. */
#include "cache/objects.h"

#include "base/memory_limit.h"
#include "config.h"

static digest_t object_key(const toolchain_t *tools, const library_plan_t *plan, size_t unit) {
    const buffer_t *source = &plan->generated.sources[unit];
    digest_t key = digest_with(tools->compiler.identity, source->data, source->size);
    key = digest_with_text(key, PACKAGE_VERSION); /* for the options that backends add */
    for (const char *const *flag = plan->arch->compiler_flags; *flag; flag++)
        key = digest_with_text(key, *flag);
    return plan->arch->cpu ? digest_with_text(key, plan->arch->cpu->family->triple) : key;
}

/* A compiler that fails near the memory limit is a SYSTEM_ERROR. CHECK_FAILED would be cached as
 * the kernel's fault, and still apply once the limit was raised. */
static status_t compile_unit(const toolchain_t *tools, library_plan_t *plan, size_t unit) {
    const status_t outcome =
        tools->backend->compile(&plan->generated, unit, plan->arch, &plan->objects[unit]);
    return outcome == CHECK_FAILED && is_near_memory_limit() ? SYSTEM_ERROR : outcome;
}

status_t compile_plan(toolchain_t *tools, library_plan_t *plan) {
    for (size_t unit = 0; unit < plan->generated.unit_count; unit++) {
        const digest_t key = object_key(tools, plan, unit);
        if (cache_get(tools->store, CACHED_OBJECT, key, &plan->objects[unit]) &&
            (!tools->backend->is_valid_object ||
             tools->backend->is_valid_object(&plan->objects[unit])))
            continue;
        buffer_clear(&plan->objects[unit]);
        tools->compilations++;
        TRY(compile_unit(tools, plan, unit));
        cache_put(tools->store, CACHED_OBJECT, key, &plan->objects[unit]);
    }
    return OK;
}

status_t evict_objects(toolchain_t *tools, const library_plan_t *plan) {
    for (size_t unit = 0; unit < plan->generated.unit_count; unit++)
        TRY(cache_remove(tools->store, CACHED_OBJECT, object_key(tools, plan, unit)));
    return OK;
}
