/* The cases of vulkan-host-tests. Each one's state is a rig of its own, with every feature. */
#ifndef TESTS_DEVICE_VULKAN_HOST_H
#define TESTS_DEVICE_VULKAN_HOST_H

#include "runtime/vulkan_session.h"
#include "tests/support/kernel_check.h"
#include "tests/support/unit.h"

void only_documented_features_are_enabled(void **state);
void tensors_share_blocks(void **state);
void readback_prefers_cached_memory(void **state);
void timing_rotates_through_copies(void **state);

#endif
