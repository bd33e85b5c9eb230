/* Builds a pairwise cover by drawing points and keeping those that cover the most new pairs. */
#include "tuner/verify/pairwise.h"

#include <string.h>

#include "base/random.h"

enum { VALUES, SCALING, STORAGE, SPARSITY, STRUCTURE, ACTIVATIONS, IO_TYPE, ARCH, AXES };
enum { MAX_AXIS_VALUES = 40 };

/* A stem, and what follows the other parts of its storage name. */
static const char *const value_maps[][2] = {{"ternary", ""},
                                            {"int2", ""},
                                            {"int3", ""},
                                            {"int4", ""},
                                            {"int5", ""},
                                            {"int6", ""},
                                            {"int7", ""},
                                            {"int8", ""},
                                            {"lut1", ",table-bytes=1"},
                                            {"lut2", ",table-bytes=2"},
                                            {"lut3", ",table-bytes=3"},
                                            {"lut4", ",table-bytes=1"},
                                            {"lut4", ",table-bytes=4"},
                                            {"lut5", ""},
                                            {"lut6", ""},
                                            {"lut7", ""},
                                            {"lut8", ""},
                                            {"fp8-e4m3", ""},
                                            {"fp8-e5m2", ""},
                                            {"mx-e2m1", ""},
                                            {"mx-e3m0", ""},
                                            {"mx-e1m2", ""},
                                            {"mx-e2m2", ""},
                                            {"mx-e3m2", ""},
                                            {"mx-e5m1", ""},
                                            {"mx-e4m3", ""},
                                            {"mx-e7m0", ""},
                                            {"f16", ""},
                                            {"bf16", ""},
                                            {"f32", ""}};
static const char *const scalings[] = {"",      "-g16", "-g32",    "-g48", "-g128",
                                       "-g512", "-row", "-tensor", "-b128"};
static const char *const storages[][2] = {{"", ""},
                                          {"", ",scales=f32"},
                                          {"", ",scales=two-level"},
                                          {"z", ""},
                                          {"z", ",offsets=float"},
                                          {"z", ",scales=f32,offsets=float"},
                                          {"z", ",scales=two-level,offsets=float"}};
static const char *const activation_types[] = {"float", "int8",    "int8-b256", "int8-row",
                                               "fp8",   "mx-e2m1", "bf16",      "int16"};
enum { PLAIN, WITH_OUTLIERS, WITH_COLUMN_SCALES, GATHERED, FACTORED, STRUCTURES };

static const size_t extents[AXES] = {COUNT_OF(value_maps),
                                     COUNT_OF(scalings),
                                     COUNT_OF(storages),
                                     2,
                                     STRUCTURES,
                                     COUNT_OF(activation_types),
                                     3,
                                     2};

static size_t random_dimension(rng_t *random, size_t limit) {
    static const size_t ragged_sizes[] = {1, 3, 16, 17, 33, 64, 172, 256};
    return random_below(random, 2) ? ragged_sizes[random_below(random, COUNT_OF(ragged_sizes))]
                                   : 1 + random_below(random, limit);
}

static bool make_format(const size_t *coordinates, size_t inner, format_t *out) {
    short_name_t name = {0};
    if (coordinates[STRUCTURE] == FACTORED) {
        name_append(&name, "lowrank-%zu,factors=%s", inner, value_maps[coordinates[VALUES]][0]);
        return !coordinates[SCALING] && !coordinates[STORAGE] && !coordinates[SPARSITY] &&
               format_parse_storage(name.text, out) == OK;
    }
    name_append(&name, "%s%s%s%s%s%s%s%s", coordinates[SPARSITY] ? "sparse24-" : "",
                value_maps[coordinates[VALUES]][0], scalings[coordinates[SCALING]],
                storages[coordinates[STORAGE]][0],
                coordinates[STRUCTURE] == WITH_OUTLIERS ? "+outliers" : "",
                storages[coordinates[STORAGE]][1], value_maps[coordinates[VALUES]][1],
                coordinates[STRUCTURE] == WITH_COLUMN_SCALES ? ",column-scales" : "");
    if (coordinates[STRUCTURE] == GATHERED)
        name_append(&name, ",gathered");
    if (coordinates[STRUCTURE] == WITH_OUTLIERS)
        name_append(&name, ",columns=%zu", inner);
    return format_parse_storage(name.text, out) == OK &&
           (!strstr(name.text, "scales=f32") ||
            strstr(format_storage_name(out).text, "scales=f32"));
}

static bool make_problem(const size_t *coordinates, const architecture_t *const architectures[2],
                         rng_t *random, problem_t *out) {
    *out = (problem_t){.n = random_dimension(random, 150),
                       .k = random_dimension(random, 1400),
                       .io_type = (opscope_type)coordinates[IO_TYPE],
                       .arch = architectures[coordinates[ARCH]]};
    return activations_parse(activation_types[coordinates[ACTIVATIONS]], &out->activations) == OK &&
           make_format(coordinates, 1 + random_below(random, min_size(out->k, 20)), &out->format);
}

typedef bool pair_set_t[AXES][MAX_AXIS_VALUES][AXES][MAX_AXIS_VALUES];

static size_t new_pairs(pair_set_t covered, const size_t *coordinates, bool mark) {
    size_t count = 0;
    for (size_t a = 0; a < AXES; a++) {
        for (size_t b = 0; b < a; b++) {
            count += !covered[a][coordinates[a]][b][coordinates[b]];
            covered[a][coordinates[a]][b][coordinates[b]] |= mark;
        }
    }
    return count;
}

/* Every combination is visited on each pass, in a scattered order, so the last pass leaves no pair
 * out; the passes before it take the points that cover the most. */
size_t pairwise_cover(const architecture_t *const architectures[2],
                      problem_t out[MAX_PAIRWISE_PROBLEMS]) {
    static pair_set_t covered;
    memset(covered, 0, sizeof covered);
    /* The axes of a format come first, and finding that they make none is slow. */
    enum {
        FORMAT_POINTS =
            COUNT_OF(value_maps) * COUNT_OF(scalings) * COUNT_OF(storages) * 2 * STRUCTURES
    };
    bool has_no_format[FORMAT_POINTS] = {0};
    size_t combinations = 1, count = 0;
    for (size_t axis = 0; axis < AXES; axis++)
        combinations *= extents[axis];
    rng_t random = {7};
    for (size_t min_new_pairs = 24; min_new_pairs > 0; min_new_pairs -= min_new_pairs > 8 ? 4 : 1) {
        for (size_t i = 0; i < combinations && count < MAX_PAIRWISE_PROBLEMS; i++) {
            const size_t prime = 1000003;
            size_t coordinates[AXES], rest = i * prime % combinations;
            for (size_t axis = 0; axis < AXES; rest /= extents[axis++])
                coordinates[axis] = rest % extents[axis];
            bool *is_unnamed = &has_no_format[i * prime % combinations % FORMAT_POINTS];
            if (*is_unnamed || new_pairs(covered, coordinates, false) < min_new_pairs)
                continue;
            *is_unnamed = !make_problem(coordinates, architectures, &random, &out[count]);
            if (*is_unnamed)
                continue;
            new_pairs(covered, coordinates, true);
            count++;
        }
    }
    return count;
}
