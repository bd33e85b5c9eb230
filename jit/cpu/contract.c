/* The kernel contract, checked with libclang. */
#include "jit/cpu/contract.h"

#include <pthread.h>
#include <string.h>

#include "jit/cpu/clang.h"
#include "jit/cpu/libraries.h"

typedef struct {
    const plan_descriptor_t *descriptor;
    bool defined[MAX_STEPS];
    status_t outcome;
} contract_check_t;

static void string_free(CXString *text) {
    libclang.disposeString(*text);
}

static status_t fail_at(CXSourceLocation place, const char *prefix, const char *message) {
    SCOPED(string_free) CXString file;
    unsigned line, column;
    libclang.getPresumedLocation(place, &file, &line, &column);
    return FAIL(CHECK_FAILED, "%s:%u:%u: %s%s", libclang.getCString(file), line, column, prefix,
                message);
}

static status_t fail_at_cursor(CXCursor cursor, const char *message) {
    SCOPED(string_free) CXString name = libclang.getCursorSpelling(cursor);
    return fail_at(libclang.getCursorLocation(cursor), libclang.getCString(name), message);
}

static status_t check_function(contract_check_t *check, CXCursor function) {
    SCOPED(string_free) CXString name = libclang.getCursorSpelling(function);
    bool is_entry = false;
    for (size_t i = 0; i < check->descriptor->step_count; i++) {
        const bool matches = strcmp(libclang.getCString(name), check->descriptor->symbols[i]) == 0;
        check->defined[i] |= matches;
        is_entry |= matches;
    }
    if (!is_entry)
        return libclang.getCursorLinkage(function) == CXLinkage_Internal
                   ? OK
                   : fail_at_cursor(function, " must be static: only entry points may be external");
    SCOPED(string_free) CXString type =
        libclang.getTypeSpelling(libclang.getCanonicalType(libclang.getCursorType(function)));
    if (strcmp(libclang.getCString(type), "void (const struct opscope_cpu_launch *, long, long)") !=
        0)
        return fail_at_cursor(
            function, " must have the type void (const struct opscope_cpu_launch *, i64, i64)");
    return OK;
}

static status_t check_reference(CXCursor use) {
    const CXCursor target = libclang.getCursorReferenced(use);
    SCOPED(string_free) CXString name = libclang.getCursorSpelling(target);
    if (libclang.getCursorKind(target) != CXCursor_FunctionDecl ||
        !libclang.Cursor_isNull(libclang.getCursorDefinition(target)) ||
        strncmp(libclang.getCString(name), "__builtin_", strlen("__builtin_")) == 0)
        return OK;
    return fail_at_cursor(use, " is outside the kernel, which may call only itself and builtins");
}

static status_t check_variable(CXCursor variable) {
    if (libclang.Cursor_hasVarDeclGlobalStorage(variable) != 1)
        return OK;
    CXType type = libclang.getCanonicalType(libclang.getCursorType(variable));
    while (!libclang.isConstQualifiedType(type) &&
           libclang.getArrayElementType(type).kind != CXType_Invalid)
        type = libclang.getArrayElementType(type);
    if (libclang.isConstQualifiedType(type))
        return OK;
    return fail_at_cursor(variable, " is mutable and static, but many threads share a kernel");
}

static enum CXChildVisitResult inspect(CXCursor cursor, CXCursor parent, CXClientData data) {
    (void)parent;
    contract_check_t *check = data;
    const enum CXCursorKind kind = libclang.getCursorKind(cursor);
    if (kind == CXCursor_FunctionDecl && libclang.isCursorDefinition(cursor))
        check->outcome = check_function(check, cursor);
    else if (kind == CXCursor_DeclRefExpr)
        check->outcome = check_reference(cursor);
    else if (kind == CXCursor_VarDecl)
        check->outcome = check_variable(cursor);
    return check->outcome == OK ? CXChildVisit_Recurse : CXChildVisit_Break;
}

static status_t check_diagnostics(CXTranslationUnit parsed) {
    status_t outcome = OK;
    for (unsigned i = 0; i < libclang.getNumDiagnostics(parsed) && outcome == OK; i++) {
        CXDiagnostic diagnostic = libclang.getDiagnostic(parsed, i);
        SCOPED(string_free) CXString text = libclang.getDiagnosticSpelling(diagnostic);
        if (libclang.getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error)
            outcome = fail_at(libclang.getDiagnosticLocation(diagnostic),
                              "error: ", libclang.getCString(text));
        libclang.disposeDiagnostic(diagnostic);
    }
    return outcome;
}

static status_t check_parsed(CXTranslationUnit parsed, const plan_descriptor_t *descriptor,
                             size_t unit) {
    TRY(check_diagnostics(parsed));
    contract_check_t check = {.descriptor = descriptor};
    libclang.visitChildren(libclang.getTranslationUnitCursor(parsed), inspect, &check);
    TRY(check.outcome);
    for (size_t i = 0; i < descriptor->step_count; i++)
        if (descriptor->units[i] == unit && !check.defined[i])
            return FAIL(CHECK_FAILED, "the templates do not define the entry point %s",
                        descriptor->symbols[i]);
    return OK;
}

/* Creating an index also registers LLVM's targets, in a list that has no lock. */
static CXIndex create_index(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    CXIndex index = libclang.createIndex(0, 0);
    pthread_mutex_unlock(&lock);
    return index;
}

status_t check_contract(const generated_plan_t *plan, size_t unit, const architecture_t *arch) {
    TRY(load_libclang());
    const char *arguments[MAX_CLANG_ARGUMENTS];
    const int count = (int)clang_add_flags(arch, arguments, 0);
    struct CXUnsavedFile file = {"kernel.c", plan->sources[unit].data, plan->sources[unit].size};
    CXIndex index = create_index();
    CXTranslationUnit parsed =
        libclang.parseTranslationUnit(index, file.Filename, arguments, count, &file, 1, 0);
    const status_t outcome = parsed ? check_parsed(parsed, &plan->descriptor, unit)
                                    : FAIL(SYSTEM_ERROR, "libclang could not parse a kernel");
    libclang.disposeTranslationUnit(parsed);
    libclang.disposeIndex(index);
    return outcome;
}
