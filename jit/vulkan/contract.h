/* Checks that a module matches what its step declares to the runtime, also on devices that this
 * machine lacks. */
#ifndef JIT_VULKAN_CONTRACT_H
#define JIT_VULKAN_CONTRACT_H

#include "base/buffer.h"
#include "runtime/opscope_table.h"

/* CHECK_FAILED if, specialized for some device, the module is invalid or declares more shared
 * memory than the step does. */
status_t vulkan_check_contract(const opscope_step *step, const buffer_t *module);

#endif
