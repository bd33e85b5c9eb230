/* The object cache. */
#include "cache/objects.h"

status compile_plan(toolchain *tools, library_plan *plan) {
    for (size_t unit = 0; unit < plan->draft.unit_count; unit++) {
        const buffer *source = &plan->draft.sources[unit];
        digest key = digest_with(tools->compiler.identity, source->data, source->size);
        for (const char *const *flag = plan->arch->compiler_flags; *flag; flag++)
            key = digest_with_text(key, *flag);
        if (plan->arch->cpu)
            key = digest_with_text(key, plan->arch->cpu->family->triple);
        if (cache_get(tools->store, CACHED_OBJECT, key, &plan->objects[unit]))
            continue;
        tools->compilations++;
        TRY(tools->backend->compile(&plan->draft, unit, plan->arch, &plan->objects[unit]));
        cache_put(tools->store, CACHED_OBJECT, key, &plan->objects[unit]);
    }
    return OK;
}
