/* Whether anyone but this user and root could have written a part of the cache. */
#ifndef CACHE_TRUST_H
#define CACHE_TRUST_H

#include "base/files.h"

/* BAD_INPUT says who could. `facts` are those of the file or folder `name`. */
status_t require_private(const char *name, const struct stat *file_stat);

/* The same for a folder, and for the link that leads to it if it is one. One that cannot be
 * examined passes, since nothing is believed of an entry until that has passed too. */
status_t require_private_folder(const char *name);

/* The same for the entries in a folder that others can enter. */
status_t require_private_entries(const char *folder);

#endif
