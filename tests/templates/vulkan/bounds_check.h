/* Finds accesses outside the buffer ranges that the runtime binds, even those whose values go
 * unused. */
#ifndef TESTS_TEMPLATES_VULKAN_BOUNDS_CHECK_H
#define TESTS_TEMPLATES_VULKAN_BOUNDS_CHECK_H

#include "tests/support/kernel_check.h"

/* Between these calls, no guard bands are bound and kernels check every index. Formats must have
 * one part. The second returns whether every access was in range. */
void bounds_check_begin(rig_t *rig);
bool bounds_check_end(rig_t *rig);

#endif
