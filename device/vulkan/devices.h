/* Finds Vulkan devices, and creates one as a caller of the runtime would. */
#ifndef DEVICE_VULKAN_DEVICES_H
#define DEVICE_VULKAN_DEVICES_H

#include "device/device.h"

/* Discrete GPUs come first, and software last. */
status_t vulkan_find_device(size_t number, size_t threads, device_t *out);
/* The platform's find_emulator(). */
status_t vulkan_find_software(uint64_t features, device_t *out);

/* Sets native_context to an opscope_vulkan_context, on a VkDevice that has the device's features
 * and no others. */
status_t vulkan_connect(device_context_t *device_context);
void vulkan_disconnect(device_context_t *device_context);

/* The valid bits of a timestamp on the context's queue; 0 if it has no timestamps. */
unsigned vulkan_timestamp_bits(const device_context_t *device_context);

#endif
