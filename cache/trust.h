/* Whether anyone but this user and root could have written a part of the cache. */
#ifndef CACHE_TRUST_H
#define CACHE_TRUST_H

#include "base/files.h"

/* BAD_INPUT says who else could write to `name`, the file or folder that `file_stat` describes. */
status_t require_private(const char *name, const struct stat *file_stat);

/* The same for a folder, and for the link to it if `name` is one. A folder that stat() fails on
 * passes, since each entry is checked again when it is read. */
status_t require_private_folder(const char *name);

/* The same for the entries in a folder that others can enter. */
status_t require_private_entries(const char *folder);

#endif
