/* A CPU that qemu-user stands in for. Each loaded plan is a guest program (guest.h), and buffers
 * lie in a file that both sides map. */
#ifndef DEVICE_CPU_EMULATOR_H
#define DEVICE_CPU_EMULATOR_H

#include "device/device.h"

/* UNAVAILABLE says why nothing here emulates those features. */
status_t emulator_find(uint64_t features, device_t *out);

/* Gives the machine's session an executor that sends launches to guests. */
status_t emulator_open(device_context_t *device_context);

/* Puts memory that guests can reach in place of whole pages that are mapped. */
status_t emulator_share(const device_context_t *device_context, void *pages, size_t size,
                        bool is_writable);
void emulator_unshare(const device_context_t *device_context, const void *pages);

#endif
