/* The optimizer of SPIRV-Tools, which older releases offer only to C++. */
#ifndef JIT_VULKAN_OPTIMIZER_H
#define JIT_VULKAN_OPTIMIZER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Gives new words, which the caller frees, and updates `count`. NULL if it fails. */
uint32_t *spirv_optimize(const uint32_t *words, size_t *count);

/* The same, but it only turns specialization constants into plain ones: number i into values[i]. */
uint32_t *spirv_freeze(const uint32_t *words, size_t *count, const uint32_t *values,
                       uint32_t value_count);

#ifdef __cplusplus
}
#endif

#endif
