/* libLLVM and libclang, loaded at first use: a run that compiles and loads no CPU kernel needs
 * neither. llvm.ContextCreate is LLVMContextCreate, and libclang.createIndex is clang_createIndex.
 */
#ifndef JIT_CPU_LIBRARIES_H
#define JIT_CPU_LIBRARIES_H

#include <clang-c/Index.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Object.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "base/status.h"

/* clang-format off */
#define EACH_LLVM_FUNCTION(X) \
    X(ConsumeError) X(ContextCreate) X(ContextDispose) X(ContextSetDiagnosticHandler) \
    X(CreateBinary) X(CreateMemoryBufferWithMemoryRange) X(CreateMemoryBufferWithMemoryRangeCopy) \
    X(CreatePassBuilderOptions) X(CreateTargetMachine) X(DisposeBinary) X(DisposeErrorMessage) \
    X(DisposeMemoryBuffer) X(DisposeMessage) X(DisposeModule) X(DisposePassBuilderOptions) \
    X(DisposeSectionIterator) X(DisposeSymbolIterator) X(DisposeTargetMachine) X(GetBufferSize) \
    X(GetBufferStart) X(GetDiagInfoDescription) X(GetDiagInfoSeverity) X(GetErrorMessage) \
    X(GetSymbolName) X(GetTarget) X(GetTargetFromTriple) X(MoveToContainingSection) \
    X(MoveToNextSymbol) X(ObjectFileCopySectionIterator) X(ObjectFileCopySymbolIterator) \
    X(ObjectFileIsSectionIteratorAtEnd) X(ObjectFileIsSymbolIteratorAtEnd) X(OrcCreateLLJIT) \
    X(OrcDisposeLLJIT) X(OrcLLJITAddObjectFile) X(OrcLLJITGetMainJITDylib) X(OrcLLJITLookup) \
    X(ParseBitcodeInContext2) X(PassBuilderOptionsSetLoopVectorization) \
    X(PassBuilderOptionsSetSLPVectorization) X(RunPasses) X(TargetMachineEmitToMemoryBuffer)

#define EACH_LIBCLANG_FUNCTION(X) \
    X(Cursor_hasVarDeclGlobalStorage) X(Cursor_isNull) X(createIndex) X(disposeDiagnostic) \
    X(disposeIndex) X(disposeString) X(disposeTranslationUnit) X(getArrayElementType) \
    X(getCString) X(getCanonicalType) X(getClangVersion) X(getCursorDefinition) X(getCursorKind) \
    X(getCursorLinkage) X(getCursorLocation) X(getCursorReferenced) X(getCursorSpelling) \
    X(getCursorType) X(getDiagnostic) X(getDiagnosticLocation) X(getDiagnosticSeverity) \
    X(getDiagnosticSpelling) X(getNumDiagnostics) X(getPresumedLocation) \
    X(getTranslationUnitCursor) X(getTypeSpelling) X(isConstQualifiedType) X(isCursorDefinition) \
    X(parseTranslationUnit) X(visitChildren)
/* clang-format on */

#define LLVM_MEMBER(name) typeof(LLVM##name) *(name);
#define LIBCLANG_MEMBER(name) typeof(clang_##name) *(name);

typedef struct {
    EACH_LLVM_FUNCTION(LLVM_MEMBER)
} llvm_functions_t;

typedef struct {
    EACH_LIBCLANG_FUNCTION(LIBCLANG_MEMBER)
} libclang_functions_t;

/* Each may be used once its loader has returned OK. */
extern llvm_functions_t llvm;
extern libclang_functions_t libclang;

/* May be called often, and from many threads. A library that is absent is UNAVAILABLE. */
status_t load_libllvm(void);
status_t load_libclang(void);

#endif
