/* The cache on disk. Each entry is one checksummed file, published by an atomic rename, so any
 * number of processes can share the cache without locks. A cache error never fails a run: a damaged
 * entry is a miss, and a failed write is a warning.
 *
 * The cache holds code that will be run. Unless it is shared, only its owner can enter it, and no
 * entry is used that another user could have written; see docs/reference/trust.md. */
#ifndef CACHE_STORE_H
#define CACHE_STORE_H

#include <stdatomic.h>

#include "base/digest.h"
#include "base/files.h"
#include "base/json.h"

typedef enum {
    CACHED_OBJECT,
    CACHED_SEARCH,
    CACHED_WARM_START,
    CACHED_CHOICE,
    CACHED_SELFTEST
} entry_kind_t;
enum { ENTRY_KINDS = CACHED_SELFTEST + 1 };

/* The name of a kind's folder: "objects", "searches" and so on. docs/internals/cache.md lists
 * them. */
const char *entry_kind_name(entry_kind_t kind);

typedef struct {
    path_t folder; /* empty if there is nowhere to keep one */
    bool is_shared;
    atomic_bool has_warned;
} cache_t;

/* Allows shared caches in the whole process, as $OPSCOPE_SHARED_CACHE=1 does. */
void cache_allow_sharing(void);

/* A NULL folder means $OPSCOPE_CACHE_DIR, else $XDG_CACHE_HOME/opscope, else ~/.cache/opscope. A
 * folder that others can write to is BAD_INPUT, unless sharing is allowed. Temporary files that
 * killed runs left are removed. */
status_t cache_open(const char *folder, cache_t *out);

/* Opens anyone's cache, unchecked and unchanged. Only for reading entries that hold no code. */
status_t cache_open_foreign(const char *folder, cache_t *out);

/* Replaces the content of `out`, and marks the entry as used. */
bool cache_get(const cache_t *store, entry_kind_t kind, digest_t key, buffer_t *out);
void cache_put(cache_t *store, entry_kind_t kind, digest_t key, const buffer_t *content);

/* NULL is a miss. */
json_t *cache_get_json(const cache_t *store, entry_kind_t kind, digest_t key);
void cache_put_json(cache_t *store, entry_kind_t kind, digest_t key, const json_t *value);

/* The rest is for the cache commands, which must report errors. */

status_t cache_require_writable(const cache_t *store);

typedef enum { ENTRY_VALID, ENTRY_MISSING, ENTRY_DAMAGED, ENTRY_TOO_NEW } entry_state_t;

entry_state_t cache_inspect(const cache_t *store, entry_kind_t kind, digest_t key, buffer_t *out);
status_t cache_write(const cache_t *store, entry_kind_t kind, digest_t key,
                     const buffer_t *content);
/* An entry that is already gone is no failure. */
status_t cache_remove(const cache_t *store, entry_kind_t kind, digest_t key);

#endif
