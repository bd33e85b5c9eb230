/* Lays out, compiles and links a kernel library. */
#include "bundle/library.h"

#include <ctype.h>
#include <string.h>

#include "bundle/source_names.h"
#include "config.h"
#include "jit/cpu/clang.h"
#include "jit/cpu/data_compiler.h"
#include "jit/cpu/linker.h"
#include "runtime/library_file.h"
#include "runtime/model.h"
#include "runtime/seal.h"

/* Under their names in a bundle: the runtime's headers; the runtime and libopscope-pack as they
 * were built; the runtime as one source; and the files in templates/bundle. */
extern const embedded_file_t embedded_headers[], embedded_runtime[], embedded_runtime_source[],
    embedded_bundle_templates[], embedded_packer_templates[];

/* A library that is being written. */
typedef struct {
    const staging_t *staging;
    const char *name;
    const cpu_family_t *family;
    buffer_t objects; /* their paths, each with its NUL */
} library_writer_t;

static void library_writer_free(library_writer_t *writer) {
    buffer_free(&writer->objects);
}

static const char name_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

static bool is_well_formed(const char *name) {
    return name[0] && !name[strspn(name, name_characters)] &&
           strlen(name) <= MAX_LIBRARY_NAME_LENGTH;
}

status_t library_name_check(const char *name) {
    if (!is_well_formed(name))
        return FAIL(BAD_INPUT,
                    "the bundle name '%s' must be 1 to %d letters, digits, '_', '-' or '.'", name,
                    MAX_LIBRARY_NAME_LENGTH);
    if (strcmp(name, PACKER_NAME) == 0)
        return FAIL(BAD_INPUT, "the bundle name '%s' is taken by libopscope-%s; give another", name,
                    name);
    return OK;
}

short_name_t library_name_from(const char *stem) {
    enum { HASH_DIGITS = 8 };
    short_name_t name = {0};
    if (!stem[0] || strcmp(stem, PACKER_NAME) == 0) {
        name_append(&name, "%s%smodel", stem, stem[0] ? "_" : "");
    } else if (is_well_formed(stem)) {
        name_append(&name, "%s", stem);
    } else {
        for (size_t i = 0; stem[i] && i < MAX_LIBRARY_NAME_LENGTH - 1 - HASH_DIGITS; i++)
            name_append(&name, "%c", isalnum((unsigned char)stem[i]) ? stem[i] : '_');
        name_append(&name, "_%.*s", HASH_DIGITS, digest_of(stem, strlen(stem)).hex);
    }
    return name;
}

short_name_t library_symbol(const char *name) {
    short_name_t symbol;
    opscope_table_symbol(name, strlen(name), symbol.text, sizeof symbol.text);
    return symbol;
}

digest_t library_support_digest(void) {
    const digest_t parts[] = {
        templates_digest(embedded_headers), templates_digest(embedded_runtime),
        templates_digest(embedded_runtime_source), templates_digest(embedded_bundle_templates),
        templates_digest(embedded_packer_templates)};
    return digest_of(parts, sizeof parts);
}

