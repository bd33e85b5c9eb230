/* A set of globs finds the last match, as trying each in turn would. */
#include "pipeline/globs.h"

#include <fnmatch.h>
#include <string.h>

#include "tests/support/unit.h"

enum { GLOBS = 1200 };

static short_name_t random_text(rng_t *random, const char *letters) {
    short_name_t text = {0};
    for (size_t left = random_below(random, 7); left > 0; left--)
        name_append(&text, "%c", letters[random_below(random, strlen(letters))]);
    return text;
}

static void the_last_glob_that_matches_or_equals_a_name_is_found(void **state) {
    static short_name_t globs[GLOBS], names[200];
    size_t expected[COUNT_OF(names)] = {0}, matches = 0;
    rng_t random = {1};
    for (size_t i = 0; i < GLOBS; i++)
        globs[i] = random_text(&random, i % 2 ? "ab" : "aabb**?[]!\\");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = i % 4 ? random_text(&random, "aaabbb*]") : globs[i];
    SCOPED(glob_set_free) glob_set_t set = {0};
    for (size_t i = 0; i < GLOBS; i++) {
        assert_ok(glob_set_add(&set, globs[i].text));
        for (size_t j = 0; j < COUNT_OF(names); j++) {
            if (fnmatch(globs[i].text, names[j].text, 0) == 0 ||
                strcmp(globs[i].text, names[j].text) == 0) {
                expected[j] = i + 1;
                matches++;
            }
            assert_int_equal(glob_set_last_match(&set, names[j].text), expected[j]);
        }
    }
    assert_true(matches > GLOBS);
}

static void plain_names_are_never_scanned(void **state) {
    static short_name_t names[GLOBS];
    SCOPED(glob_set_free) glob_set_t set = {0};
    for (size_t i = 0; i < GLOBS; i++) {
        name_append(&names[i], "model.layers.%zu.mlp.gate_proj.weight", i);
        assert_ok(glob_set_add(&set, names[i].text));
    }
    assert_int_equal(set.wildcard_count, 0);
    assert_int_equal(glob_set_last_match(&set, names[17].text), 18);
}

const struct CMUnitTest glob_tests[] = {
    cmocka_unit_test(the_last_glob_that_matches_or_equals_a_name_is_found),
    cmocka_unit_test(plain_names_are_never_scanned),
    {0}};
