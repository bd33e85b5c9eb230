/* fsync for files and folders. A file system that does not support it is no failure. */
#ifndef BASE_FLUSH_H
#define BASE_FLUSH_H

#include <stdbool.h>

#include "base/status.h"

/* Returns false with errno set. */
bool flush_descriptor(int descriptor);

/* Flushes a folder, and every file and folder in it. */
status_t flush_tree(const char *folder);

/* Makes a rename to `name` durable. */
status_t flush_parent_folder(const char *name);

#endif
