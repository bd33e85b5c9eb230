/* LLVM's C API: bitcode to an object, and objects into this process. */
#ifndef JIT_CPU_LLVM_H
#define JIT_CPU_LLVM_H

#include "gen/generator.h"

/* Optimizes, and appends position-independent code. An object that needs any outside symbol is
 * refused. */
status llvm_emit_object(const buffer *bitcode, buffer *object);

status llvm_load(plan_outline *outline, const buffer objects[MOST_UNITS], void **handle);
void llvm_unload(void *handle);

#endif
