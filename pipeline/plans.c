/* Keeps a library's plans under their keys. */
#include "pipeline/plans.h"

status_t plan_set_entry(plan_set_t *plans, short_name_t key, library_plan_t **out, bool *is_new) {
    kernel_library_t *library = &plans->library;
    size_t *position;
    TRY(MAP_ENTRY(&plans->positions, key.text, position));
    *is_new = plans->positions.count > library->count;
    if (*is_new) {
        TRY(GROW(library->plans, library->count));
        *position = library->count++;
    }
    *out = &library->plans[*position];
    return OK;
}

void plan_set_free(plan_set_t *plans) {
    kernel_library_free(&plans->library);
    string_map_free(&plans->positions);
}
