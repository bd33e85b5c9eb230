/* The clang program, of the same version as the LLVM and libclang that are loaded. */
#ifndef JIT_CPU_CLANG_H
#define JIT_CPU_CLANG_H

#include "base/files.h"
#include "jit/backend.h"

/* $OPSCOPE_CLANG, or the one that configure found. */
status_t clang_find(path_t *out);

/* Fails unless clang runs, and has LLVM's version. */
status_t clang_try(void);

/* The identity covers the program, the libraries and the flags. */
status_t clang_identify(compiler_info_t *out);

enum { MAX_CLANG_ARGUMENTS = 32 };

/* Appends the flags that kernels are parsed and compiled with; returns the new count. */
size_t clang_add_flags(const architecture_t *arch, const char **arguments, size_t count);

/* Emits bitcode that is ready for the optimizer but not yet optimized. */
status_t clang_emit_bitcode(const buffer_t *source, const architecture_t *arch, buffer_t *bitcode);

/* Compiles, without optimizing, a source that includes no header, such as a kernel table. */
status_t clang_compile_plainly(const buffer_t *source, const cpu_family_t *family,
                               buffer_t *object);

#endif
