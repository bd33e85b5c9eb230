/* Lists a cache's folders. */
#include "cache/inventory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { KEY_LENGTH = sizeof(digest) - 1 };

typedef struct {
    entry_kind kind;
    inventory *found;
} listing;

static status take_entry(const char *folder, const char *name, bool is_folder, void *context) {
    const listing *self = context;
    if (is_folder || strspn(name, "0123456789abcdef") != KEY_LENGTH || name[KEY_LENGTH])
        return OK;
    path full;
    struct stat facts;
    TRY(path_printf(&full, "%s/%s", folder, name));
    if (stat(full.text, &facts) != 0 || !S_ISREG(facts.st_mode))
        return OK;
    TRY(GROW(self->found->items, self->found->count));
    cache_item *item = &self->found->items[self->found->count++];
    *item = (cache_item){.kind = self->kind, .size = (size_t)facts.st_size, .used = facts.st_mtime};
    memcpy(item->key.hex, name, KEY_LENGTH);
    return OK;
}

status inventory_take(const cache *store, inventory *out) {
    *out = (inventory){0};
    for (size_t i = 0; i < ENTRY_KINDS && store->folder.text[0]; i++) {
        listing self = {(entry_kind)i, out};
        path folder;
        TRY(path_printf(&folder, "%s/%s", store->folder.text, entry_kind_name(self.kind)));
        if (access(folder.text, F_OK) == 0 || errno != ENOENT)
            TRY(folder_walk(folder.text, take_entry, &self));
    }
    return OK;
}

void inventory_free(inventory *subject) {
    free(subject->items);
    *subject = (inventory){0};
}
