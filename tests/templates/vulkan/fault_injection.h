/* Plants a fault in kernels that are made from the embedded templates. */
#ifndef TESTS_TEMPLATES_VULKAN_FAULT_INJECTION_H
#define TESTS_TEMPLATES_VULKAN_FAULT_INJECTION_H

#include "jit/backend.h"

/* The Vulkan backend, except that it compiles $PLANT_NEW in place of $PLANT_OLD, if those are set.
 */
const backend_t *fault_injection_backend(void);

#endif
