/* The index of globs misses no match, and spares nearly all the others. */
#include "pipeline/globs.h"

#include <fnmatch.h>
#include <string.h>

#include "tests/support/unit.h"

enum { GLOBS = 1200 };

static json_t *candidates_of(const short_name_t *texts, const short_name_t *names,
                             size_t name_count) {
    const char *globs[GLOBS];
    for (size_t i = 0; i < GLOBS; i++)
        globs[i] = texts[i].text;
    SCOPED(glob_index_free) glob_index_t index = {0};
    assert_ok(glob_index_create(globs, GLOBS, &index));
    json_t *lists = json_array();
    for (size_t i = 0; i < name_count; i++) {
        json_array_append_new(lists, json_array());
        assert_ok(glob_candidates(&index, names[i].text, json_array_get(lists, i)));
    }
    return lists;
}

static bool holds(const json_t *places, size_t place) {
    for (size_t i = 0; i < json_array_size(places); i++)
        if ((size_t)json_integer_value(json_array_get(places, i)) == place)
            return true;
    return false;
}

static short_name_t random_text(rng_t *random, const char *letters) {
    short_name_t text = {0};
    for (size_t left = random_below(random, 7); left > 0; left--)
        name_append(&text, "%c", letters[random_below(random, strlen(letters))]);
    return text;
}

static void every_glob_that_matches_is_a_candidate(void **state) {
    static short_name_t globs[GLOBS], names[200];
    rng_t random = {1};
    for (size_t i = 0; i < GLOBS; i++)
        globs[i] = random_text(&random, "aabb**?[]!\\");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = i % 4 ? random_text(&random, "aaabbb*]") : globs[i];
    json_auto_t *found = candidates_of(globs, names, COUNT_OF(names));
    size_t matches = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        for (size_t j = 0; j < GLOBS; j++) {
            if (fnmatch(globs[j].text, names[i].text, 0) != 0 &&
                strcmp(globs[j].text, names[i].text) != 0)
                continue;
            matches++;
            if (!holds(json_array_get(found, i), j))
                fail_msg("'%s' matches '%s'", globs[j].text, names[i].text);
        }
    }
    assert_true(matches > GLOBS);
}

static void a_line_for_each_layer_leaves_few_candidates(void **state) {
    static const char *const around[][2] = {{"model.layers.", ".mlp.gate_proj.weight"},
                                            {"*.layers.", ".*"},
                                            {"model.*.", ".*.gate_proj.weight"}};
    static short_name_t globs[GLOBS];
    for (size_t i = 0; i < GLOBS; i++)
        name_append(&globs[i], "%s%zu%s", around[i % 3][0], i / 3, around[i % 3][1]);
    json_auto_t *found =
        candidates_of(globs, &(short_name_t){"model.layers.17.mlp.gate_proj.weight"}, 1);
    assert_int_equal(json_array_size(json_array_get(found, 0)), COUNT_OF(around));
}

const struct CMUnitTest glob_tests[] = {
    cmocka_unit_test(every_glob_that_matches_is_a_candidate),
    cmocka_unit_test(a_line_for_each_layer_leaves_few_candidates),
    {0}};
