/* Checks the owners, modes and groups of a cache's files. */
#include "cache/trust.h"

#include <dirent.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

static gid_t private_group = (gid_t)-1;

/* Finds the group that holds this user alone. Many systems give each user one, with a umask of 002.
 * A directory service may list no users, so the group must also have the user's name. */
static void find_private_group(void) {
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group_entry = user ? getgrgid(user->pw_gid) : NULL;
    if (!group_entry || strcmp(group_entry->gr_name, user->pw_name) != 0)
        return;
    const gid_t group = group_entry->gr_gid;
    bool is_alone = true;
    for (char *const *member = group_entry->gr_mem; *member; member++)
        is_alone &= strcmp(*member, user->pw_name) == 0;
    setpwent();
    while (is_alone && (user = getpwent()))
        is_alone = user->pw_gid != group || user->pw_uid == geteuid();
    endpwent();
    if (is_alone)
        private_group = group;
}

static status_t require_owned(const char *name, const struct stat *file_stat) {
    if (file_stat->st_uid != geteuid() && file_stat->st_uid != 0)
        return FAIL(BAD_INPUT, "%s belongs to another user (%u)", name, file_stat->st_uid);
    return OK;
}

status_t require_private(const char *name, const struct stat *file_stat) {
    TRY(require_owned(name, file_stat));
    if (file_stat->st_mode & S_IWOTH)
        return FAIL(BAD_INPUT, "anyone can write to %s", name);
    if (!(file_stat->st_mode & S_IWGRP))
        return OK;
    /* With an access list, the group's bits are the most that anyone on it may do. */
    if (getxattr(name, "system.posix_acl_access", NULL, 0) > 0)
        return FAIL(BAD_INPUT, "those on its access list can write to %s", name);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_private_group);
    if (file_stat->st_gid != private_group)
        return FAIL(BAD_INPUT, "its group (%u) can write to %s", file_stat->st_gid, name);
    return OK;
}

status_t require_private_folder(const char *name) {
    struct stat file_stat;
    if (lstat(name, &file_stat) == 0 && S_ISLNK(file_stat.st_mode))
        TRY(require_owned(name, &file_stat));
    return stat(name, &file_stat) == 0 && S_ISDIR(file_stat.st_mode)
               ? require_private(name, &file_stat)
               : OK;
}

/* Folders that opscope-gen created are closed to others, so they are not scanned, however large. */
status_t require_private_entries(const char *folder) {
    struct stat file_stat;
    const bool is_open = stat(folder, &file_stat) == 0 && file_stat.st_mode & (S_IXGRP | S_IXOTH);
    DIR *listing = is_open ? opendir(folder) : NULL;
    if (!listing)
        return OK;
    status_t outcome = OK;
    for (const struct dirent *entry; outcome == OK && (entry = readdir(listing));) {
        path_t name;
        outcome = path_printf(&name, "%s/%s", folder, entry->d_name);
        if (outcome == OK && entry->d_name[0] != '.' && stat(name.text, &file_stat) == 0)
            outcome = require_private(name.text, &file_stat);
    }
    closedir(listing);
    return outcome;
}
