/* Lists the entries of a cache. Only files that are named like entries are listed, so nothing else
 * in the folder is ever read or removed. */
#ifndef CACHE_INVENTORY_H
#define CACHE_INVENTORY_H

#include <time.h>

#include "cache/store.h"

typedef struct {
    entry_kind_t kind;
    digest_t key;
    size_t size;
    time_t used;
} cache_item_t;

/* Sorted by kind, and then by key. */
typedef struct {
    size_t count;
    cache_item_t *items;
} inventory_t;

/* A cache that does not exist is empty. */
status_t inventory_list(const cache_t *store, inventory_t *out);
void inventory_free(inventory_t *inventory);

#endif
