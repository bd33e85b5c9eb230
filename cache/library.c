/* Lays out, compiles and links a kernel library. */
#include "cache/library.h"

#include <string.h>

#include "base/process.h"
#include "config.h"
#include "jit/cpu/clang.h"

/* The runtime as it was built, and the files in templates/bundle, under their names in a bundle. */
extern const embedded_file embedded_runtime[], embedded_bundle_templates[];

static const char name_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

status library_name_check(const char *name) {
    if (!name[0] || name[strspn(name, name_characters)] || strlen(name) > LONGEST_LIBRARY_NAME)
        return FAIL(BAD_INPUT, "the bundle name '%s' must be 1 to %d letters, digits, '_' or '-'",
                    name, LONGEST_LIBRARY_NAME);
    return OK;
}

short_name library_name_from(const char *stem) {
    short_name name = {0};
    for (size_t i = 0; stem[i] && i < LONGEST_LIBRARY_NAME; i++)
        name_append(&name, "%c", strchr(name_characters, stem[i]) ? stem[i] : '_');
    if (!name.text[0])
        name_append(&name, "model");
    return name;
}

short_name library_symbol(const char *name) {
    short_name symbol;
    opscope_table_symbol(name, strlen(name), symbol.text, sizeof symbol.text);
    return symbol;
}

digest library_support_digest(void) {
    const digest parts[] = {templates_digest(embedded_runtime),
                            templates_digest(embedded_bundle_templates)};
    return digest_of(parts, sizeof parts);
}

static void fill_in(const char *text, const char *name, buffer *out) {
    const short_name symbol = library_symbol(name);
    const char *const values[][2] = {
        {"@NAME@", name}, {"@SYMBOL@", symbol.text}, {"@VERSION@", PACKAGE_VERSION}};
    while (*text) {
        size_t i = 0;
        while (i < COUNT_OF(values) && strncmp(text, values[i][0], strlen(values[i][0])) != 0)
            i++;
        if (i < COUNT_OF(values))
            buffer_printf(out, "%s", values[i][1]);
        else
            buffer_append(out, text, 1);
        text += i < COUNT_OF(values) ? strlen(values[i][0]) : 1;
    }
}

static status write_support(const staging *stage, const char *name) {
    for (const embedded_file *file = embedded_runtime; file->name; file++)
        TRY(staging_write(stage, file->name, file->content, file->size));
    for (const embedded_file *file = embedded_bundle_templates; file->name; file++) {
        SCOPED(buffer_free) buffer file_name = {0};
        SCOPED(buffer_free) buffer content = {0};
        fill_in(file->name, name, &file_name);
        fill_in(file->content, name, &content);
        TRY(buffer_status(&file_name));
        TRY(buffer_status(&content));
        TRY(staging_write(stage, file_name.data, content.data, content.size));
    }
    return OK;
}

/* Compiles a table or a module, which are only data, and so go through clang for every target. */
static status compile_data(toolchain *tools, const buffer *source, buffer *object) {
    /* With its header in front, the text alone determines the object. */
    SCOPED(buffer_free) buffer whole = {0};
    template_append(embedded_runtime, "include/opscope_table.h", &whole);
    buffer_append(&whole, source->data, source->size);
    TRY(buffer_status(&whole));
    digest compiler;
    TRY(clang_identify(&compiler));
    const digest key = digest_with(compiler, whole.data, whole.size);
    if (cache_get(tools->store, CACHED_OBJECT, key, object))
        return OK;
    tools->compilations++;
    TRY(clang_compile_data(&whole, object));
    cache_put(tools->store, CACHED_OBJECT, key, object);
    return OK;
}

static status add_source(const staging *stage, const char *unit, const char *extension,
                         const char *content, size_t size) {
    path name;
    TRY(path_printf(&name, "src/%s.%s", unit, extension));
    return staging_write(stage, name.text, content, size);
}

/* Objects go to a folder of their own, and their names into `list`, each with its NUL. */
static status add_object(const staging *stage, const char *unit, const buffer *object,
                         buffer *list) {
    path name;
    TRY(path_printf(&name, "objects/%s.o", unit));
    TRY(staging_write(stage, name.text, object->data, object->size));
    TRY(path_printf(&name, "%s/objects/%s.o", stage->folder.text, unit));
    if (!list->size || !memmem(list->data, list->size, name.text, strlen(name.text) + 1))
        buffer_append(list, name.text, strlen(name.text) + 1);
    return buffer_status(list);
}

