/* Builds the new folder inside a scratch folder, which holds enough for any process to clean up
 * after a crash. */
#include "bundle/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/flush.h"
#include "base/temp_files.h"

/* What a scratch folder holds. The last two exist only where folders cannot be exchanged. */
#define LOCK "lock" /* a file, since NFS locks no folders */
#define NEW "new"
#define OLD "old"       /* what was at the destination */
#define ORIGIN "origin" /* a file that has the destination's path from here */

enum { MAX_TRIES = 16 }; /* of a step that a concurrent run can make fail */

static bool is_absent(int scratch, const char *name) {
    return faccessat(scratch, name, F_OK, 0) != 0 && errno == ENOENT;
}

static bool restore_old_at(int scratch) {
    if (is_absent(scratch, OLD) || is_absent(scratch, NEW))
        return true;
    const int origin = openat(scratch, ORIGIN, O_RDONLY | O_CLOEXEC);
    if (origin < 0)
        return errno == ENOENT;
    char name[sizeof "../" + NAME_MAX] = {0};
    const bool is_known = read(origin, name, sizeof name - 1) >= 0;
    close(origin);
    if (!is_known)
        return false;
    if (renameat(scratch, OLD, scratch, name) != 0 && errno != ENOENT && errno != ENOTEMPTY &&
        errno != EEXIST)
        return false;
    return unlinkat(scratch, ORIGIN, 0) == 0 || errno == ENOENT;
}

/* Moves the old folder back to the destination, unless the new one is there. If this fails, the
 * scratch folder may have the only copy. */
static bool restore_old(const char *scratch) {
    const int folder = open(scratch, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT || errno == ENOTDIR;
    const bool is_restored = restore_old_at(folder);
    close(folder);
    return is_restored;
}

static bool clean_up(const void *scratch) {
    return restore_old(scratch) && folder_remove(scratch);
}

static lock_outcome_t take_lock(const char *scratch, int *descriptor) {
    path_t name;
    *descriptor = path_printf(&name, "%s/" LOCK, scratch) == OK
                      ? open(name.text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
                      : -1;
    return *descriptor < 0 ? LOCK_LOST : temp_lock(*descriptor, name.text);
}

/* The folder is renamed first, so a live run that was mistaken for a dead one finds all of it gone,
 * and cannot publish a part. */
static void clean_up_if_abandoned(const char *parent, const char *scratch,
                                  const struct stat *status) {
    if (status->st_uid != geteuid())
        return;
    int lock;
    path_t taken;
    const bool is_taken = take_lock(scratch, &lock) == LOCK_HELD &&
                          temp_name(parent, &taken) == OK && rename(scratch, taken.text) == 0;
    if (lock >= 0)
        close(lock);
    if (is_taken)
        clean_up(taken.text);
}

/* Through a link, it is the folder that is replaced and not the link. */
static status_t resolve_destination(const char *path, path_t *destination, path_t *parent) {
    if (!realpath(path, destination->text))
        TRY(path_printf(destination, "%s", path));
    path_folder(destination->text, parent);
    return OK;
}

void staging_clean_abandoned(const char *destination) {
    path_t resolved, parent;
    if (resolve_destination(destination, &resolved, &parent) == OK)
        temp_remove_stale(parent.text, clean_up_if_abandoned);
}

static bool create_scratch(staging_t *staging) {
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        if (folder_create(staging->scratch.text, 0700) != OK)
            return false;
        if (take_lock(staging->scratch.text, &staging->lock) != LOCK_LOST)
            return true;
        if (staging->lock >= 0)
            close(staging->lock);
        staging->lock = -1;
        usleep(
            1000u *
            (unsigned)(tries * tries)); /* for the other run's cleanup, which holds it, to finish */
    }
    return false;
}

status_t staging_begin(const char *destination, staging_t *out) {
    *out = (staging_t){.lock = -1};
    path_t parent, folder;
    TRY(resolve_destination(destination, &out->destination, &parent));
    TRY(folder_create(parent.text, 0777));
    TRY(temp_name(parent.text, &out->scratch));
    TRY(path_printf(&folder, "%s/" NEW, out->scratch.text));
    out->folder = folder;
    cleanup_register(clean_up, out->scratch.text);
    if (!create_scratch(out) || folder_create(folder.text, 0777) != OK)
        return FAIL(SYSTEM_ERROR, "cannot write in %s: %s", parent.text, strerror(errno));
    return OK;
}

status_t staging_write(const staging_t *staging, const char *name, const void *bytes, size_t size) {
    path_t file, parent;
    TRY(path_printf(&file, "%s/%s", staging->folder.text, name));
    path_folder(file.text, &parent);
    TRY(folder_create(parent.text, 0777));
    return file_replace(file.text, NULL, bytes, size);
}

/* For network file systems, which cannot exchange. */
static bool move_aside(const staging_t *staging) {
    const char *to = staging->destination.text, *slash = strrchr(to, '/');
    path_t old, origin, origin_path;
    errno = ENAMETOOLONG;
    if (path_printf(&old, "%s/" OLD, staging->scratch.text) != OK ||
        path_printf(&origin, "%s/" ORIGIN, staging->scratch.text) != OK ||
        path_printf(&origin_path, "../%s", slash ? slash + 1 : to) != OK ||
        !restore_old(staging->scratch.text)) /* from an earlier try */
        return false;
    folder_remove(old.text);
    /* ORIGIN must be on the disk before the old folder moves. */
    return file_write(origin.text, origin_path.text, strlen(origin_path.text)) == OK &&
           flush_parent_folder(staging->scratch.text) == OK &&
           (rename(to, old.text) == 0 || errno == ENOENT);
}

/* Leaves whatever is replaced in the scratch folder. */
static bool swap_in(const staging_t *staging) {
    const char *from = staging->folder.text, *to = staging->destination.text;
    for (int tries = 0; rename(from, to) != 0; tries++) {
        if ((errno != ENOTEMPTY && errno != EEXIST) || tries == MAX_TRIES)
            return false;
        if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0)
            return true;
        if (!move_aside(staging))
            return false;
    }
    return true;
}

static status_t publish(const staging_t *staging) {
    path_t lock;
    TRY(path_printf(&lock, "%s/" LOCK, staging->scratch.text));
    const status_t flushed = flush_tree(staging->folder.text);
    if (!temp_has_name(staging->lock, lock.text))
        return FAIL(SYSTEM_ERROR, "%s was removed while %s was being built in it; run this again",
                    staging->scratch.text, staging->destination.text);
    TRY(flushed);
    if (!swap_in(staging))
        return FAIL(SYSTEM_ERROR, "cannot replace %s: %s", staging->destination.text,
                    strerror(errno));
    return flush_parent_folder(staging->destination.text); /* before the old folder is deleted */
}

status_t staging_publish(staging_t *staging) {
    const status_t outcome = publish(staging);
    staging_discard(staging);
    return outcome;
}

void staging_discard(staging_t *staging) {
    if (!staging->folder.text[0])
        return;
    if (staging->lock >= 0) /* first, since NFS cannot remove a file that is open */
        close(staging->lock);
    cleanup_run();
    staging->folder.text[0] = '\0';
}
