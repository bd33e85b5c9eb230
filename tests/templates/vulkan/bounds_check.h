/* Finds accesses past the ranges that production binds, even those whose values go unused. */
#ifndef TESTS_TEMPLATES_VULKAN_BOUNDS_CHECK_H
#define TESTS_TEMPLATES_VULKAN_BOUNDS_CHECK_H

#include "tests/support/trial.h"

/* Between these, the rig binds no overhang and its kernels check every index. Formats must be of
 * one part. Ending says whether all stayed in range. */
void bounds_begin(rig_t *subject);
bool bounds_end(rig_t *subject);

#endif
