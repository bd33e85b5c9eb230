/* Names and locks temporary files, and removes stale ones. */
#include "base/temp_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define PREFIX ".opscope-partial-"
enum { DIGITS = 16 };

/* Random, since PIDs repeat across the containers and machines that may share a folder. */
status_t temp_name(const char *folder, path_t *out) {
    unsigned long long unique;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        unique = (unsigned long long)time(NULL) << 32 | (unsigned)gettid();
    return path_printf(out, "%s%s/" PREFIX "%0*llx", *folder == '/' ? "" : "./", folder, DIGITS,
                       unique);
}

static bool is_temp_name(const char *name) {
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 && strlen(name) == strlen(PREFIX) + DIGITS &&
           strspn(name + strlen(PREFIX), "0123456789abcdef") == DIGITS;
}

bool temp_has_name(int descriptor, const char *name) {
    struct stat opened, named;
    return fstat(descriptor, &opened) == 0 && lstat(name, &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

lock_outcome_t temp_lock(int descriptor, const char *name) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? LOCK_LOST : LOCK_UNSUPPORTED;
    return temp_has_name(descriptor, name) ? LOCK_HELD : LOCK_LOST;
}

static void remove_if_stale(const char *name, const struct stat *info) {
    enum { MAX_WRITE_PAUSE_SECONDS = 3600 }; /* in writing one file */
    const int descriptor = open(name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return;
    const lock_outcome_t lock = temp_lock(descriptor, name);
    if (lock == LOCK_HELD ||
        (lock == LOCK_UNSUPPORTED && time(NULL) - info->st_mtime > MAX_WRITE_PAUSE_SECONDS))
        unlink(name);
    close(descriptor);
}

void temp_remove_stale(const char *folder, temp_folder_visitor_t *visit) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        path_t name;
        struct stat info;
        if (!is_temp_name(entry->d_name) ||
            path_printf(&name, "%s/%s", folder, entry->d_name) != OK ||
            lstat(name.text, &info) != 0)
            continue;
        if (S_ISREG(info.st_mode))
            remove_if_stale(name.text, &info);
        else if (S_ISDIR(info.st_mode) && visit)
            visit(folder, name.text, &info);
    }
    closedir(listing);
}
