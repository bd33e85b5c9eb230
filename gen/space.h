/* Helpers for building search spaces. */
#ifndef GEN_SPACE_H
#define GEN_SPACE_H

#include "gen/generator.h"

/* The values that one parameter may take. */
typedef struct {
    unsigned count, values[9];
} knob_t;

/* clang-format off */
#define KNOB(...) {COUNT_OF(((unsigned[]){__VA_ARGS__})), {__VA_ARGS__}}
/* clang-format on */

/* Gives candidate `number` of the grid of all knobs' values, unnamed. False past the last one. */
static inline bool grid_candidate(const knob_t *knobs, size_t count, unsigned number,
                                  candidate_t *out) {
    *out = (candidate_t){0};
    for (size_t i = 0; i < count; number /= knobs[i++].count)
        out->parameters[i] = knobs[i].values[number % knobs[i].count];
    return number == 0;
}

status_t search_space_add(search_space_t *space, candidate_t candidate, short_name_t name);

/* A generator whose candidates have their parameters once for each part. */
typedef struct {
    size_t parameter_count;
    const unsigned *untuned;
    /* Lists the tilings of one part, with only that part's parameters. */
    status_t (*list)(const problem_t *problem, size_t part_index, size_t batch,
                     search_space_t *out);
} part_tiler_t;

/* Candidates differ in the first part. A second is small, and gets the cost model's best tiling. */
status_t tiled_search_space(const part_tiler_t *tiler, const problem_t *problem, size_t batch,
                            search_space_t *out);
candidate_t tiled_untuned(const part_tiler_t *tiler);

#endif
