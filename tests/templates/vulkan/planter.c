/* Edits sources on their way to the compiler. */
#include "tests/templates/vulkan/planter.h"

#include <stdlib.h>
#include <string.h>

static status compile(const draft *plan, size_t unit, const architecture *arch, buffer *object) {
    const char *text = buffer_text(&plan->sources[unit]);
    const char *old = getenv("PLANT_OLD"), *replacement = getenv("PLANT_NEW");
    const char *found = old && replacement ? strstr(text, old) : NULL;
    if (!found)
        return vulkan_backend.compile(plan, unit, arch, object);
    SCOPED(buffer_free) buffer edited = {0};
    buffer_printf(&edited, "%.*s%s%s", (int)(found - text), text, replacement, found + strlen(old));
    TRY(buffer_status(&edited));
    draft planted = *plan;
    planted.sources[unit] = edited;
    return vulkan_backend.compile(&planted, unit, arch, object);
}

const backend *planting_backend(void) {
    static backend planting;
    planting = vulkan_backend;
    planting.compile = compile;
    return &planting;
}
