/* Files and folders. */
#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

status_t path_printf(path_t *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(out->text, sizeof out->text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof out->text)
        return FAIL(BAD_INPUT, "the path %.60s... is too long", out->text);
    return OK;
}

void path_stem(const char *name, path_t *stem) {
    size_t end = strlen(name);
    while (end > 0 && name[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && name[start - 1] != '/')
        start--;
    const char *dot = memrchr(name + start, '.', end - start);
    if (dot && dot > name + start)
        end = (size_t)(dot - name);
    snprintf(stem->text, sizeof stem->text, "%.*s", (int)(end - start), name + start);
}

void path_folder(const char *name, path_t *folder) {
    path_t copy;
    snprintf(copy.text, sizeof copy.text, "%s", name);
    snprintf(folder->text, sizeof folder->text, "%s", dirname(copy.text));
}

static status_t map_descriptor(const char *name, int descriptor, mapped_file_t *file) {
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return FAIL(SYSTEM_ERROR, "cannot examine %s: %s", name, strerror(errno));
    if (!S_ISREG(info.st_mode))
        return FAIL(BAD_INPUT, "%s is %s; give the path of a file", name,
                    S_ISDIR(info.st_mode) ? "a folder" : "a pipe or a device");
    if (info.st_size == 0)
        return OK;
    void *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return FAIL(SYSTEM_ERROR, "cannot map %s: %s", name, strerror(errno));
    *file = (mapped_file_t){bytes, (size_t)info.st_size};
    return OK;
}

status_t file_map(const char *name, mapped_file_t *file) {
    *file = (mapped_file_t){0};
    const int descriptor = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return FAIL(BAD_INPUT, "cannot open %s: %s; check the path", name, strerror(errno));
    const status_t status = map_descriptor(name, descriptor, file);
    close(descriptor);
    return status;
}

void file_unmap(mapped_file_t *file) {
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
    *file = (mapped_file_t){0};
}

/* Uses read(), since with mmap a file that shrinks or a stale NFS handle would raise SIGBUS. */
status_t file_read_with_stat(const char *name, buffer_t *out, struct stat *info) {
    const int descriptor = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return FAIL(BAD_INPUT, "cannot open %s: %s", name, strerror(errno));
    void *tail = fstat(descriptor, info) == 0 ? buffer_extend(out, (size_t)info->st_size) : NULL;
    const bool is_complete = tail && read_fully(descriptor, tail, (size_t)info->st_size);
    const int error = errno;
    close(descriptor);
    return is_complete ? OK : FAIL(SYSTEM_ERROR, "cannot read %s: %s", name, strerror(error));
}

status_t file_read(const char *name, buffer_t *out) {
    struct stat unused;
    return file_read_with_stat(name, out, &unused);
}

void file_set_access(int descriptor, file_access_t access) {
    if (fchown(descriptor, (uid_t)-1, access.group) != 0)
        access.mode = (access.mode & ~(mode_t)S_IRWXG) | (access.mode & S_IRWXO) << 3;
    fchmod(descriptor, access.mode);
}

bool write_fully(int descriptor, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = write(descriptor, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool read_fully(int descriptor, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        errno = 0;
        const ssize_t count = read(descriptor, (char *)bytes + done, size - done);
        if (count <= 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

status_t folder_create(const char *name, unsigned mode) {
    path_t partial;
    TRY(path_printf(&partial, "%s/", name));
    for (char *slash = strchr(partial.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const bool is_new = mkdir(partial.text, mode) == 0;
        if (!is_new && errno != EEXIST)
            return FAIL(SYSTEM_ERROR, "cannot create %s: %s", partial.text, strerror(errno));
        struct stat info;
        if (is_new && lstat(partial.text, &info) == 0 && (info.st_mode & S_IRWXU) != S_IRWXU)
            fchmodat(AT_FDCWD, partial.text, (info.st_mode & ALLPERMS) | S_IRWXU,
                     AT_SYMLINK_NOFOLLOW);
        *slash = '/';
    }
    return OK;
}

int folder_lock_parent(const char *name) {
    enum { MAX_TRIES = 1000, PAUSE_MICROSECONDS = 10000 };
    path_t resolved, folder;
    path_folder(realpath(name, resolved.text) ? resolved.text : name, &folder);
    const int lock = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 0; lock >= 0 && tries < MAX_TRIES; tries++) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        usleep(PAUSE_MICROSECONDS);
    }
    return lock;
}

void folder_unlock(const int *lock) {
    if (*lock >= 0)
        close(*lock);
}

static bool is_dots(const char *name) {
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static bool remove_tree(int parent, const char *name);

/* Uses getdents64, since opendir allocates. */
static void empty_folder(int folder) {
    fchmod(folder, S_IRWXU);
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            if (!is_dots(entry->d_name))
                remove_tree(folder, entry->d_name);
            at += entry->d_reclen;
        }
    }
}

static bool remove_tree(int parent, const char *name) {
    if (unlinkat(parent, name, 0) == 0)
        return true;
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0) {
        empty_folder(folder);
        close(folder);
    }
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

bool folder_remove(const char *name) {
    enum { MAX_PASSES = 4 }; /* a linker that is about to die may still be making files */
    for (int passes = 0; passes < MAX_PASSES; passes++)
        if (remove_tree(AT_FDCWD, name))
            return true;
    return false;
}

static int is_not_dots(const struct dirent *entry) {
    return !is_dots(entry->d_name);
}

static status_t walk(const char *folder, const char *prefix, entry_visitor_t *visit, void *context);

static status_t walk_entry(const char *folder, const char *prefix, const char *entry,
                           entry_visitor_t *visit, void *context) {
    path_t name, full;
    struct stat info;
    TRY(path_printf(&name, "%s%s", prefix, entry));
    TRY(path_printf(&full, "%s/%s", folder, name.text));
    const bool is_folder = lstat(full.text, &info) == 0 && S_ISDIR(info.st_mode);
    TRY(path_printf(&full, is_folder ? "%s/" : "%s", name.text));
    TRY(visit(folder, full.text, is_folder, context));
    return is_folder ? walk(folder, full.text, visit, context) : OK;
}

static status_t walk(const char *folder, const char *prefix, entry_visitor_t *visit,
                     void *context) {
    path_t directory;
    TRY(path_printf(&directory, "%s/%s", folder, prefix));
    struct dirent **entries;
    const int count = scandir(directory.text, &entries, is_not_dots, alphasort);
    if (count < 0)
        return FAIL(SYSTEM_ERROR, "cannot list %s: %s", directory.text, strerror(errno));
    status_t status = OK;
    for (int i = 0; i < count; i++) {
        if (status == OK)
            status = walk_entry(folder, prefix, entries[i]->d_name, visit, context);
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}

status_t folder_walk(const char *folder, entry_visitor_t *visit, void *context) {
    return walk(folder, "", visit, context);
}
