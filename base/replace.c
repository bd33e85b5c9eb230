/* Writes a file whole or not at all. It has no name until it is complete, where the file system
 * allows that, and a scratch name elsewhere. */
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
    const char *name; /* or NULL, only to try the folder */
    path_t folder;
    const file_access_t *access;
    const void *bytes;
    size_t size;
    bool is_durable; /* the content reaches the disk before it takes the name */
} replacement_t;

/* These two leave errno to tell of an earlier failure. */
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

static int create(const replacement_t *job, const char *name, int flags) {
    return open(name, O_WRONLY | O_CLOEXEC | flags, job->access ? 0600 : 0666);
}

static bool fill(const replacement_t *job, int descriptor) {
    if (job->access)
        file_set_access(descriptor, *job->access);
    if (!write_fully(descriptor, job->bytes, job->size) ||
        (job->is_durable && !flush_descriptor(descriptor)))
        return false;
    /* NFS tells of a full disk only at a close. Closing a copy keeps the lock. */
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0;
}

static bool write_named(const replacement_t *job) {
    enum { MAX_TRIES = 8 };
    SCOPED(interrupts_unblock) const sigset_t held = interrupts_block();
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        path_t scratch;
        errno = ENAMETOOLONG;
        if (temp_name(job->folder.text, &scratch) != OK)
            return false;
        SCOPED(close_quietly) const int descriptor = create(job, scratch.text, O_CREAT | O_EXCL);
        if (descriptor < 0)
            return false;
        if (temp_lock(descriptor, scratch.text) == LOCK_LOST) {
            unlink(scratch.text);
            continue;
        }
        if (job->name && fill(job, descriptor) && rename(scratch.text, job->name) == 0)
            return true;
        unlink_quietly(scratch.text);
        return !job->name;
    }
    errno = EBUSY;
    return false;
}

/* A link cannot replace, so that takes a scratch name for the time of one rename. */
static bool give_name(const replacement_t *job, int descriptor) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", descriptor);
    if (linkat(AT_FDCWD, self, AT_FDCWD, job->name, AT_SYMLINK_FOLLOW) == 0)
        return true;
    path_t scratch;
    if (errno != EEXIST || temp_name(job->folder.text, &scratch) != OK)
        return false;
    flock(descriptor, LOCK_EX);
    SCOPED(interrupts_unblock) const sigset_t held = interrupts_block();
    if (linkat(AT_FDCWD, self, AT_FDCWD, scratch.text, AT_SYMLINK_FOLLOW) != 0)
        return false;
    if (rename(scratch.text, job->name) == 0)
        return true;
    unlink(scratch.text);
    return false;
}

static bool replace(const replacement_t *job) {
    {
        SCOPED(close_quietly) const int nameless = create(job, job->folder.text, O_TMPFILE);
        if (nameless >= 0 && job->name && !fill(job, nameless))
            return false;
        if (nameless >= 0 && (!job->name || give_name(job, nameless)))
            return true;
    }
    return write_named(job);
}

static status_t cannot_write(const char *name) {
    return FAIL(SYSTEM_ERROR, "cannot write %s: %s", name, strerror(errno));
}

status_t file_replace(const char *name, const file_access_t *access, const void *bytes,
                      size_t size) {
    replacement_t job = {name, .access = access, .bytes = bytes, .size = size};
    path_folder(name, &job.folder);
    return replace(&job) ? OK : cannot_write(name);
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
        struct statfs system;
        out->is_stream =
            statfs(out->folder.text, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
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
    struct stat facts = {0};
    *out = (output_t){.exists = stat(name, &facts) == 0};
    if (!out->exists && errno != ENOENT) /* such as a link that the system will not follow */
        return cannot_write(name);
    out->access = (file_access_t){facts.st_mode & ACCESSPERMS, facts.st_gid};
    out->is_stream = out->exists && !S_ISREG(facts.st_mode);
    TRY(path_printf(&out->name, "%s", name));
    if (!out->is_stream && !follow_links(out))
        return cannot_write(name);
    if (!out->is_stream)
        temp_remove_stale(out->folder.text, NULL);
    return OK;
}

/* Standard output or error, if either is that file, or else -1. */
static int standard_stream_at(const char *name) {
    struct stat named, held;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if (stat(name, &named) == 0 && fstat(stream, &held) == 0 && named.st_dev == held.st_dev &&
            named.st_ino == held.st_ino)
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
    output_t found;
    TRY(find_output(name, &found));
    if (found.is_stream)
        return write_stream(name, bytes, size) ? OK : cannot_write(name);
    const replacement_t job = {found.name.text, found.folder, found.exists ? &found.access : NULL,
                               bytes,           size,         .is_durable = true};
    return replace(&job) ? flush_parent_folder(job.name) : cannot_write(job.name);
}

status_t file_check_writable(const char *name) {
    output_t found;
    TRY(find_output(name, &found));
    const bool can = found.is_stream ? access(name, W_OK) == 0
                                     : replace(&(replacement_t){.folder = found.folder});
    return can ? OK : cannot_write(name);
}
