/* Checks indices in the GLSL itself. The layers' GPU-assisted validation would do this, but on
 * these kernels it crashes lavapipe 26.2, and on 22.3 it blames threads that a branch has switched
 * off. */
#include "tests/templates/vulkan/bounds_check.h"

#include <string.h>

#include "runtime/vulkan_session.h"

/* The header's descriptor begins in the guard band before the weights, so a mark there shows. */
static const char checker[] = "layout(binding = 1) buffer Alarm { uint alarm; };\n"
                              "uint within(uint index, int count) {\n"
                              "    if (index >= uint(count))\n"
                              "        alarm = 0;\n"
                              "    return index;\n"
                              "}\n";

static const backend_t *original_backend;
static const platform_t *original_platform;
static size_t original_extra_bytes;
static bool went_out_of_bounds;

/* The buffer of launch.glsl that is indexed here, or NULL. */
static const char *buffer_at(const char *text) {
    static const char *const names[] = {"strip_words",  "strip_uvec2s", "strip_uvec4s",
                                        "header_words", "input_words",  "input_uvec2s",
                                        "input_uvec4s", "output_words", "output_uvec4s",
                                        "addend_vec4s", "biases"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const size_t length = strlen(names[i]);
        if (strncmp(text, names[i], length) == 0 && text[length] == '[' && text[length + 1] != ']')
            return names[i];
    }
    return NULL;
}

/* Copies up to an unmatched bracket or the end, and returns where that is. */
static const char *add_checks(const char *text, buffer_t *out) {
    for (size_t depth = 0; *text && (depth || *text != ']'); text++) {
        const char *name = buffer_at(text);
        if (name) {
            buffer_printf(out, "%s[within(", name);
            text = add_checks(text + strlen(name) + 1, out);
            buffer_printf(out, ", %s.length())]", name);
            continue;
        }
        depth += *text == '[';
        depth -= *text == ']';
        buffer_append(out, text, 1);
    }
    return text;
}

static status_t compile(const generated_plan_t *plan, size_t unit, const architecture_t *arch,
                        buffer_t *object) {
    const char *text = buffer_text(&plan->sources[unit]);
    const char *launch = strstr(text, "layout(push_constant)");
    SCOPED(buffer_free) buffer_t checked = {0};
    if (!launch)
        return FAIL(CHECK_FAILED, "there is no place for the checker");
    buffer_printf(&checked, "%.*s%s", (int)(launch - text), text, checker);
    add_checks(launch, &checked);
    TRY(buffer_status(&checked));
    generated_plan_t edited = *plan;
    edited.sources[unit] = checked;
    return original_backend->compile(&edited, unit, arch, object);
}

static void release(const guarded_buffer_t *memory) {
    went_out_of_bounds |= guarded_buffer_read(memory, "a buffer", NULL) != OK;
    original_platform->release(memory);
}

void bounds_check_begin(rig_t *rig) {
    static backend_t checking;
    static platform_t watching;
    vulkan_session_t *session = rig->where.session.state;
    checking = *(original_backend = rig->backend);
    watching = *(original_platform = rig->where.platform);
    original_extra_bytes = session->extra_bound_bytes;
    checking.compile = compile;
    watching.release = release;
    rig->backend = &checking;
    rig->where.platform = &watching;
    session->extra_bound_bytes = 0;
    went_out_of_bounds = false;
}

bool bounds_check_end(rig_t *rig) {
    rig->backend = original_backend;
    rig->where.platform = original_platform;
    ((vulkan_session_t *)rig->where.session.state)->extra_bound_bytes = original_extra_bytes;
    return !went_out_of_bounds;
}
