/* Paths, whole-file reads and writes, and folders. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"

typedef struct {
    char text[PATH_MAX];
} path_t;

__attribute__((format(printf, 2, 3))) status_t path_printf(path_t *out, const char *format, ...);

/* The last component of `name`, less its extension. */
void path_stem(const char *name, path_t *stem);
/* Everything before that component, or ".". */
void path_folder(const char *name, path_t *folder);

typedef struct {
    const uint8_t *bytes;
    size_t size;
} mapped_file_t;

/* A file that cannot be opened is bad input. An empty one maps to no bytes. */
status_t file_map(const char *name, mapped_file_t *file);
void file_unmap(mapped_file_t *file);

/* Appends the file's content. */
status_t file_read(const char *name, buffer_t *out);
/* `info` describes the file that was read, even if another has taken its name since. */
status_t file_read_with_stat(const char *name, buffer_t *out, struct stat *info);

typedef struct {
    mode_t mode; /* whatever the umask */
    gid_t group; /* -1 for the usual one */
} file_access_t;

/* Sets what the file system allows. If the group cannot be changed, the file's present group gets
 * only the permissions of "others". */
void file_set_access(int descriptor, file_access_t access);

/* Replaces a file atomically: readers see the old content or the new, however the process ends. A
 * symbolic link is replaced, not followed. With no `access`, the umask decides. There is no fsync,
 * so a power failure may lose both versions. */
status_t file_replace(const char *name, const file_access_t *access, const void *bytes,
                      size_t size);

/* The same for a file that the user named: links are followed, permissions are kept, and a device
 * or pipe is written in place. Temporary files that killed runs left in its folder are removed. It
 * calls fsync, so a power failure leaves the old content or the new, and the new once this has
 * returned. */
status_t file_write(const char *name, const void *bytes, size_t size);
/* A dry run of file_write(), since permission bits do not tell whether a write will work. */
status_t file_check_writable(const char *name);

/* Both return false with errno set; a read that meets the end of the file leaves it 0. */
bool write_fully(int descriptor, const void *bytes, size_t size);
bool read_fully(int descriptor, void *bytes, size_t size);

/* Like mkdir -p with the given mode. The umask applies to the group and others, but not to the
 * owner. */
status_t folder_create(const char *name, unsigned mode);

/* Serializes runs that read, modify and replace the file `name`, by locking its folder. It goes
 * ahead unlocked where the file system has no locks, and after some seconds, since the holder may
 * be a flock(1) around this very run. Either way, pass the result to folder_unlock(). */
int folder_lock_parent(const char *name);
void folder_unlock(const int *lock);

/* Visits everything under `folder` in name order, without following links. Names are relative to
 * it, and those of folders end in a slash. */
typedef status_t entry_visitor_t(const char *folder, const char *name, bool is_folder,
                                 void *context);
status_t folder_walk(const char *folder, entry_visitor_t *visit, void *context);

/* Deletes a tree without following links. It is safe in a signal handler, and returns whether the
 * tree is gone. */
bool folder_remove(const char *name);

#endif
