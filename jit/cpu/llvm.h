/* LLVM's C API: bitcode to an object, and objects into this process. */
#ifndef JIT_CPU_LLVM_H
#define JIT_CPU_LLVM_H

#include "gen/generator.h"

/* Optimizes, and appends position-independent code. An object that needs any outside symbol is
 * refused. */
status_t llvm_emit_object(const buffer_t *bitcode, buffer_t *object);

status_t llvm_load(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS], void **handle);
void llvm_unload(void *handle);

#endif
