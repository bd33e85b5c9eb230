/* A CPU that qemu-user emulates. Each loaded plan is a guest program (jit/cpu/guest.h), and buffers
 * lie in a file that both host and guest map. */
#ifndef DEVICE_CPU_EMULATOR_H
#define DEVICE_CPU_EMULATOR_H

#include "device/device.h"

/* UNAVAILABLE says why nothing here emulates those features. */
status_t emulator_find(uint64_t features, device_t *out);

/* Gives the device context's session an executor that sends launches to the guests. */
status_t emulator_open(device_context_t *device_context);

/* Replaces whole mapped pages with memory that the guests can reach. */
status_t emulator_share(const device_context_t *device_context, void *pages, size_t size,
                        bool is_writable);
void emulator_unshare(const device_context_t *device_context, const void *pages);

#endif