static status add_table(const staging *stage, const char *name, const kernel_library *library,
                        toolchain *tools, buffer *list) {
    SCOPED(buffer_free) buffer source = {0};
    SCOPED(buffer_free) buffer object = {0};
    TRY(table_source(library, library_symbol(name).text, &source));
    TRY(compile_data(tools, &source, &object));
    TRY(add_source(stage, "table", "c", source.data, source.size));
    return add_object(stage, "table", &object, list);
}

static void shipment_free(shipment *shipped) {
    buffer_free(&shipped->module_source);
}

static status add_unit(const staging *stage, const library_plan *plan, size_t unit,
                       toolchain *tools, buffer *list) {
    short_name name = {0};
    name_append(&name, "%s-%.24s", plan->arch->name, plan->draft.names[unit].hex);
    SCOPED(shipment_free) shipment shipped = {0};
    TRY(tools->backend->ship(plan, unit, &shipped));
    for (size_t i = 0; i < COUNT_OF(shipped.sources) && shipped.sources[i].text; i++)
        TRY(add_source(stage, name.text, shipped.sources[i].extension, shipped.sources[i].text,
                       strlen(shipped.sources[i].text)));
    if (shipped.object_extension)
        TRY(add_source(stage, name.text, shipped.object_extension, plan->objects[unit].data,
                       plan->objects[unit].size));
    if (!shipped.module_source.size)
        return add_object(stage, name.text, &plan->objects[unit], list);
    SCOPED(buffer_free) buffer module = {0};
    TRY(compile_data(tools, &shipped.module_source, &module));
    return add_object(stage, name.text, &module, list);
}

static status run_tool(const char **arguments) {
    path program;
    if (process_find(arguments[0], &program) != OK)
        return FAIL(UNAVAILABLE, "%s; install binutils", failure_message());
    arguments[0] = program.text;
    const status outcome = process_run(arguments, NULL, NULL);
    return outcome == CHECK_FAILED ? SYSTEM_ERROR : outcome;
}

static status merge_objects(const buffer *list, const char *merged) {
    AUTO_FREE const char **arguments = NULL;
    TRY(ALLOCATE(arguments, list->size + 8));
    size_t count = 0;
    arguments[count++] = "ld";
    arguments[count++] = "-r";
    arguments[count++] = "-o";
    arguments[count++] = merged;
    for (size_t at = 0; at < list->size; at += strlen(list->data + at) + 1)
        arguments[count++] = list->data + at;
    return run_tool(arguments);
}

/* The objects are merged so that the table can be left as the one global symbol. */
static status link_libraries(const staging *stage, const char *name, const buffer *list) {
    path merged, archive, shared, objects;
    TRY(path_printf(&objects, "%s/objects", stage->folder.text));
    TRY(path_printf(&merged, "%s/kernels.o", objects.text));
    TRY(path_printf(&archive, "%s/lib/libopscope-%s.a", stage->folder.text, name));
    TRY(path_printf(&shared, "%s/lib/libopscope-%s.so", stage->folder.text, name));
    const short_name symbol = library_symbol(name);
    TRY(merge_objects(list, merged.text));
    TRY(run_tool(
        (const char *[]){"objcopy", "--keep-global-symbol", symbol.text, merged.text, NULL}));
    TRY(run_tool((const char *[]){"ar", "rcsD", archive.text, merged.text, NULL}));
    TRY(run_tool((const char *[]){
        "ld", "-shared", "--no-undefined", "--eh-frame-hdr", "-z", "relro", "-z", "noexecstack",
        "-soname", strrchr(shared.text, '/') + 1, "-o", shared.text, merged.text, NULL}));
    folder_remove(objects.text);
    return OK;
}

status library_write(const staging *stage, const char *name, const kernel_library *library,
                     toolchain *tools) {
    TRY(write_support(stage, name));
    SCOPED(buffer_free) buffer list = {0};
    TRY(add_table(stage, name, library, &tools[library->plans->target], &list));
    for (const library_plan *plan = library->plans; plan < library->plans + library->count; plan++)
        for (size_t unit = 0; unit < plan->draft.unit_count; unit++)
            TRY(add_unit(stage, plan, unit, &tools[plan->target], &list));
    return link_libraries(stage, name, &list);
}
