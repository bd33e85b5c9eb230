/* The clang program, of the same version as the LLVM and libclang that are linked in. */
#ifndef JIT_CPU_CLANG_H
#define JIT_CPU_CLANG_H

#include "base/digest.h"
#include "base/files.h"

/* $OPSCOPE_CLANG, or the one that configure found. */
status clang_find(path *out);

/* Covers the program, the libraries and the flags. */
status clang_identify(digest *out);

enum { MOST_CLANG_ARGUMENTS = 32 };

/* Appends the flags that kernels are parsed and compiled with; returns the new count. */
size_t clang_add_flags(const char *const *arch_flags, const char **arguments, size_t count);

/* Bitcode that is ready for the optimizer but has not been through it. */
status clang_emit_bitcode(const buffer *source, const char *const *arch_flags, buffer *bitcode);

/* An object from a source that holds only data, such as a kernel table. */
status clang_compile_data(const buffer *source, buffer *object);

#endif
