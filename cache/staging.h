/* Builds a folder beside its destination and swaps it in whole. An interrupted or failed build
 * leaves the destination as it was, and nothing else behind. */
#ifndef CACHE_STAGING_H
#define CACHE_STAGING_H

#include "base/files.h"

typedef struct {
    path folder; /* empty once it is gone */
    path destination;
} staging;

/* One at a time in a process. */
status staging_begin(const char *destination, staging *out);

/* Writes a file at a path within the folder, creating what leads to it. */
status staging_write(const staging *stage, const char *name, const void *bytes, size_t size);

/* Whatever was at the destination is deleted. */
status staging_publish(staging *stage);
void staging_discard(staging *stage);

#endif
