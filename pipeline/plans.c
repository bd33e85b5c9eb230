/* Keeps a library's plans under their keys. */
#include "pipeline/plans.h"

static status_t add_blank(plan_list_t *list, const char *key) {
    const size_t place = list->library.count;
    TRY(GROW(list->library.plans, place));
    TRY(GROW(list->results, place));
    if (!list->places)
        list->places = json_object();
    if (json_object_set_new(list->places, key, json_integer((json_int_t)place)) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    list->library.count++;
    return OK;
}

status_t plan_list_claim(plan_list_t *list, short_name_t key, listed_plan_t *out, bool *is_new) {
    *is_new = !json_object_get(list->places, key.text);
    if (*is_new)
        TRY(add_blank(list, key.text));
    const json_int_t place = json_integer_value(json_object_get(list->places, key.text));
    *out = (listed_plan_t){&list->library.plans[place], &list->results[place]};
    return OK;
}

void plan_list_free(plan_list_t *list) {
    kernel_library_free(&list->library);
    free(list->results);
    json_decref(list->places);
}
