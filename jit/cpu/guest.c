/* Builds guest programs from templates/guest. */
#include "jit/cpu/guest.h"

#include "base/process.h"
#include "jit/cpu/clang.h"
#include "jit/cpu/linker.h"

typedef struct {
    buffer_t program;
    opscope_module module;
} guest_t;

typedef struct {
    memory_file_t objects[1 + MAX_UNITS];
} object_files_t;

static void object_files_close(object_files_t *files) {
    for (size_t i = 0; i < COUNT_OF(files->objects); i++)
        memory_file_close(&files->objects[i]);
}

static status_t compile_main(const plan_descriptor_t *descriptor, buffer_t *object) {
    SCOPED(buffer_free) buffer_t source = {0};
    template_append(embedded_templates, "guest/request.h", &source);
    buffer_printf(&source, "typedef void kernel(const void *, int64_t, int64_t);\n");
    for (size_t i = 0; i < descriptor->step_count; i++)
        buffer_printf(&source, "kernel %s;\n", descriptor->symbols[i]);
    buffer_printf(&source, "static kernel *const steps[] = {");
    for (size_t i = 0; i < descriptor->step_count; i++)
        buffer_printf(&source, "%s, ", descriptor->symbols[i]);
    buffer_printf(&source, "};\n");
    template_append(embedded_templates, "guest/main.c", &source);
    TRY(buffer_status(&source));
    /* unused_features is exactly the bit that names the plan's CPU family. */
    return clang_compile_plainly(&source, cpu_family_of(descriptor->unused_features), object);
}

status_t guest_check_tools(void) {
    path_t linker;
    return with_context("the emulator needs a linker", link_tool_find(LINKER, true, &linker));
}

status_t guest_load(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                    void **handle) {
    guest_t *guest;
    TRY(ALLOCATE(guest, 1));
    *handle = guest;
    SCOPED(buffer_free) buffer_t start = {0};
    TRY(compile_main(descriptor, &start));
    SCOPED(object_files_close) object_files_t files = {0};
    const char *arguments[5 + COUNT_OF(files.objects)] = {NULL, "--threads=1", "-o", "-"};
    for (size_t i = 0; i < COUNT_OF(files.objects); i++) {
        const buffer_t *object = i ? &objects[i - 1] : &start;
        if (!object->size)
            break;
        TRY(memory_file_create(object->data, object->size, &files.objects[i]));
        arguments[4 + i] = files.objects[i].name;
    }
    TRY(link_tool_run(LINKER, true, arguments, &guest->program));
    guest->module =
        (opscope_module){.binary = guest->program.data, .binary_size = guest->program.size};
    for (size_t i = 0; i < descriptor->step_count; i++)
        descriptor->steps[i].module = &guest->module;
    return OK;
}

void guest_unload(void *handle) {
    buffer_free(&((guest_t *)handle)->program);
    free(handle);
}
