/* The kernel contract, checked with libclang. */
#include "jit/cpu/contract.h"

#include <pthread.h>
#include <string.h>

#include "jit/cpu/clang.h"
#include "jit/cpu/libraries.h"

typedef struct {
    const plan_descriptor_t *outline;
    bool defined[MAX_STEPS];
    status_t outcome;
} inspection_t;

static void string_free(CXString *text) {
    libclang.disposeString(*text);
}

static status_t complain_at(CXSourceLocation place, const char *subject, const char *complaint) {
    SCOPED(string_free) CXString file;
    unsigned line, column;
    libclang.getPresumedLocation(place, &file, &line, &column);
    return FAIL(CHECK_FAILED, "%s:%u:%u: %s%s", libclang.getCString(file), line, column, subject,
                complaint);
}

static status_t complain(CXCursor cursor, const char *complaint) {
    SCOPED(string_free) CXString name = libclang.getCursorSpelling(cursor);
    return complain_at(libclang.getCursorLocation(cursor), libclang.getCString(name), complaint);
}

static status_t check_function(inspection_t *state, CXCursor function) {
    SCOPED(string_free) CXString name = libclang.getCursorSpelling(function);
    bool is_entry = false;
    for (size_t i = 0; i < state->outline->step_count; i++) {
        const bool matches = strcmp(libclang.getCString(name), state->outline->symbols[i]) == 0;
        state->defined[i] |= matches;
        is_entry |= matches;
    }
    if (!is_entry)
        return libclang.getCursorLinkage(function) == CXLinkage_Internal
                   ? OK
                   : complain(function, " must be static: only entry points may be external");
    SCOPED(string_free) CXString type =
        libclang.getTypeSpelling(libclang.getCanonicalType(libclang.getCursorType(function)));
    if (strcmp(libclang.getCString(type), "void (const struct opscope_launch *, long, long)") != 0)
        return complain(function,
                        " must have the type void (const struct opscope_launch *, i64, i64)");
    return OK;
}

static status_t check_reference(CXCursor use) {
    const CXCursor target = libclang.getCursorReferenced(use);
    SCOPED(string_free) CXString name = libclang.getCursorSpelling(target);
    if (libclang.getCursorKind(target) != CXCursor_FunctionDecl ||
        !libclang.Cursor_isNull(libclang.getCursorDefinition(target)) ||
        strncmp(libclang.getCString(name), "__builtin_", strlen("__builtin_")) == 0)
        return OK;
    return complain(use, " is outside the kernel, which may call only itself and builtins");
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
    return complain(variable, " is mutable and static, but many threads share a kernel");
}

static enum CXChildVisitResult inspect(CXCursor cursor, CXCursor parent, CXClientData data) {
    (void)parent;
    inspection_t *state = data;
    const enum CXCursorKind kind = libclang.getCursorKind(cursor);
    if (kind == CXCursor_FunctionDecl && libclang.isCursorDefinition(cursor))
        state->outcome = check_function(state, cursor);
    else if (kind == CXCursor_DeclRefExpr)
        state->outcome = check_reference(cursor);
    else if (kind == CXCursor_VarDecl)
        state->outcome = check_variable(cursor);
    return state->outcome == OK ? CXChildVisit_Recurse : CXChildVisit_Break;
}

static status_t check_diagnostics(CXTranslationUnit parsed) {
    status_t outcome = OK;
    for (unsigned i = 0; i < libclang.getNumDiagnostics(parsed) && outcome == OK; i++) {
        CXDiagnostic diagnostic = libclang.getDiagnostic(parsed, i);
        SCOPED(string_free) CXString text = libclang.getDiagnosticSpelling(diagnostic);
        if (libclang.getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error)
            outcome = complain_at(libclang.getDiagnosticLocation(diagnostic),
                                  "error: ", libclang.getCString(text));
        libclang.disposeDiagnostic(diagnostic);
    }
    return outcome;
}

static status_t check_parsed(CXTranslationUnit parsed, const plan_descriptor_t *outline,
                             size_t unit) {
    TRY(check_diagnostics(parsed));
    inspection_t state = {.outline = outline};
    libclang.visitChildren(libclang.getTranslationUnitCursor(parsed), inspect, &state);
    TRY(state.outcome);
    for (size_t i = 0; i < outline->step_count; i++)
        if (outline->units[i] == unit && !state.defined[i])
            return FAIL(CHECK_FAILED, "the templates do not define the entry point %s",
                        outline->symbols[i]);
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
