/* Lists a cache's folders. */
#include "cache/inventory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { KEY_LENGTH = sizeof(digest_t) - 1 };

typedef struct {
    entry_kind_t kind;
    inventory_t *found;
} listing_t;

static status_t take_entry(const char *folder, const char *name, bool is_folder, void *context) {
    const listing_t *self = context;
    if (is_folder || strspn(name, "0123456789abcdef") != KEY_LENGTH || name[KEY_LENGTH])
        return OK;
    path_t full;
    struct stat facts;
    TRY(path_printf(&full, "%s/%s", folder, name));
    if (stat(full.text, &facts) != 0 || !S_ISREG(facts.st_mode))
        return OK;
    TRY(GROW(self->found->items, self->found->count));
    cache_item_t *item = &self->found->items[self->found->count++];
    *item =
        (cache_item_t){.kind = self->kind, .size = (size_t)facts.st_size, .used = facts.st_mtime};
    memcpy(item->key.hex, name, KEY_LENGTH);
    return OK;
}

status_t inventory_list(const cache_t *store, inventory_t *out) {
    *out = (inventory_t){0};
    for (size_t i = 0; i < ENTRY_KINDS && store->folder.text[0]; i++) {
        listing_t self = {(entry_kind_t)i, out};
        path_t folder;
        TRY(path_printf(&folder, "%s/%s", store->folder.text, entry_kind_name(self.kind)));
        if (access(folder.text, F_OK) == 0 || errno != ENOENT)
            TRY(folder_walk(folder.text, take_entry, &self));
    }
    return OK;
}

void inventory_free(inventory_t *subject) {
    free(subject->items);
    *subject = (inventory_t){0};
}
