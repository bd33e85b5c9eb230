/* Whole-file reading and writing, and folders. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include <limits.h>

#include "base/buffer.h"

typedef struct {
    char text[PATH_MAX];
} path;

__attribute__((format(printf, 2, 3))) status path_printf(path *out, const char *format, ...);

/* The last component of `name`, less its extension. */
void path_stem(const char *name, path *stem);

typedef struct {
    const uint8_t *bytes;
    size_t size;
} mapped_file;

/* A file that cannot be opened is bad input. An empty one maps to no bytes. */
status file_map(const char *name, mapped_file *file);
void file_unmap(mapped_file *file);

/* Appends the file's content. */
status file_read(const char *name, buffer *out);

/* Readers see the old content or the new, never a part. A device or pipe is written in place. */
status file_write(const char *name, const void *bytes, size_t size);

/* Both return false with errno set; a read that meets the end of the file leaves it 0. */
bool write_fully(int descriptor, const void *bytes, size_t size);
bool read_fully(int descriptor, void *bytes, size_t size);

/* Creates `name` and its missing parents with the given permissions. */
status folder_create(const char *name, unsigned mode);

/* Visits everything under `folder` in name order, without following links. Names are relative to
 * it, and those of folders end in a slash. */
typedef status entry_visitor(const char *folder, const char *name, bool is_folder, void *context);
status folder_walk(const char *folder, entry_visitor *visit, void *context);

/* Deletes a tree without following links. */
void folder_remove(const char *name);

#endif
