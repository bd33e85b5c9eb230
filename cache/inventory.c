/* Lists a cache's folders. */
#include "cache/inventory.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_LENGTH = sizeof(digest) - 1, LITTER_SECONDS = 3600 };

typedef struct listing listing;
struct listing {
    entry_kind kind;
    const char *ending; /* a glob for what follows the key */
    status (*take)(listing *self, const char *full_name, const cache_item *item);
    inventory found;
    bool only_counts;
    size_t bytes;
};

static status visit_file(const char *folder, const char *name, bool is_folder, void *context) {
    listing *self = context;
    if (is_folder || strspn(name, "0123456789abcdef") != KEY_LENGTH ||
        fnmatch(self->ending, name + KEY_LENGTH, FNM_PATHNAME) != 0)
        return OK;
    path full;
    struct stat facts;
    TRY(path_printf(&full, "%s/%s", folder, name));
    if (stat(full.text, &facts) != 0 || !S_ISREG(facts.st_mode))
        return OK;
    cache_item item = {.kind = self->kind, .size = (size_t)facts.st_size, .used = facts.st_mtime};
    memcpy(item.key.hex, name, KEY_LENGTH);
    return self->take(self, full.text, &item);
}

static status visit_kinds(const cache *store, listing *self) {
    for (size_t i = 0; i < ENTRY_KINDS && store->folder.text[0]; i++) {
        path folder;
        self->kind = (entry_kind)i;
        TRY(path_printf(&folder, "%s/%s", store->folder.text, entry_kind_name(self->kind)));
        if (access(folder.text, F_OK) == 0 || errno != ENOENT)
            TRY(folder_walk(folder.text, visit_file, self));
    }
    return OK;
}

static status take_entry(listing *self, const char *full_name, const cache_item *item) {
    (void)full_name;
    TRY(GROW(self->found.items, self->found.count));
    self->found.items[self->found.count++] = *item;
    return OK;
}

status inventory_take(const cache *store, inventory *out) {
    listing entries = {.ending = "", .take = take_entry};
    const status outcome = visit_kinds(store, &entries);
    *out = entries.found;
    return outcome;
}

void inventory_free(inventory *subject) {
    free(subject->items);
    *subject = (inventory){0};
}

static status take_litter(listing *self, const char *full_name, const cache_item *item) {
    if (time(NULL) - item->used < LITTER_SECONDS)
        return OK;
    if (!self->only_counts && unlink(full_name) != 0 && errno != ENOENT)
        return FAIL(SYSTEM_ERROR, "cannot remove %s: %s", full_name, strerror(errno));
    self->found.count++;
    self->bytes += item->size;
    return OK;
}

status sweep_litter(const cache *store, bool only_counts, size_t *count, size_t *bytes) {
    listing litter = {.ending = ".*.partial", .take = take_litter, .only_counts = only_counts};
    const status outcome = visit_kinds(store, &litter);
    *count = litter.found.count;
    *bytes = litter.bytes;
    return outcome;
}
