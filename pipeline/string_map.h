/* A hash map from strings to structs, on jansson's hash table. */
#ifndef PIPELINE_STRING_MAP_H
#define PIPELINE_STRING_MAP_H

#include "base/json.h"
#include "base/memory.h"

/* It starts as zeros. Values never move, and are listed in the order in which they were added. */
typedef struct {
    json_t *positions;
    size_t count;
    void **values;
} string_map_t;

/* Points `pointer` at the value under a key, which is added as zeros if it is new. */
#define MAP_ENTRY(map, key, pointer) \
    (((pointer) = string_map_entry((map), (key), sizeof *(pointer))) ? OK : SYSTEM_ERROR)

void *string_map_entry(string_map_t *map, const char *key, size_t value_size);
/* NULL if there is no such key. */
void *string_map_find(const string_map_t *map, const char *key);
void string_map_free(string_map_t *map);

#endif
