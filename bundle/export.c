/* Stages and publishes a kernel library. */
#include "bundle/export.h"

#include "bundle/library.h"
#include "bundle/manifest.h"

status_t library_export(const char *folder, const char *name, digest_t fingerprint,
                        const kernel_library_t *library, toolchain_t *tools) {
    SCOPED(staging_discard) staging_t staging = {0};
    TRY(staging_begin(folder, &staging));
    TRY(library_write(&staging, name, library, tools));
    json_auto_t *no_tensors = json_array();
    TRY(manifest_write(staging.folder.text, name, fingerprint, no_tensors, library));
    TRY(require_replaceable(folder, CONTAINS_KERNELS));
    return staging_publish(&staging);
}
