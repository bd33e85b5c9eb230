/* Writes a kernel library with no weights. */
#ifndef BUNDLE_EXPORT_H
#define BUNDLE_EXPORT_H

#include "cache/objects.h"

/* Builds the library and its manifest beside `folder`, and swaps them in, unless the folder holds
 * something else than a library. `tools` is as for library_write(). */
status_t library_export(const char *folder, const char *name, digest_t fingerprint,
                        const kernel_library_t *library, toolchain_t *tools);

#endif
