/* Lists a cache's folders. */
#include "cache/inventory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { KEY_LENGTH = sizeof(digest_t) - 1 };

typedef struct {
    entry_kind_t kind;
    inventory_t *inventory;
} listing_t;

static status_t add_entry(const char *folder, const char *name, bool is_folder, void *context) {
    const listing_t *listing = context;
    if (is_folder || strspn(name, "0123456789abcdef") != KEY_LENGTH || name[KEY_LENGTH])
        return OK;
    path_t full;
    struct stat file_stat;
    TRY(path_printf(&full, "%s/%s", folder, name));
    if (stat(full.text, &file_stat) != 0 || !S_ISREG(file_stat.st_mode))
        return OK;
    TRY(GROW(listing->inventory->items, listing->inventory->count));
    cache_item_t *item = &listing->inventory->items[listing->inventory->count++];
    *item = (cache_item_t){
        .kind = listing->kind, .size = (size_t)file_stat.st_size, .used = file_stat.st_mtime};
    memcpy(item->key.hex, name, KEY_LENGTH);
    return OK;
}

status_t inventory_list(const cache_t *store, inventory_t *out) {
    *out = (inventory_t){0};
    for (size_t i = 0; i < ENTRY_KINDS && store->folder.text[0]; i++) {
        listing_t listing = {(entry_kind_t)i, out};
        path_t folder;
        TRY(path_printf(&folder, "%s/%s", store->folder.text, entry_kind_name(listing.kind)));
        if (access(folder.text, F_OK) == 0 || errno != ENOENT)
            TRY(folder_walk(folder.text, add_entry, &listing));
    }
    return OK;
}

void inventory_free(inventory_t *inventory) {
    free(inventory->items);
    *inventory = (inventory_t){0};
}
