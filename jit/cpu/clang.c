/* Runs clang: libclang can parse C but not emit code. */
#include "jit/cpu/clang.h"

#include <stdio.h>

#include "base/process.h"
#include "config.h"
#include "jit/cpu/libraries.h"

#define NO_CRASH_FILES "-fno-crash-diagnostics" /* which would be left in TMPDIR */

/* Contraction is off because activations must round exactly as the oracle's do. */
static const char *const common_flags[] = {"-xc",
                                           "-std=gnu11",
                                           "-O2",
                                           "-fPIC",
                                           "-ffreestanding",
                                           "-nostdinc",
                                           "-ffp-contract=off",
                                           "-fno-stack-protector",
                                           "-fno-vectorize",
                                           "-Werror=implicit-function-declaration",
                                           NULL};

status_t clang_find(path_t *out) {
    const char *chosen = getenv("OPSCOPE_CLANG");
    if (find_program(chosen && *chosen ? chosen : CLANG_PROGRAM, out) == OK)
        return OK;
    return FAIL(UNAVAILABLE,
                "%s; install clang %d (Debian and Ubuntu: apt install clang-%d), or name it in "
                "OPSCOPE_CLANG",
                failure_message(), LLVM_MAJOR_VERSION, LLVM_MAJOR_VERSION);
}

status_t clang_identify(compiler_info_t *out) {
    path_t program;
    TRY(clang_find(&program));
    TRY(load_libllvm()); /* first, so that its absence is not blamed on libclang */
    TRY(load_libclang());
    SCOPED(file_unmap) mapped_file_t content = {0};
    TRY(file_map(program.text, &content));
    const CXString version = libclang.getClangVersion();
    *out = (compiler_info_t){0};
    snprintf(out->version, sizeof out->version, "%s", libclang.getCString(version));
    out->identity =
        digest_with_text(digest_of(content.bytes, content.size), libclang.getCString(version));
    libclang.disposeString(version);
    for (const char *const *flag = common_flags; *flag; flag++)
        out->identity = digest_with_text(out->identity, *flag);
    return OK;
}

size_t clang_add_flags(const architecture_t *arch, const char **arguments, size_t count) {
    arguments[count++] = "-target";
    arguments[count++] = arch->cpu->family->triple;
    for (const char *const *flag = common_flags; *flag; flag++)
        arguments[count++] = *flag;
    for (const char *const *flag = arch->compiler_flags; *flag; flag++)
        arguments[count++] = *flag;
    return count;
}

static status_t require_working(const char *program, const char *message) {
    SCOPED(buffer_free) buffer_t version = {0};
    const char *const command[] = {program, "-dumpversion", NULL};
    const status_t outcome = process_run(command, NULL, &version);
    if (outcome == OK && strtol(buffer_text(&version), NULL, 10) == LLVM_MAJOR_VERSION)
        return OK;
    return FAIL(outcome == SYSTEM_ERROR ? outcome : UNAVAILABLE, "%s is not a working clang %d: %s",
                program, LLVM_MAJOR_VERSION, message);
}

status_t clang_try(void) {
    path_t program;
    TRY(clang_find(&program));
    return require_working(program.text, "it does not give that version");
}

/* A failure is blamed on the source only if clang itself works. */
static status_t run_clang(const char *const *arguments, const buffer_t *source, buffer_t *output) {
    const status_t outcome = process_run(arguments, source, output);
    if (outcome != CHECK_FAILED)
        return outcome;
    SCOPED(buffer_free) buffer_t message = {0};
    buffer_printf(&message, "%s", failure_message());
    TRY(require_working(arguments[0], buffer_text(&message)));
    return FAIL(CHECK_FAILED, "%s", buffer_text(&message));
}

status_t clang_emit_bitcode(const buffer_t *source, const architecture_t *arch, buffer_t *bitcode) {
    path_t program;
    TRY(clang_find(&program));
    const char *arguments[MAX_CLANG_ARGUMENTS] = {
        program.text,           "-c",           "-emit-llvm", "-Xclang",
        "-disable-llvm-passes", NO_CRASH_FILES, "-o",         "-"};
    arguments[clang_add_flags(arch, arguments, 8)] = "-";
    return run_clang(arguments, source, bitcode);
}

status_t clang_compile_plainly(const buffer_t *source, const cpu_family_t *family,
                               buffer_t *object) {
    path_t program;
    TRY(clang_find(&program));
    const char *const arguments[] = {program.text,
                                     "-target",
                                     family->triple,
                                     "-xc",
                                     "-c",
                                     "-fPIC",
                                     "-ffreestanding",
                                     "-fno-stack-protector",
                                     NO_CRASH_FILES,
                                     "-o",
                                     "-",
                                     "-",
                                     NULL};
    const status_t outcome = run_clang(arguments, source, object);
    return outcome == CHECK_FAILED ? SYSTEM_ERROR : outcome;
}
