/* Builds guests from templates/guest. */
#include "jit/cpu/guest.h"

#include "base/process.h"
#include "jit/cpu/clang.h"
#include "jit/cpu/linker.h"

typedef struct {
    buffer_t program;
    opscope_module module;
} guest_t;

typedef struct {
    memory_file_t each[1 + MAX_UNITS];
} object_files_t;

static void object_files_close(object_files_t *files) {
    for (size_t i = 0; i < COUNT_OF(files->each); i++)
        memory_file_close(&files->each[i]);
}

static status_t compile_main(const plan_descriptor_t *outline, buffer_t *object) {
    SCOPED(buffer_free) buffer_t source = {0};
    template_append(embedded_templates, "guest/order.h", &source);
    buffer_printf(&source, "typedef void kernel(const void *, int64_t, int64_t);\n");
    for (size_t i = 0; i < outline->step_count; i++)
        buffer_printf(&source, "kernel %s;\n", outline->symbols[i]);
    buffer_printf(&source, "static kernel *const steps[] = {");
    for (size_t i = 0; i < outline->step_count; i++)
        buffer_printf(&source, "%s, ", outline->symbols[i]);
    buffer_printf(&source, "};\n");
    template_append(embedded_templates, "guest/main.c", &source);
    TRY(buffer_status(&source));
    /* A plan's table spares exactly the feature that names its family. */
    return clang_compile_plainly(&source, cpu_family_of(outline->unused_features), object);
}

status_t guest_check_tools(void) {
    path_t linker;
    return with_context("the emulator needs a linker", link_tool_find(LINKER, true, &linker));
}

status_t guest_load(plan_descriptor_t *outline, const buffer_t objects[MAX_UNITS], void **handle) {
    guest_t *made;
    TRY(ALLOCATE(made, 1));
    *handle = made;
    SCOPED(buffer_free) buffer_t start = {0};
    TRY(compile_main(outline, &start));
    SCOPED(object_files_close) object_files_t files = {0};
    const char *arguments[5 + COUNT_OF(files.each)] = {NULL, "--threads=1", "-o", "-"};
    for (size_t i = 0; i < COUNT_OF(files.each); i++) {
        const buffer_t *object = i ? &objects[i - 1] : &start;
        if (!object->size)
            break;
        TRY(memory_file_create(object->data, object->size, &files.each[i]));
        arguments[4 + i] = files.each[i].name;
    }
    TRY(link_tool_run(LINKER, true, arguments, &made->program));
    made->module =
        (opscope_module){.binary = made->program.data, .binary_size = made->program.size};
    for (size_t i = 0; i < outline->step_count; i++)
        outline->steps[i].module = &made->module;
    return OK;
}

void guest_unload(void *handle) {
    buffer_free(&((guest_t *)handle)->program);
    free(handle);
}
