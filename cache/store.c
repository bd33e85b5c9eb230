/* Reads and writes cache entries. */
#include "cache/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

#define ENTRY_MAGIC "OPSCOPEC"
enum { ENTRY_VERSION = 1 };
enum { PRIVATE = 0700 }; /* it holds code that will be run */

typedef struct {
    char magic[8];
    uint32_t version, kind;
    char key[32];      /* so that a file under the wrong name is a miss */
    char checksum[32]; /* of the content, which follows */
} entry_header;

static const char *const folders[] = {[CACHED_OBJECT] = "objects",
                                      [CACHED_SEARCH] = "searches",
                                      [CACHED_SEED] = "seeds",
                                      [CACHED_CHOICE] = "choices",
                                      [CACHED_GATE] = "gates"};

const char *entry_kind_name(entry_kind kind) {
    return folders[kind];
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

status cache_open(const char *folder, cache *out) {
    *out = (cache){0};
    if (folder || (folder = setting("OPSCOPE_CACHE_DIR")))
        return path_printf(&out->folder, "%s", folder);
    if ((folder = setting("XDG_CACHE_HOME")))
        return path_printf(&out->folder, "%s/opscope", folder);
    if ((folder = setting("HOME")))
        return path_printf(&out->folder, "%s/.cache/opscope", folder);
    log_warning("HOME is not set, so nothing is cached; give --cache-dir");
    return OK;
}

static entry_header header_for(entry_kind kind, digest key, const void *content, size_t size) {
    entry_header header = {.version = ENTRY_VERSION, .kind = kind};
    memcpy(header.magic, ENTRY_MAGIC, sizeof header.magic);
    memcpy(header.key, key.hex, sizeof header.key);
    memcpy(header.checksum, digest_of(content, size).hex, sizeof header.checksum);
    return header;
}

static status entry_path(const cache *store, entry_kind kind, digest key, path *out) {
    return path_printf(out, "%s/%s/%s", store->folder.text, folders[kind], key.hex);
}

entry_state cache_examine(const cache *store, entry_kind kind, digest key, buffer *out) {
    path name;
    SCOPED(buffer_free) buffer entry = {0};
    if (!store->folder.text[0] || entry_path(store, kind, key, &name) != OK ||
        file_read(name.text, &entry) != OK)
        return ENTRY_MISSING;
    entry_header found;
    if (entry.size < sizeof found)
        return ENTRY_DAMAGED;
    memcpy(&found, entry.data, sizeof found);
    const char *content = entry.data + sizeof found;
    const size_t size = entry.size - sizeof found;
    const entry_header expected = header_for(kind, key, content, size);
    if (memcmp(found.magic, expected.magic, sizeof found.magic) == 0 &&
        found.version > ENTRY_VERSION)
        return ENTRY_TOO_NEW;
    if (memcmp(&found, &expected, sizeof found) != 0)
        return ENTRY_DAMAGED;
    buffer_clear(out);
    buffer_append(out, content, size);
    return out->failed ? ENTRY_MISSING : ENTRY_WHOLE;
}

bool cache_get(const cache *store, entry_kind kind, digest key, buffer *out) {
    path name;
    if (cache_examine(store, kind, key, out) != ENTRY_WHOLE ||
        entry_path(store, kind, key, &name) != OK)
        return false;
    utimensat(AT_FDCWD, name.text, NULL, 0); /* many file systems keep no time of access */
    return true;
}

status cache_write(const cache *store, entry_kind kind, digest key, const buffer *content) {
    const entry_header header = header_for(kind, key, content->data, content->size);
    SCOPED(buffer_free) buffer entry = {0};
    buffer_append(&entry, &header, sizeof header);
    buffer_append(&entry, content->data, content->size);
    TRY(buffer_status(&entry));
    path name;
    TRY(path_printf(&name, "%s/%s", store->folder.text, folders[kind]));
    TRY(folder_create(name.text, PRIVATE));
    TRY(entry_path(store, kind, key, &name));
    return file_write(name.text, entry.data, entry.size);
}

void cache_put(cache *store, entry_kind kind, digest key, const buffer *content) {
    if (store->folder.text[0] && cache_write(store, kind, key, content) != OK &&
        !atomic_exchange(&store->has_warned, true))
        log_warning("%s; this run's work will not be cached", failure_message());
}

json_t *cache_get_json(const cache *store, entry_kind kind, digest key) {
    SCOPED(buffer_free) buffer text = {0};
    return cache_get(store, kind, key, &text) ? json_loadb(text.data, text.size, 0, NULL) : NULL;
}

void cache_put_json(cache *store, entry_kind kind, digest key, const json_t *value) {
    SCOPED(buffer_free) buffer text = {0};
    if (json_append(value, &text) == OK)
        cache_put(store, kind, key, &text);
}

status cache_require_writable(const cache *store) {
    if (!store->folder.text[0])
        return FAIL(BAD_INPUT, "this needs a cache; give --cache-dir");
    TRY(folder_create(store->folder.text, PRIVATE));
    path within;
    TRY(path_printf(&within, "%s/.", store->folder.text));
    if (access(within.text, W_OK) != 0)
        return FAIL(SYSTEM_ERROR, "cannot write in %s: %s; give another --cache-dir",
                    store->folder.text, strerror(errno));
    return OK;
}

status cache_remove(const cache *store, entry_kind kind, digest key) {
    path name;
    TRY(entry_path(store, kind, key, &name));
    if (store->folder.text[0] && unlink(name.text) != 0 && errno != ENOENT)
        return FAIL(SYSTEM_ERROR, "cannot remove %s: %s", name.text, strerror(errno));
    return OK;
}
