/* Atomic file replacement. The new file has no name until it is complete (O_TMPFILE) where the file
 * system allows that, and a temporary name elsewhere. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/flush.h"
#include "base/temp_files.h"

typedef struct {
    const char *name; /* or NULL for a dry run */
    path_t folder;
    const file_access_t *access;
    const void *bytes;
    size_t size;
    bool is_durable; /* the content reaches the disk before it takes the name */
} replacement_t;

/* These two preserve errno. */
static void close_quietly(const int *descriptor) {
    const int error = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    errno = error;
}

static void unlink_quietly(const char *name) {
    const int error = errno;
    unlink(name);
    errno = error;
}

static int open_for_writing(const replacement_t *replacement, const char *name, int flags) {
    return open(name, O_WRONLY | O_CLOEXEC | flags, replacement->access ? 0600 : 0666);
}

static bool write_content(const replacement_t *replacement, int descriptor) {
    if (replacement->access)
        file_set_access(descriptor, *replacement->access);
    if (!write_fully(descriptor, replacement->bytes, replacement->size) ||
        (replacement->is_durable && !flush_descriptor(descriptor)))
        return false;
    /* NFS reports a full disk only on close. Closing a duplicate keeps the lock. */
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0;
}

static bool replace_by_rename(const replacement_t *replacement) {
    enum { MAX_TRIES = 8 };
    SCOPED(interrupts_unblock) const sigset_t saved_mask = interrupts_block();
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        path_t temp;
        errno = ENAMETOOLONG;
        if (temp_name(replacement->folder.text, &temp) != OK)
            return false;
        SCOPED(close_quietly) const int descriptor =
            open_for_writing(replacement, temp.text, O_CREAT | O_EXCL);
        if (descriptor < 0)
            return false;
        if (temp_lock(descriptor, temp.text) == LOCK_LOST) {
            unlink(temp.text);
            continue;
        }
        if (replacement->name && write_content(replacement, descriptor) &&
            rename(temp.text, replacement->name) == 0)
            return true;
        unlink_quietly(temp.text);
        return !replacement->name;
    }
    errno = EBUSY;
    return false;
}

/* linkat cannot overwrite, so an existing file is replaced through a temporary name and a
 * rename. */
static bool link_into_place(const replacement_t *replacement, int descriptor) {
    char descriptor_path[32];
    snprintf(descriptor_path, sizeof descriptor_path, "/proc/self/fd/%d", descriptor);
    if (linkat(AT_FDCWD, descriptor_path, AT_FDCWD, replacement->name, AT_SYMLINK_FOLLOW) == 0)
        return true;
    path_t temp;
    if (errno != EEXIST || temp_name(replacement->folder.text, &temp) != OK)
        return false;
    flock(descriptor, LOCK_EX);
    SCOPED(interrupts_unblock) const sigset_t saved_mask = interrupts_block();
    if (linkat(AT_FDCWD, descriptor_path, AT_FDCWD, temp.text, AT_SYMLINK_FOLLOW) != 0)
        return false;
    if (rename(temp.text, replacement->name) == 0)
        return true;
    unlink(temp.text);
    return false;
}

static bool replace(const replacement_t *replacement) {
    {
        SCOPED(close_quietly) const int tmpfile_descriptor =
            open_for_writing(replacement, replacement->folder.text, O_TMPFILE);
        if (tmpfile_descriptor >= 0 && replacement->name &&
            !write_content(replacement, tmpfile_descriptor))
            return false;
        if (tmpfile_descriptor >= 0 &&
            (!replacement->name || link_into_place(replacement, tmpfile_descriptor)))
            return true;
    }
    return replace_by_rename(replacement);
}

static status_t cannot_write(const char *name) {
    return FAIL(SYSTEM_ERROR, "cannot write %s: %s", name, strerror(errno));
}

status_t file_replace(const char *name, const file_access_t *access, const void *bytes,
                      size_t size) {
    replacement_t replacement = {name, .access = access, .bytes = bytes, .size = size};
    path_folder(name, &replacement.folder);
    return replace(&replacement) ? OK : cannot_write(name);
}

/* Where a file that the user named is. */
typedef struct {
    path_t name, folder;
    bool is_stream; /* and so cannot be replaced */
    bool exists;
    file_access_t access;
} output_t;

/* /dev/stdout leads through /proc to whatever is open, which another file would not replace. */
static bool follow_links(output_t *out) {
    enum { MAX_LINKS = 40 };
    for (int links = 0; links < MAX_LINKS; links++) {
        path_folder(out->name.text, &out->folder);
        path_t next = {0};
        if (readlink(out->name.text, next.text, sizeof next.text - 1) < 0)
            return true;
        struct statfs file_system;
        out->is_stream =
            statfs(out->folder.text, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC;
        if (out->is_stream)
            return true;
        if (next.text[0] == '/')
            out->name = next;
        else if (path_printf(&out->name, "%s/%s", out->folder.text, next.text) != OK)
            break;
    }
    errno = ELOOP;
    return false;
}

static status_t find_output(const char *name, output_t *out) {
    struct stat info = {0};
    *out = (output_t){.exists = stat(name, &info) == 0};
    if (!out->exists && errno != ENOENT) /* such as a link that the system will not follow */
        return cannot_write(name);
    out->access = (file_access_t){info.st_mode & ACCESSPERMS, info.st_gid};
    out->is_stream = out->exists && !S_ISREG(info.st_mode);
    TRY(path_printf(&out->name, "%s", name));
    if (!out->is_stream && !follow_links(out))
        return cannot_write(name);
    if (!out->is_stream)
        temp_remove_stale(out->folder.text, NULL);
    return OK;
}

/* Standard output or error, if either is that file, or else -1. */
static int standard_stream_at(const char *name) {
    struct stat named, opened;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if (stat(name, &named) == 0 && fstat(stream, &opened) == 0 &&
            named.st_dev == opened.st_dev && named.st_ino == opened.st_ino)
            return stream;
    return -1;
}

/* Opening a standard stream again would empty the log that it goes to. */
static bool write_stream(const char *name, const void *bytes, size_t size) {
    const int stream = standard_stream_at(name);
    if (stream >= 0)
        return fflush(stdout) == 0 && write_fully(stream, bytes, size);
    SCOPED(close_quietly) const int descriptor = open(name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return descriptor >= 0 && write_fully(descriptor, bytes, size);
}

status_t file_write(const char *name, const void *bytes, size_t size) {
    output_t output;
    TRY(find_output(name, &output));
    if (output.is_stream)
        return write_stream(name, bytes, size) ? OK : cannot_write(name);
    const replacement_t replacement = {
        output.name.text,  output.folder, output.exists ? &output.access : NULL, bytes, size,
        .is_durable = true};
    return replace(&replacement) ? flush_parent_folder(replacement.name)
                                 : cannot_write(replacement.name);
}

status_t file_check_writable(const char *name) {
    output_t output;
    TRY(find_output(name, &output));
    const bool is_writable = output.is_stream ? access(name, W_OK) == 0
                                              : replace(&(replacement_t){.folder = output.folder});
    return is_writable ? OK : cannot_write(name);
}
