/* A bundle's manifest.json: what it holds, and the digest of each of its files. That list is how a
 * bundle's own files are told from anything else in its folder. */
#ifndef BUNDLE_MANIFEST_H
#define BUNDLE_MANIFEST_H

#include "base/digest.h"
#include "base/json.h"
#include "gen/table.h"

/* Lists the files now in `folder`, and writes the manifest there. An exported library has no
 * tensors, and weights alone have no plans. */
status_t manifest_write(const char *folder, const char *name, digest_t fingerprint, json_t *tensors,
                        const kernel_library_t *library);

status_t manifest_read(const char *folder, json_t **manifest);

/* CHECK_FAILED if a listed file whose name begins with `prefix` is missing or has changed. */
status_t manifest_check_files(const char *folder, const json_t *manifest, const char *prefix);

typedef enum { CONTAINS_WEIGHTS = 1, CONTAINS_KERNELS = 2, CONTAINS_BOTH = 3 } bundle_contents_t;

/* Succeeds if the path is free, an empty folder, or a bundle with nothing added to it that holds no
 * more than its successor will. */
status_t require_replaceable(const char *folder, bundle_contents_t successor);

#endif
