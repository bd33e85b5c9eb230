/* How much shared memory a SPIR-V module declares. */
#ifndef JIT_VULKAN_SHARED_MEMORY_H
#define JIT_VULKAN_SHARED_MEMORY_H

#include "base/buffer.h"

/* The module must be valid and specialized. A variable of no known size is CHECK_FAILED. */
status_t spirv_shared_bytes(const buffer_t *module, size_t *bytes);

#endif
