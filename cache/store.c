/* Reads and writes cache entries. */
#include "cache/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/temp_files.h"
#include "cache/trust.h"

#define ENTRY_MAGIC "OPSCOPEC"
enum { ENTRY_VERSION = 1 };

/* Every version of an entry starts with this header, so a newer entry can be told from a damaged
 * one. */
typedef struct {
    char magic[8];
    char checksum[32]; /* of all that follows */
    uint32_t version, kind;
    char key[32]; /* so that a file under the wrong name is a miss */
} entry_header_t;

static const char *const folders[] = {[CACHED_OBJECT] = "objects",
                                      [CACHED_SEARCH] = "searches",
                                      [CACHED_WARM_START] = "seeds",
                                      [CACHED_CHOICE] = "choices",
                                      [CACHED_SELFTEST] = "gates"};

const char *entry_kind_name(entry_kind_t kind) {
    return folders[kind];
}

static const char *environment_value(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_sharing_allowed;

void cache_allow_sharing(void) {
    is_sharing_allowed = true;
}

static status_t read_sharing(bool *out) {
    const char *value = environment_value("OPSCOPE_SHARED_CACHE");
    if (value && strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
        return FAIL(BAD_INPUT, "OPSCOPE_SHARED_CACHE is '%s'; set it to 1 or 0", value);
    *out = is_sharing_allowed || (value && *value == '1');
    return OK;
}

static status_t find_folder(const char *folder, path_t *out) {
    if (folder || (folder = environment_value("OPSCOPE_CACHE_DIR")))
        return path_printf(out, "%s", folder);
    if ((folder = environment_value("XDG_CACHE_HOME")))
        return path_printf(out, "%s/opscope", folder);
    if ((folder = environment_value("HOME")))
        return path_printf(out, "%s/.cache/opscope", folder);
    log_warning("HOME is not set, so nothing is cached; give --cache-dir");
    return OK;
}

static status_t kind_path(const cache_t *store, size_t kind, path_t *out) {
    return path_printf(out, "%s/%s", store->folder.text, folders[kind]);
}

static status_t with_remedy(status_t privacy) {
    if (privacy == OK)
        return OK;
    return FAIL(privacy,
                "%s, and a cache holds code that will be run. Give another --cache-dir; or, if you "
                "trust what is there, make it yours alone (chown -R, chmod -R go-w), or share it "
                "with --shared-cache or OPSCOPE_SHARED_CACHE=1",
                failure_message());
}

static status_t require_private_cache(const cache_t *store) {
    TRY(with_remedy(require_private_folder(store->folder.text)));
    for (size_t kind = 0; kind < ENTRY_KINDS; kind++) {
        path_t folder;
        TRY(kind_path(store, kind, &folder));
        TRY(with_remedy(require_private_folder(folder.text)));
        TRY(with_remedy(require_private_entries(folder.text)));
    }
    return OK;
}

status_t cache_open(const char *folder, cache_t *out) {
    *out = (cache_t){0};
    TRY(read_sharing(&out->is_shared));
    TRY(find_folder(folder, &out->folder));
    char *text = out->folder.text; /* a final slash would hide a symbolic link */
    for (size_t end = strlen(text); end > 1 && text[end - 1] == '/';)
        text[--end] = '\0';
    if (!*text)
        return OK;
    if (!out->is_shared)
        TRY(require_private_cache(out));
    for (size_t kind = 0; kind < ENTRY_KINDS; kind++) {
        path_t entries;
        TRY(kind_path(out, kind, &entries));
        temp_remove_stale(entries.text, NULL);
    }
    return OK;
}

status_t cache_open_foreign(const char *folder, cache_t *out) {
    *out = (cache_t){.is_shared = true};
    return path_printf(&out->folder, "%s", folder);
}

static digest_t checksum_of(const buffer_t *entry) {
    const size_t start = offsetof(entry_header_t, version);
    return digest_of(entry->data + start, entry->size - start);
}

static status_t entry_path(const cache_t *store, entry_kind_t kind, digest_t key, path_t *out) {
    return path_printf(out, "%s/%s/%s", store->folder.text, folders[kind], key.hex);
}

/* Checks the open file, not its path. Whoever can write to a folder above the cache can swap the
 * cache at any time, but cannot create a file that this user owns. */
static bool is_trusted(const cache_t *store, const char *name, const struct stat *file_stat) {
    static atomic_bool has_warned;
    if (store->is_shared || with_remedy(require_private(name, file_stat)) == OK)
        return true;
    if (!atomic_exchange(&has_warned, true))
        log_warning("an entry was passed over: %s", failure_message());
    return false;
}

entry_state_t cache_inspect(const cache_t *store, entry_kind_t kind, digest_t key, buffer_t *out) {
    path_t name;
    struct stat file_stat;
    SCOPED(buffer_free) buffer_t entry = {0};
    if (!store->folder.text[0] || entry_path(store, kind, key, &name) != OK ||
        file_read_with_stat(name.text, &entry, &file_stat) != OK ||
        !is_trusted(store, name.text, &file_stat))
        return ENTRY_MISSING;
    entry_header_t header;
    if (entry.size < sizeof header)
        return ENTRY_DAMAGED;
    memcpy(&header, entry.data, sizeof header);
    if (memcmp(header.magic, ENTRY_MAGIC, sizeof header.magic) != 0 ||
        memcmp(header.checksum, checksum_of(&entry).hex, sizeof header.checksum) != 0)
        return ENTRY_DAMAGED;
    if (header.version > ENTRY_VERSION)
        return ENTRY_TOO_NEW;
    if (header.kind != kind || memcmp(header.key, key.hex, sizeof header.key) != 0)
        return ENTRY_DAMAGED;
    buffer_clear(out);
    buffer_append(out, entry.data + sizeof header, entry.size - sizeof header);
    return out->failed ? ENTRY_MISSING : ENTRY_VALID;
}

bool cache_get(const cache_t *store, entry_kind_t kind, digest_t key, buffer_t *out) {
    path_t name;
    if (cache_inspect(store, kind, key, out) != ENTRY_VALID ||
        entry_path(store, kind, key, &name) != OK)
        return false;
    utimensat(AT_FDCWD, name.text, NULL, 0); /* many file systems keep no access time */
    return true;
}

static status_t create_root(const cache_t *store) {
    if (store->is_shared)
        return folder_create(store->folder.text, 0777);
    TRY(folder_create(store->folder.text, 0700));
    return with_remedy(require_private_folder(store->folder.text));
}

/* Everything in a shared cache takes the group and permissions of the cache's root, since one
 * member's umask would shut out the others. */
static status_t create_kind(const cache_t *store, entry_kind_t kind, file_access_t *for_entries) {
    path_t folder;
    TRY(kind_path(store, kind, &folder));
    TRY(create_root(store));
    TRY(folder_create(folder.text, 0700));
    *for_entries = (file_access_t){0600, (gid_t)-1};
    if (!store->is_shared)
        return with_remedy(require_private_folder(folder.text));
    struct stat root, file_stat;
    if (stat(store->folder.text, &root) != 0 || lstat(folder.text, &file_stat) != 0)
        return FAIL(SYSTEM_ERROR, "cannot examine %s: %s", folder.text, strerror(errno));
    const mode_t mode = (root.st_mode & (ACCESSPERMS | S_ISGID)) | S_IRWXU;
    *for_entries = (file_access_t){mode & DEFFILEMODE, root.st_gid};
    if (S_ISDIR(file_stat.st_mode) && file_stat.st_uid == geteuid() &&
        ((file_stat.st_mode & ALLPERMS) != mode || file_stat.st_gid != root.st_gid)) {
        const int opened = open(folder.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (opened >= 0) {
            file_set_access(opened, (file_access_t){mode, root.st_gid});
            close(opened);
        }
    }
    return OK;
}

status_t cache_write(const cache_t *store, entry_kind_t kind, digest_t key,
                     const buffer_t *content) {
    entry_header_t header = {.version = ENTRY_VERSION, .kind = kind};
    memcpy(header.magic, ENTRY_MAGIC, sizeof header.magic);
    memcpy(header.key, key.hex, sizeof header.key);
    SCOPED(buffer_free) buffer_t entry = {0};
    buffer_append(&entry, &header, sizeof header);
    buffer_append(&entry, content->data, content->size);
    TRY(buffer_status(&entry));
    memcpy(entry.data + offsetof(entry_header_t, checksum), checksum_of(&entry).hex,
           sizeof header.checksum);
    file_access_t access;
    TRY(create_kind(store, kind, &access));
    path_t name;
    TRY(entry_path(store, kind, key, &name));
    return file_replace(name.text, &access, entry.data, entry.size);
}

void cache_put(cache_t *store, entry_kind_t kind, digest_t key, const buffer_t *content) {
    if (store->folder.text[0] && cache_write(store, kind, key, content) != OK &&
        !atomic_exchange(&store->has_warned, true))
        log_warning("%s; this run's work will not be cached", failure_message());
}

json_t *cache_get_json(const cache_t *store, entry_kind_t kind, digest_t key) {
    SCOPED(buffer_free) buffer_t text = {0};
    return cache_get(store, kind, key, &text) ? json_loadb(text.data, text.size, 0, NULL) : NULL;
}

void cache_put_json(cache_t *store, entry_kind_t kind, digest_t key, const json_t *value) {
    SCOPED(buffer_free) buffer_t text = {0};
    if (json_append(value, &text) == OK)
        cache_put(store, kind, key, &text);
}

status_t cache_require_writable(const cache_t *store) {
    if (!store->folder.text[0])
        return FAIL(BAD_INPUT, "this needs a cache; give --cache-dir");
    TRY(create_root(store));
    path_t within;
    TRY(path_printf(&within, "%s/.", store->folder.text));
    if (access(within.text, W_OK) != 0)
        return FAIL(SYSTEM_ERROR, "cannot write in %s: %s; give another --cache-dir",
                    store->folder.text, strerror(errno));
    return OK;
}

status_t cache_remove(const cache_t *store, entry_kind_t kind, digest_t key) {
    path_t name;
    TRY(entry_path(store, kind, key, &name));
    if (store->folder.text[0] && unlink(name.text) != 0 && errno != ENOENT)
        return FAIL(SYSTEM_ERROR, "cannot remove %s: %s", name.text, strerror(errno));
    return OK;
}
