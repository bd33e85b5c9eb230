/* GLSL to SPIR-V, in this process: glslang compiles, and SPIRV-Tools validates, optimizes and
 * validates again. */
#ifndef JIT_VULKAN_SPIRV_H
#define JIT_VULKAN_SPIRV_H

#include "jit/backend.h"

/* Appends a module for Vulkan 1.1. May be called from many threads. A source that does not compile
 * is CHECK_FAILED, with diagnostics at template lines. */
status_t spirv_compile(const char *source, buffer_t *out);

/* Appends the module as a driver sees it when constant number i is values[i]. If that is invalid,
 * it is CHECK_FAILED. */
status_t spirv_specialize(const buffer_t *module, const uint32_t *values, uint32_t value_count,
                          buffer_t *out);

/* Sets the identity and the version, from both libraries'. */
void spirv_identify(compiler_info_t *out);

/* Whether this glslang has GL_KHR_cooperative_matrix. */
bool spirv_has_matrices(void);

#endif
