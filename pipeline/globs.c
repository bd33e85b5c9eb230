/* Looks a name up among the globs' texts, then tries the later wildcards with fnmatch(). */
#include "pipeline/globs.h"

#include <fnmatch.h>
#include <string.h>

status_t glob_set_add(glob_set_t *set, const char *glob) {
    size_t *number;
    TRY(MAP_ENTRY(&set->numbers, glob, number));
    *number = ++set->count;
    if (!strpbrk(glob, "*?[\\"))
        return OK;
    TRY(GROW(set->wildcards, set->wildcard_count));
    set->wildcards[set->wildcard_count++] = (wildcard_glob_t){glob, *number};
    return OK;
}

void glob_set_free(glob_set_t *set) {
    string_map_free(&set->numbers);
    free(set->wildcards);
}

size_t glob_set_last_match(const glob_set_t *set, const char *name) {
    const size_t *equal = string_map_find(&set->numbers, name);
    const size_t last_equal = equal ? *equal : 0;
    for (size_t i = set->wildcard_count; i > 0 && set->wildcards[i - 1].number > last_equal; i--)
        if (fnmatch(set->wildcards[i - 1].glob, name, 0) == 0)
            return set->wildcards[i - 1].number;
    return last_equal;
}