static void substitute_variables(const char *text, const library_writer_t *writer, buffer_t *out) {
    const short_name_t symbol = library_symbol(writer->name);
    const bool has_built_runtime = writer->family->is_host;
    const char *const values[][2] = {
        {"@NAME@", writer->name},
        {"@SYMBOL@", symbol.text},
        {"@VERSION@", PACKAGE_VERSION},
        {"@RUNTIME@", has_built_runtime ? "-l:libopscope.a" : "${prefix}/src/libopscope.c"},
        {"@RUNTIME_SOURCE@", has_built_runtime ? "" : "${_opscope_bundle}/src/libopscope.c"},
        {"@RUNTIME_LIBRARY@", has_built_runtime ? "${_opscope_bundle}/lib/libopscope.a;" : ""}};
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

static status_t write_files(const staging_t *staging, const embedded_file_t *files) {
    for (; files->name; files++)
        TRY(staging_write(staging, files->name, files->content, files->size));
    return OK;
}

static status_t write_templates(const library_writer_t *writer, const embedded_file_t *files) {
    for (const embedded_file_t *file = files; file->name; file++) {
        SCOPED(buffer_free) buffer_t file_name = {0};
        SCOPED(buffer_free) buffer_t content = {0};
        substitute_variables(file->name, writer, &file_name);
        substitute_variables(file->content, writer, &content);
        TRY(buffer_status(&file_name));
        TRY(buffer_status(&content));
        TRY(staging_write(writer->staging, file_name.data, content.data, content.size));
    }
    return OK;
}

static status_t seal_library(const staging_t *staging, const char *file_name) {
    path_t file;
    TRY(path_printf(&file, "%s/lib/%s", staging->folder.text, file_name));
    SCOPED(buffer_free) buffer_t content = {0};
    struct stat status;
    TRY(file_read_with_stat(file.text, &content, &status));
    if (!opscope_seal_fill((uint8_t *)content.data, content.size))
        return FAIL(UNAVAILABLE, "the linker left no .note.opscope in %s; use GNU ld or LLD",
                    file_name);
    const file_access_t access = {status.st_mode & ACCESSPERMS, status.st_gid};
    return file_replace(file.text, &access, content.data, content.size);
}

/* Building the runtime for another family would take its C library, so that gets only the source.
 */
static status_t write_runtime_and_build_files(const library_writer_t *writer) {
    TRY(write_files(writer->staging, embedded_headers));
    TRY(write_templates(writer, embedded_bundle_templates));
    TRY(write_files(writer->staging, embedded_runtime_source));
    if (!writer->family->is_host)
        return OK;
    TRY(write_files(writer->staging, embedded_runtime));
    TRY(seal_library(writer->staging, "libopscope.so"));
    TRY(seal_library(writer->staging, "libopscope.so.0"));
    return write_templates(writer, embedded_packer_templates);
}

status_t library_require_programs(const architecture_t *first_arch) {
    const bool is_for_host = !first_arch->cpu || first_arch->cpu->family->is_host;
    path_t found;
    for (link_tool_t tool = LINKER; tool <= ARCHIVER; tool++)
        TRY(link_tool_find(tool, !is_for_host, &found));
    /* A CPU library's first kernel shows whether clang works; a GPU's compiles C only at the end.
     */
    compiler_info_t compiler;
    return first_arch->cpu ? clang_identify(&compiler) : data_compiler_try();
}

/* Compiles a table or a module. */
static status_t compile_data(toolchain_t *tools, const cpu_family_t *family, const buffer_t *source,
                             buffer_t *object) {
    /* With its header in front, the text alone determines the object. */
    SCOPED(buffer_free) buffer_t full_source = {0};
    template_append(embedded_headers, "include/opscope_table.h", &full_source);
    buffer_append(&full_source, source->data, source->size);
    TRY(buffer_status(&full_source));
    digest_t compiler;
    TRY(data_compiler_identify(&compiler));
    const digest_t key =
        digest_with(digest_with_text(compiler, family->triple), full_source.data, full_source.size);
    if (cache_get(tools->store, CACHED_OBJECT, key, object))
        return OK;
    tools->compilations++;
    TRY(data_compiler_run(&full_source, family, object));
    cache_put(tools->store, CACHED_OBJECT, key, object);
    return OK;
}

static status_t add_source(const staging_t *staging, const char *unit, const char *extension,
                           const char *content, size_t size) {
    path_t name;
    TRY(path_printf(&name, "src/%s.%s", unit, extension));
    return staging_write(staging, name.text, content, size);
}

/* Objects go to a folder of their own. */
static status_t add_object(library_writer_t *writer, const char *unit, const buffer_t *object) {
    buffer_t *list = &writer->objects;
    path_t name;
    TRY(path_printf(&name, "objects/%s.o", unit));
    TRY(staging_write(writer->staging, name.text, object->data, object->size));
    TRY(path_printf(&name, "%s/objects/%s.o", writer->staging->folder.text, unit));
    buffer_append(list, name.text, strlen(name.text) + 1);
    return buffer_status(list);
}

static void append_blank_seal(buffer_t *source) {
    buffer_printf(source, "\n/* Room for checksums. Left blank, it marks a library as your own "
                          "build. */\n__asm__(");
    buffer_c_string(source, BLANK_SEAL_ASSEMBLY);
    buffer_printf(source, ");\n");
}

static status_t add_table(library_writer_t *writer, const kernel_library_t *library,
                          toolchain_t *tools) {
    SCOPED(buffer_free) buffer_t source = {0};
    SCOPED(buffer_free) buffer_t object = {0};
    TRY(table_source(library, library_symbol(writer->name).text, &source));
    append_blank_seal(&source);
    TRY(buffer_status(&source));
    TRY(compile_data(tools, writer->family, &source, &object));
    TRY(add_source(writer->staging, "table", "c", source.data, source.size));
    return add_object(writer, "table", &object);
}

static void artifact_free(artifact_t *artifact) {
    buffer_free(&artifact->module_source);
}

/* The heading is added only here, so it changes neither the compiled text nor its cache key. */
static status_t add_kernel_source(const staging_t *staging, const source_label_t *label,
                                  const char *extension, const char *source) {
    SCOPED(buffer_free) buffer_t text = {0};
    source_with_heading(source, label, &text);
    TRY(buffer_status(&text));
    return add_source(staging, label->file_name.data, extension, text.data, text.size);
}

static status_t add_unit(library_writer_t *writer, const kernel_library_t *library,
                         const library_plan_t *plan, size_t unit, toolchain_t *tools) {
    SCOPED(source_label_free) source_label_t label = {0};
    TRY(source_label_create(library, plan, unit, &label));
    short_name_t object_name = {0};
    name_append(&object_name, "%s-%.24s", plan->arch->name,
                plan->generated.source_digests[unit].hex);
    SCOPED(artifact_free) artifact_t artifact = {0};
    TRY(tools->backend->make_artifact(plan, unit, &artifact));
    for (size_t i = 0; i < COUNT_OF(artifact.sources) && artifact.sources[i].text; i++)
        TRY(add_kernel_source(writer->staging, &label, artifact.sources[i].extension,
                              artifact.sources[i].text));
    if (artifact.object_extension)
        TRY(add_source(writer->staging, label.file_name.data, artifact.object_extension,
                       plan->objects[unit].data, plan->objects[unit].size));
    if (!artifact.module_source.size)
        return add_object(writer, object_name.text, &plan->objects[unit]);
    TRY(add_kernel_source(writer->staging, &label, "c", artifact.module_source.data));
    SCOPED(buffer_free) buffer_t module = {0};
    TRY(compile_data(tools, writer->family, &artifact.module_source, &module));
    return add_object(writer, object_name.text, &module);
}

static status_t merge_objects(const library_writer_t *writer, const char *merged) {
    const buffer_t *list = &writer->objects;
    AUTO_FREE const char **arguments = NULL;
    TRY(ALLOCATE(arguments, list->size + 8));
    size_t count = 1;
    arguments[count++] = "-r";
    arguments[count++] = "-o";
    arguments[count++] = merged;
    for (size_t at = 0; at < list->size; at += strlen(list->data + at) + 1)
        arguments[count++] = list->data + at;
    return link_tool_run(LINKER, !writer->family->is_host, arguments, NULL);
}

/* The objects are merged so that the table can be left as the one global symbol. */
static status_t link_libraries(const library_writer_t *writer) {
    path_t merged, archive, shared, objects;
    TRY(path_printf(&objects, "%s/objects", writer->staging->folder.text));
    TRY(path_printf(&merged, "%s/kernels.o", objects.text));
    TRY(path_printf(&archive, "%s/lib/libopscope-%s.a", writer->staging->folder.text,
                    writer->name));
    TRY(path_printf(&shared, "%s/lib/libopscope-%s.so", writer->staging->folder.text,
                    writer->name));
    const short_name_t symbol = library_symbol(writer->name);
    const bool from_llvm = !writer->family->is_host;
    TRY(merge_objects(writer, merged.text));
    TRY(link_tool_run(
        OBJECT_COPIER, from_llvm,
        (const char *[]){NULL, "--keep-global-symbol", symbol.text, merged.text, NULL}, NULL));
    /* Left to guess the format, GNU ar loads every compiler's plug-in, and LLVM with one. */
    const char *archive_format = from_llvm ? "--format=gnu" : "--target=elf64-little";
    TRY(link_tool_run(
        ARCHIVER, from_llvm,
        (const char *[]){NULL, archive_format, "rcsD", archive.text, merged.text, NULL}, NULL));
    const char *soname = strrchr(shared.text, '/') + 1;
    const char *arguments[] = {
        NULL,        "-shared",     "--no-undefined", "--eh-frame-hdr", "-z", "relro",
        "-z",        "noexecstack", "-soname",        soname,           "-o", shared.text,
        merged.text, NULL};
    TRY(link_tool_run(LINKER, from_llvm, arguments, NULL));
    folder_remove(objects.text);
    return seal_library(writer->staging, soname);
}

status_t library_write(const staging_t *staging, const char *name, const kernel_library_t *library,
                       toolchain_t *tools) {
    const library_plan_t *end = library->plans + library->count;
    SCOPED(library_writer_free) library_writer_t writer = {staging, name,
                                                           .family = cpu_family_of(0)};
    for (const library_plan_t *plan = library->plans; plan < end; plan++)
        if (plan->arch->cpu)
            writer.family = plan->arch->cpu->family;
    TRY(write_runtime_and_build_files(&writer));
    TRY(add_table(&writer, library, &tools[library->plans->target]));
    for (const library_plan_t *plan = library->plans; plan < end; plan++)
        for (size_t unit = 0; unit < plan->generated.unit_count; unit++)
            if (source_is_first_use(library, plan, unit))
                TRY(add_unit(&writer, library, plan, unit, &tools[plan->target]));
    return link_libraries(&writer);
}
