/* Optimizes and emits code with LLVM, and loads it with ORC. */
#include "jit/cpu/llvm.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Object.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

static void initialize_once(void) {
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
    LLVMInitializeAllAsmParsers();
}

static void initialize(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize_once);
}

static status from_message(char *message) {
    set_failure_message("LLVM: %s", message);
    LLVMDisposeMessage(message);
    return CHECK_FAILED;
}

static status from_error(LLVMErrorRef error) {
    if (!error)
        return OK;
    char *message = LLVMGetErrorMessage(error);
    set_failure_message("LLVM: %s", message);
    LLVMDisposeErrorMessage(message);
    return CHECK_FAILED;
}

typedef struct {
    LLVMContextRef context;
    LLVMMemoryBufferRef input, output;
    LLVMModuleRef module;
    LLVMTargetMachineRef machine;
    status diagnosed;
} compilation;

static void compilation_free(compilation *state) {
    if (state->machine)
        LLVMDisposeTargetMachine(state->machine);
    if (state->module)
        LLVMDisposeModule(state->module);
    if (state->output)
        LLVMDisposeMemoryBuffer(state->output);
    LLVMDisposeMemoryBuffer(state->input);
    LLVMContextDispose(state->context);
}

/* Without a handler, LLVM ends the process on an error. */
static void note_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context) {
    if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
        ((compilation *)context)->diagnosed = from_message(LLVMGetDiagInfoDescription(diagnostic));
}

/* The instruction set comes from the attributes that clang gave each function. */
static status create_machine(compilation *state) {
    const char *triple = LLVMGetTarget(state->module);
    LLVMTargetRef target;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &target, &message))
        return from_message(message);
    state->machine = LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelDefault,
                                             LLVMRelocPIC, LLVMCodeModelSmall);
    return OK;
}

/* The templates are vectors already. */
static status optimize(const compilation *state) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopVectorization(options, 0);
    LLVMPassBuilderOptionsSetSLPVectorization(options, 0);
    LLVMErrorRef error = LLVMRunPasses(state->module, "default<O2>", state->machine, options);
    LLVMDisposePassBuilderOptions(options);
    return from_error(error);
}

/* The source's contract cannot see a call that code generation adds, such as memset. */
static status require_self_contained(const compilation *state) {
    char *message;
    LLVMBinaryRef binary = LLVMCreateBinary(state->output, state->context, &message);
    if (!binary)
        return from_message(message);
    status outcome = OK;
    LLVMSymbolIteratorRef symbol = LLVMObjectFileCopySymbolIterator(binary);
    LLVMSectionIteratorRef section = LLVMObjectFileCopySectionIterator(binary);
    for (; !LLVMObjectFileIsSymbolIteratorAtEnd(binary, symbol); LLVMMoveToNextSymbol(symbol)) {
        LLVMMoveToContainingSection(section, symbol);
        const char *name = LLVMGetSymbolName(symbol);
        const bool names_the_source = strcmp(name, "-") == 0;
        if (LLVMObjectFileIsSectionIteratorAtEnd(binary, section) && *name && !names_the_source)
            outcome = FAIL(CHECK_FAILED, "the compiled kernel needs the outside symbol %s", name);
    }
    LLVMDisposeSectionIterator(section);
    LLVMDisposeSymbolIterator(symbol);
    LLVMDisposeBinary(binary);
    return outcome;
}

status llvm_emit_object(const buffer *bitcode, buffer *object) {
    initialize();
    SCOPED(compilation_free) compilation state = {
        .context = LLVMContextCreate(),
        .input = LLVMCreateMemoryBufferWithMemoryRange(bitcode->data, bitcode->size, "kernel", 0)};
    LLVMContextSetDiagnosticHandler(state.context, note_diagnostic, &state);
    if (LLVMParseBitcodeInContext2(state.context, state.input, &state.module))
        return FAIL(UNAVAILABLE, "cannot read clang's output; is it LLVM's own version? (%s)",
                    failure_message());
    TRY(create_machine(&state));
    TRY(optimize(&state));
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(state.machine, state.module, LLVMObjectFile, &message,
                                            &state.output))
        return from_message(message);
    TRY(state.diagnosed);
    TRY(require_self_contained(&state));
    buffer_append(object, LLVMGetBufferStart(state.output), LLVMGetBufferSize(state.output));
    return buffer_status(object);
}

static status load_steps(LLVMOrcLLJITRef jit, plan_outline *outline, const buffer *objects) {
    for (size_t i = 0; i < MOST_UNITS && objects[i].size; i++) {
        const bool repeats = i > 0 && objects[i].size == objects[0].size &&
                             memcmp(objects[i].data, objects[0].data, objects[0].size) == 0;
        if (!repeats)
            TRY(from_error(
                LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit),
                                          LLVMCreateMemoryBufferWithMemoryRangeCopy(
                                              objects[i].data, objects[i].size, "kernel"))));
    }
    for (size_t i = 0; i < outline->step_count; i++) {
        LLVMOrcExecutorAddress address;
        TRY(from_error(LLVMOrcLLJITLookup(jit, &address, outline->symbols[i])));
        outline->steps[i].cpu_kernel = (opscope_cpu_kernel *)(uintptr_t)address;
    }
    return OK;
}

/* Each plan gets a JIT of its own, since two plans may share a kernel's name. */
status llvm_load(plan_outline *outline, const buffer objects[MOST_UNITS], void **handle) {
    initialize();
    LLVMOrcLLJITRef jit;
    TRY(from_error(LLVMOrcCreateLLJIT(&jit, NULL)));
    const status outcome = load_steps(jit, outline, objects);
    if (outcome == OK)
        *handle = jit;
    else
        llvm_unload(jit);
    return outcome;
}

void llvm_unload(void *handle) {
    LLVMConsumeError(LLVMOrcDisposeLLJIT(handle));
}
