/* Opens rigs for instruction sets. */
#include "tests/templates/cpus.h"

#include <string.h>

#include "runtime/cpu.h"

extern const embedded_file_t embedded_stand_in[];

enum { STOOD_IN_FOR = OPSCOPE_CPU_AVX512_BF16 | OPSCOPE_CPU_AVX512 | OPSCOPE_CPU_AVX_VNNI };

static _Thread_local const char *original_text, *faulty_text;

void plant_fault(const char *old, const char *replacement) {
    original_text = old;
    faulty_text = replacement;
}

static bool needs_stand_in(const architecture_t *arch) {
    return arch->features & STOOD_IN_FOR & ~opscope_cpu_features();
}

bool can_try(const architecture_t *arch) {
    return !needs_stand_in(arch) || opscope_cpu_features() & OPSCOPE_CPU_AVX2;
}

static void copy_without_assembly(const char *source, buffer_t *out) {
    const char *start = strstr(source, "#line 1 \"c/isa/avx512-bf16.h\"");
    buffer_append(out, source, start ? (size_t)(start - source) : 0);
    buffer_printf(out, "%s", start ? strstr(start, "\n#line 1 ") : source);
}

static status_t compile(const generated_plan_t *plan, size_t unit, const architecture_t *arch,
                        buffer_t *object) {
    SCOPED(buffer_free) buffer_t source = {0};
    const char *rest = buffer_text(&plan->sources[unit]);
    SCOPED(buffer_free) buffer_t stood_in = {0};
    if (needs_stand_in(arch)) {
        buffer_printf(&source, "%s", embedded_stand_in->content);
        copy_without_assembly(rest, &stood_in);
        rest = buffer_text(&stood_in);
        arch = target_architecture(&cpu_target, "avx2");
    }
    if (original_text) {
        const char *match = strstr(rest, original_text);
        if (!match)
            return FAIL(BAD_INPUT, "the source no longer has '%s'", original_text);
        buffer_printf(&source, "%.*s%s", (int)(match - rest), rest, faulty_text);
        rest = match + strlen(original_text);
    }
    buffer_printf(&source, "%s", rest);
    TRY(buffer_status(&source));
    generated_plan_t changed = *plan;
    changed.sources[unit] = source;
    return cpu_backend.compile(&changed, unit, arch, object);
}

static const backend_t *editing_backend(void) {
    static _Thread_local backend_t editing;
    editing = cpu_backend;
    editing.compile = compile;
    return &editing;
}

status_t rig_open_emulated(const architecture_t *arch, rig_t *out) {
    *out = (rig_t){.target = &cpu_target, .backend = editing_backend()};
    device_t emulated;
    TRY(cpu_platform.find_emulator(arch->features, &emulated));
    return device_context_open(&cpu_platform, &emulated, &out->where);
}

status_t rig_open_for(const architecture_t *arch, rig_t *out) {
    if (!needs_stand_in(arch) && arch->features & ~opscope_cpu_features())
        return rig_open_emulated(arch, out);
    TRY(rig_open(&cpu_target, editing_backend(), UINT64_MAX, out));
    out->where.session.features |= arch->features;
    return OK;
}
