/* Files globs under their clues, and looks up each piece of a name that has a clue's length. */
#include "pipeline/globs.h"

#include <string.h>

#include "base/memory.h"

static short_name_t piece_of(const char *text, size_t length) {
    short_name_t piece;
    length = min_size(length, sizeof piece.text - 1); /* the start of a clue is a clue */
    *(char *)mempcpy(piece.text, text, length) = '\0';
    return piece;
}

/* False past the last. Text after a bracket or a backslash may not be plain, and gives none. */
static bool next_clue(const char **cursor, short_name_t *clue) {
    *cursor += strspn(*cursor, "*?");
    const size_t length = strcspn(*cursor, "*?[\\");
    *clue = piece_of(*cursor, length);
    *cursor += length;
    return length > 0;
}

static status_t file_under(json_t *lists, const short_name_t *key, size_t place) {
    if (!json_object_get(lists, key->text))
        json_object_set_new_nocheck(lists, key->text, json_array());
    json_t *list = json_object_get(lists, key->text);
    return json_array_append_new(list, json_integer((json_int_t)place)) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

/* Empty if it has none. */
static short_name_t rarest_clue(const char *glob, const json_t *holders) {
    short_name_t rarest = {0};
    size_t fewest = SIZE_MAX;
    for (short_name_t clue; next_clue(&glob, &clue);) {
        const size_t count = json_array_size(json_object_get(holders, clue.text));
        if (count < fewest) {
            rarest = clue;
            fewest = count;
        }
    }
    return rarest;
}

status_t glob_index_create(const char *const *globs, size_t count, glob_index_t *out) {
    *out = (glob_index_t){.by_clue = json_object()};
    json_auto_t *holders = json_object();
    for (size_t i = 0; i < count; i++) {
        short_name_t clue;
        for (const char *cursor = globs[i]; next_clue(&cursor, &clue);)
            TRY(file_under(holders, &clue, i));
    }
    for (size_t i = 0; i < count; i++) {
        const short_name_t clue = rarest_clue(globs[i], holders);
        out->has_length[strlen(clue.text)] = true;
        TRY(file_under(out->by_clue, &clue, i));
    }
    return OK;
}

void glob_index_free(glob_index_t *subject) {
    json_decref(subject->by_clue);
}

status_t glob_candidates(const glob_index_t *index, const char *name, json_t *places) {
    const size_t whole = strlen(name);
    for (size_t length = 0; length <= min_size(whole, COUNT_OF(index->has_length) - 1); length++) {
        const size_t last_start = length ? whole - length : 0;
        for (size_t start = 0; index->has_length[length] && start <= last_start; start++) {
            json_t *found = json_object_get(index->by_clue, piece_of(name + start, length).text);
            if (found && json_array_extend(places, found) != 0)
                return FAIL(SYSTEM_ERROR, "out of memory");
        }
    }
    return OK;
}
