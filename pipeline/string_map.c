/* Keeps each key's position in a JSON object. */
#include "pipeline/string_map.h"

void *string_map_find(const string_map_t *map, const char *key) {
    const json_t *position = json_object_get(map->positions, key);
    return position ? map->values[json_integer_value(position)] : NULL;
}

static status_t add_entry(string_map_t *map, const char *key, size_t value_size) {
    const size_t position = map->count;
    TRY(GROW(map->values, position));
    map->values[position] = allocate(1, value_size);
    if (!map->values[position])
        return SYSTEM_ERROR;
    if (!map->positions)
        map->positions = json_object();
    if (json_object_set_new_nocheck(map->positions, key, json_integer((json_int_t)position)) != 0) {
        free(map->values[position]);
        return FAIL(SYSTEM_ERROR, "out of memory");
    }
    map->count++;
    return OK;
}

void *string_map_entry(string_map_t *map, const char *key, size_t value_size) {
    void *value = string_map_find(map, key);
    if (value)
        return value;
    return add_entry(map, key, value_size) == OK ? map->values[map->count - 1] : NULL;
}

void string_map_free(string_map_t *map) {
    for (size_t i = 0; i < map->count; i++)
        free(map->values[i]);
    free((void *)map->values);
    json_decref(map->positions);
    *map = (string_map_t){0};
}
