/* Chooses between clang and cc, and runs cc. */
#include "jit/cpu/data_compiler.h"

#include "base/process.h"
#include "jit/cpu/clang.h"

static bool has_clang(void) {
    path_t program;
    return clang_find(&program) == OK;
}

static status_t find_cc(path_t *out) {
    return find_program("cc", out) == OK
               ? OK
               : FAIL(UNAVAILABLE, "a library needs a C compiler, and there is neither clang nor "
                                   "cc; install gcc or clang");
}

/* GNU as seeks in its output, so that cannot be a pipe. */
static status_t run_cc(const buffer_t *source, buffer_t *object) {
    path_t program;
    TRY(find_cc(&program));
    SCOPED(memory_file_close) memory_file_t output = {0};
    TRY(memory_file_create("", 0, &output));
    const char *const arguments[] = {program.text, "-xc", "-c",        "-fPIC", "-ffreestanding",
                                     "-pipe",      "-o",  output.name, "-",     NULL};
    TRY(process_run(arguments, source, NULL));
    TRY(file_read(output.name, object));
    return object->size ? OK : FAIL(CHECK_FAILED, "%s wrote no object", program.text);
}

status_t data_compiler_try(void) {
    if (has_clang())
        return clang_try();
    SCOPED(buffer_free) buffer_t source = {0};
    SCOPED(buffer_free) buffer_t object = {0};
    buffer_printf(&source, "const int opscope_data = 1;\n");
    const status_t outcome = run_cc(&source, &object);
    return outcome == CHECK_FAILED ? with_context("cc is not a working C compiler", UNAVAILABLE)
                                   : outcome;
}

status_t data_compiler_identify(digest_t *out) {
    path_t program;
    if (clang_find(&program) != OK)
        TRY(find_cc(&program));
    SCOPED(file_unmap) mapped_file_t content = {0};
    TRY(file_map(program.text, &content));
    *out = digest_of(content.bytes, content.size);
    return OK;
}

status_t data_compiler_run(const buffer_t *source, const cpu_family_t *family, buffer_t *object) {
    if (has_clang() || !family->is_host)
        return clang_compile_plainly(source, family, object);
    const status_t outcome = run_cc(source, object);
    return outcome == CHECK_FAILED ? SYSTEM_ERROR : outcome;
}
