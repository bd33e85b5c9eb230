/* Edits sources on their way to the compiler. */
#include "tests/templates/vulkan/fault_injection.h"

#include <stdlib.h>
#include <string.h>

static status_t compile(const generated_plan_t *plan, size_t unit, const architecture_t *arch,
                        buffer_t *object) {
    const char *text = buffer_text(&plan->sources[unit]);
    const char *old = getenv("PLANT_OLD"), *replacement = getenv("PLANT_NEW");
    const char *match = old && replacement ? strstr(text, old) : NULL;
    if (!match)
        return vulkan_backend.compile(plan, unit, arch, object);
    SCOPED(buffer_free) buffer_t edited = {0};
    buffer_printf(&edited, "%.*s%s%s", (int)(match - text), text, replacement, match + strlen(old));
    TRY(buffer_status(&edited));
    generated_plan_t planted = *plan;
    planted.sources[unit] = edited;
    return vulkan_backend.compile(&planted, unit, arch, object);
}

const backend_t *fault_injection_backend(void) {
    static backend_t planting;
    planting = vulkan_backend;
    planting.compile = compile;
    return &planting;
}
