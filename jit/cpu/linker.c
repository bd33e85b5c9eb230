/* Finds and runs linkers. */
#include "jit/cpu/linker.h"

#include "base/process.h"
#include "config.h"

status_t link_tool_find(link_tool_t tool, bool from_llvm, path_t *out) {
    static const struct {
        const char *gnu, *llvm, *llvm_package;
    } names[] = {[LINKER] = {"ld", "ld.lld", "lld"},
                 [OBJECT_COPIER] = {"objcopy", "llvm-objcopy", "llvm"},
                 [ARCHIVER] = {"ar", "llvm-ar", "llvm"}};
    if (!from_llvm)
        return find_program(names[tool].gnu, out) == OK
                   ? OK
                   : FAIL(UNAVAILABLE, "%s; install binutils", failure_message());
    path_t beside_clang;
    TRY(path_printf(&beside_clang, "%.*s%s", (int)(sizeof CLANG_PROGRAM - sizeof "clang"),
                    CLANG_PROGRAM, names[tool].llvm));
    if (find_program(beside_clang.text, out) == OK || find_program(names[tool].llvm, out) == OK)
        return OK;
    return FAIL(UNAVAILABLE, "%s (Debian and Ubuntu: apt install %s-%d)", failure_message(),
                names[tool].llvm_package, LLVM_MAJOR_VERSION);
}

status_t link_tool_run(link_tool_t tool, bool from_llvm, const char **arguments, buffer_t *output) {
    path_t program;
    TRY(link_tool_find(tool, from_llvm, &program));
    arguments[0] = program.text;
    const status_t outcome = process_run(arguments, NULL, output);
    return outcome == CHECK_FAILED ? SYSTEM_ERROR : outcome;
}
