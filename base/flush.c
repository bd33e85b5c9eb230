/* Flushes files and folders. */
#include "base/flush.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

bool flush_descriptor(int descriptor) {
    return TEMP_FAILURE_RETRY(fsync(descriptor)) == 0 || errno == EINVAL || errno == ENOTSUP ||
           errno == ENOSYS;
}

/* A folder may be writable but not readable, and then it cannot be flushed. */
static bool flush_path(const char *name) {
    const int descriptor = open(name, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == EACCES;
    const bool is_flushed = flush_descriptor(descriptor);
    const int error = errno;
    close(descriptor);
    errno = error;
    return is_flushed;
}

static status_t flush_entry(const char *folder, const char *name, bool is_folder, void *context) {
    (void)is_folder;
    (void)context;
    path_t full;
    TRY(path_printf(&full, "%s/%s", folder, name));
    if (!flush_path(full.text))
        return FAIL(SYSTEM_ERROR, "cannot write %s to the disk: %s", full.text, strerror(errno));
    return OK;
}

status_t flush_tree(const char *folder) {
    TRY(folder_walk(folder, flush_entry, NULL));
    return flush_entry(folder, "", true, NULL);
}

status_t flush_parent_folder(const char *name) {
    path_t folder;
    path_folder(name, &folder);
    if (!flush_path(folder.text))
        return FAIL(SYSTEM_ERROR,
                    "cannot write the folder of %s to the disk: %s; it is in place, but may not "
                    "outlast a power failure",
                    name, strerror(errno));
    return OK;
}
