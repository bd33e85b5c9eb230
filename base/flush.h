/* Waits until what was written is on the disk. A file system that cannot flush is no failure. */
#ifndef BASE_FLUSH_H
#define BASE_FLUSH_H

#include <stdbool.h>

#include "base/status.h"

/* Returns false with errno set. */
bool flush_descriptor(int descriptor);

/* A folder, and every file and folder in it. */
status_t flush_tree(const char *folder);

/* Makes a rename to `name` last, by flushing the folder that it is in. */
status_t flush_parent_folder(const char *name);

#endif
