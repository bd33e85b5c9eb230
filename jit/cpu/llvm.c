/* Optimizes and emits code with LLVM, and loads it with ORC. */
#include "jit/cpu/llvm.h"

#include <string.h>

#include "jit/cpu/libraries.h"

static status_t from_message(char *message) {
    set_failure_message("LLVM: %s", message);
    llvm.DisposeMessage(message);
    return CHECK_FAILED;
}

static status_t from_error(LLVMErrorRef error) {
    if (!error)
        return OK;
    char *message = llvm.GetErrorMessage(error);
    set_failure_message("LLVM: %s", message);
    llvm.DisposeErrorMessage(message);
    return CHECK_FAILED;
}

typedef struct {
    LLVMContextRef context;
    LLVMMemoryBufferRef input, output;
    LLVMModuleRef module;
    LLVMTargetMachineRef target_machine;
    status_t diagnosed;
} compilation_t;

static void compilation_free(compilation_t *compilation) {
    if (compilation->target_machine)
        llvm.DisposeTargetMachine(compilation->target_machine);
    if (compilation->module)
        llvm.DisposeModule(compilation->module);
    if (compilation->output)
        llvm.DisposeMemoryBuffer(compilation->output);
    llvm.DisposeMemoryBuffer(compilation->input);
    llvm.ContextDispose(compilation->context);
}

/* Without a handler, LLVM ends the process on an error. */
static void record_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context) {
    if (llvm.GetDiagInfoSeverity(diagnostic) == LLVMDSError)
        ((compilation_t *)context)->diagnosed =
            from_message(llvm.GetDiagInfoDescription(diagnostic));
}

/* The instruction set comes from the attributes that clang gave each function. */
static status_t create_target_machine(compilation_t *compilation) {
    const char *triple = llvm.GetTarget(compilation->module);
    LLVMTargetRef target;
    char *message;
    if (llvm.GetTargetFromTriple(triple, &target, &message))
        return from_message(message);
    compilation->target_machine = llvm.CreateTargetMachine(
        target, triple, "", "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    return OK;
}

/* The templates are already vectorized. */
static status_t optimize(const compilation_t *compilation) {
    LLVMPassBuilderOptionsRef options = llvm.CreatePassBuilderOptions();
    llvm.PassBuilderOptionsSetLoopVectorization(options, 0);
    llvm.PassBuilderOptionsSetSLPVectorization(options, 0);
    LLVMErrorRef error =
        llvm.RunPasses(compilation->module, "default<O2>", compilation->target_machine, options);
    llvm.DisposePassBuilderOptions(options);
    return from_error(error);
}

/* The check of the source cannot see a call that code generation adds, such as memset. */
static status_t require_self_contained(const compilation_t *compilation) {
    char *message;
    LLVMBinaryRef binary = llvm.CreateBinary(compilation->output, compilation->context, &message);
    if (!binary)
        return from_message(message);
    status_t outcome = OK;
    LLVMSymbolIteratorRef symbol = llvm.ObjectFileCopySymbolIterator(binary);
    LLVMSectionIteratorRef section = llvm.ObjectFileCopySectionIterator(binary);
    for (; !llvm.ObjectFileIsSymbolIteratorAtEnd(binary, symbol); llvm.MoveToNextSymbol(symbol)) {
        llvm.MoveToContainingSection(section, symbol);
        const char *name = llvm.GetSymbolName(symbol);
        const bool names_the_source = strcmp(name, "-") == 0;
        if (llvm.ObjectFileIsSectionIteratorAtEnd(binary, section) && *name && !names_the_source)
            outcome = FAIL(CHECK_FAILED, "the compiled kernel needs the outside symbol %s", name);
    }
    llvm.DisposeSectionIterator(section);
    llvm.DisposeSymbolIterator(symbol);
    llvm.DisposeBinary(binary);
    return outcome;
}

status_t llvm_emit_object(const buffer_t *bitcode, buffer_t *object) {
    TRY(load_libllvm());
    SCOPED(compilation_free) compilation_t compilation = {
        .context = llvm.ContextCreate(),
        .input = llvm.CreateMemoryBufferWithMemoryRange(bitcode->data, bitcode->size, "kernel", 0)};
    llvm.ContextSetDiagnosticHandler(compilation.context, record_diagnostic, &compilation);
    if (llvm.ParseBitcodeInContext2(compilation.context, compilation.input, &compilation.module))
        return FAIL(UNAVAILABLE, "cannot read clang's output; is it LLVM's own version? (%s)",
                    failure_message());
    TRY(create_target_machine(&compilation));
    TRY(optimize(&compilation));
    char *message;
    if (llvm.TargetMachineEmitToMemoryBuffer(compilation.target_machine, compilation.module,
                                             LLVMObjectFile, &message, &compilation.output))
        return from_message(message);
    TRY(compilation.diagnosed);
    TRY(require_self_contained(&compilation));
    buffer_append(object, llvm.GetBufferStart(compilation.output),
                  llvm.GetBufferSize(compilation.output));
    return buffer_status(object);
}

static status_t load_steps(LLVMOrcLLJITRef jit, plan_descriptor_t *descriptor,
                           const buffer_t *objects) {
    for (size_t i = 0; i < MAX_UNITS && objects[i].size; i++) {
        const bool repeats = i > 0 && objects[i].size == objects[0].size &&
                             memcmp(objects[i].data, objects[0].data, objects[0].size) == 0;
        if (!repeats)
            TRY(from_error(
                llvm.OrcLLJITAddObjectFile(jit, llvm.OrcLLJITGetMainJITDylib(jit),
                                           llvm.CreateMemoryBufferWithMemoryRangeCopy(
                                               objects[i].data, objects[i].size, "kernel"))));
    }
    for (size_t i = 0; i < descriptor->step_count; i++) {
        LLVMOrcExecutorAddress address;
        TRY(from_error(llvm.OrcLLJITLookup(jit, &address, descriptor->symbols[i])));
        descriptor->steps[i].cpu_kernel = (opscope_cpu_kernel *)(uintptr_t)address;
    }
    return OK;
}

/* Each plan gets a JIT of its own, since two plans may share a kernel's name. */
status_t llvm_load(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                   void **handle) {
    TRY(load_libllvm());
    LLVMOrcLLJITRef jit;
    TRY(from_error(llvm.OrcCreateLLJIT(&jit, NULL)));
    const status_t outcome = load_steps(jit, descriptor, objects);
    if (outcome == OK)
        *handle = jit;
    else
        llvm_unload(jit);
    return outcome;
}

void llvm_unload(void *handle) {
    llvm.ConsumeError(llvm.OrcDisposeLLJIT(handle));
}
