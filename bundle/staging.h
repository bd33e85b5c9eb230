/* Builds a folder beside its destination and swaps it in whole. A build that fails or is killed
 * leaves the destination as it was, and nothing else behind. A power failure leaves the old folder
 * or the new. */
#ifndef BUNDLE_STAGING_H
#define BUNDLE_STAGING_H

#include "base/files.h"

/* It must not be moved. */
typedef struct {
    path_t folder; /* that is being built; empty once it is gone */
    path_t destination;
    path_t scratch; /* holds the folder, and the lock */
    int lock;
} staging_t;

/* Removes scratch folders that dead runs left beside `destination`, as after a power failure. It
 * may restore a bundle there, so call it before looking at the destination. */
void staging_clean_abandoned(const char *destination);

/* One at a time in a process, from its main thread. */
status_t staging_begin(const char *destination, staging_t *out);

/* Writes a file at a path within the folder, creating what leads to it. */
status_t staging_write(const staging_t *staging, const char *name, const void *bytes, size_t size);

/* Whatever was at the destination is deleted, once the new folder is on the disk. */
status_t staging_publish(staging_t *staging);
void staging_discard(staging_t *staging);

#endif
