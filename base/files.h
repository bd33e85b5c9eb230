/* Whole-file reading and writing, and folders. */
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
/* All but that component, or ".". */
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
/* The facts are those of the very file that was read, whatever has its name by now. */
status_t file_read_with_stat(const char *name, buffer_t *out, struct stat *facts);

typedef struct {
    mode_t mode; /* whatever the umask */
    gid_t group; /* -1 for the usual one */
} file_access_t;

/* As far as the file system allows. If the group cannot be given, the one that stays may do only
 * what anyone may. */
void file_set_access(int descriptor, file_access_t access);

/* Readers see the old content or the new, never a part, however the process ends. Whatever has the
 * name is replaced, even a link. With no `access`, the umask decides. Nothing is flushed, so a
 * power failure may lose both. */
status_t file_replace(const char *name, const file_access_t *access, const void *bytes,
                      size_t size);

/* The same for a file that the user named: links are followed, permissions are kept, and a device
 * or pipe is written in place. What killed runs left in its folder is removed. It is flushed, so a
 * power failure leaves the old content or the new, and the new once this has returned. */
status_t file_write(const char *name, const void *bytes, size_t size);
/* Does what file_write will, short of replacing the file: permissions do not tell all. */
status_t file_check_writable(const char *name);

/* Both return false with errno set; a read that meets the end of the file leaves it 0. */
bool write_fully(int descriptor, const void *bytes, size_t size);
bool read_fully(int descriptor, void *bytes, size_t size);

/* Creates `name` and its missing parents with the given permissions, less those that the umask
 * takes from others than the owner. */
status_t folder_create(const char *name, unsigned mode);

/* Makes runs that read, change and replace the file `name` take turns, by a lock on its folder. It
 * gives up where there are no locks, and after some seconds, since flock(1) around this very run
 * may be the holder. Either way, pass the result to folder_unlock(). */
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
