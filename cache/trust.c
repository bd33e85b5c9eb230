/* Reads owners, modes and groups. */
#include "cache/trust.h"

#include <dirent.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

static gid_t own_group = (gid_t)-1;

/* Many systems give each user a group, and a umask of 002. A directory service may list no users,
 * so the group must also bear the user's name. */
static void find_own_group(void) {
    const struct passwd *user = getpwuid(geteuid());
    const struct group *team = user ? getgrgid(user->pw_gid) : NULL;
    if (!team || strcmp(team->gr_name, user->pw_name) != 0)
        return;
    const gid_t group = team->gr_gid;
    bool is_alone = true;
    for (char *const *member = team->gr_mem; *member; member++)
        is_alone &= strcmp(*member, user->pw_name) == 0;
    setpwent();
    while (is_alone && (user = getpwent()))
        is_alone = user->pw_gid != group || user->pw_uid == geteuid();
    endpwent();
    if (is_alone)
        own_group = group;
}

static status_t require_own(const char *name, const struct stat *facts) {
    if (facts->st_uid != geteuid() && facts->st_uid != 0)
        return FAIL(BAD_INPUT, "%s belongs to another user (%u)", name, facts->st_uid);
    return OK;
}

status_t require_private(const char *name, const struct stat *facts) {
    TRY(require_own(name, facts));
    if (facts->st_mode & S_IWOTH)
        return FAIL(BAD_INPUT, "anyone can write to %s", name);
    if (!(facts->st_mode & S_IWGRP))
        return OK;
    /* With an access list, the group's bits are the most that anyone on it may do. */
    if (getxattr(name, "system.posix_acl_access", NULL, 0) > 0)
        return FAIL(BAD_INPUT, "those on its access list can write to %s", name);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_own_group);
    if (facts->st_gid != own_group)
        return FAIL(BAD_INPUT, "its group (%u) can write to %s", facts->st_gid, name);
    return OK;
}

status_t require_private_folder(const char *name) {
    struct stat facts;
    if (lstat(name, &facts) == 0 && S_ISLNK(facts.st_mode))
        TRY(require_own(name, &facts));
    return stat(name, &facts) == 0 && S_ISDIR(facts.st_mode) ? require_private(name, &facts) : OK;
}

/* The cache's own folders are closed, so this costs a large one nothing. */
status_t require_private_entries(const char *folder) {
    struct stat facts;
    const bool is_open = stat(folder, &facts) == 0 && facts.st_mode & (S_IXGRP | S_IXOTH);
    DIR *listing = is_open ? opendir(folder) : NULL;
    if (!listing)
        return OK;
    status_t outcome = OK;
    for (const struct dirent *entry; outcome == OK && (entry = readdir(listing));) {
        path_t name;
        outcome = path_printf(&name, "%s/%s", folder, entry->d_name);
        if (outcome == OK && entry->d_name[0] != '.' && stat(name.text, &facts) == 0)
            outcome = require_private(name.text, &facts);
    }
    closedir(listing);
    return outcome;
}
