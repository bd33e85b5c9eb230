/* The files in a cache. Only those that are named as it names them are seen, so nothing else in
 * its folder is ever read or removed. */
#ifndef CACHE_INVENTORY_H
#define CACHE_INVENTORY_H

#include <time.h>

#include "cache/store.h"

typedef struct {
    entry_kind kind;
    digest key;
    size_t size;
    time_t used;
} cache_item;

/* By kind, and then by key. */
typedef struct {
    size_t count;
    cache_item *items;
} inventory;

/* A cache that does not exist is empty. */
status inventory_take(const cache *store, inventory *out);
void inventory_free(inventory *subject);

#endif
