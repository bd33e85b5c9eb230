/* GLSL to SPIR-V, in this process: glslang compiles, and SPIRV-Tools validates, optimizes and
 * validates again. */
#ifndef JIT_VULKAN_SPIRV_H
#define JIT_VULKAN_SPIRV_H

#include "base/buffer.h"
#include "base/digest.h"

/* Appends a module for Vulkan 1.1. May be called from many threads. A source that does not compile
 * is CHECK_FAILED, with diagnostics at template lines. */
status spirv_compile(const char *source, buffer *out);

/* Of both libraries' versions. */
digest spirv_compiler_identity(void);

/* Whether this glslang has GL_KHR_cooperative_matrix. */
bool spirv_has_matrices(void);

#endif
