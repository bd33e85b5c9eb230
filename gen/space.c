/* Builds, orders and searches lists of candidates. */
#include "gen/space.h"

#include <stdio.h>
#include <string.h>

#include "gen/parts.h"

status_t search_space_add(search_space_t *space, candidate_t candidate, short_name_t name) {
    snprintf(candidate.name, sizeof candidate.name, "%.63s", name.text);
    TRY(GROW(space->candidates, space->count));
    space->candidates[space->count++] = candidate;
    return OK;
}

static int compare_costs(const void *left, const void *right) {
    const candidate_t *a = left, *b = right;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost)
                              : strcmp(a->name, b->name);
}

void search_space_sort(search_space_t *space) {
    if (space->count)
        qsort(space->candidates, space->count, sizeof *space->candidates, compare_costs);
}

const candidate_t *search_space_find(const search_space_t *space, const char *name) {
    for (size_t i = 0; i < space->count; i++)
        if (strcmp(space->candidates[i].name, name) == 0)
            return &space->candidates[i];
    return NULL;
}

void search_space_free(search_space_t *space) {
    free(space->candidates);
    *space = (search_space_t){0};
}

static void set_tiling(const part_tiler_t *tiler, size_t part_index, const unsigned *parameters,
                       candidate_t *candidate) {
    memcpy(candidate->parameters + part_index * tiler->parameter_count, parameters,
           tiler->parameter_count * sizeof *parameters);
}

status_t tiled_search_space(const part_tiler_t *tiler, const problem_t *problem, size_t batch,
                            search_space_t *out) {
    *out = (search_space_t){0};
    TRY(tiler->list(problem, 0, batch, out));
    problem_part_t parts[MAX_PARTS];
    if (problem_parts(problem, parts) == 1)
        return OK;
    SCOPED(search_space_free) search_space_t second = {0};
    TRY(tiler->list(problem, 1, batch, &second));
    const candidate_t *best = second.count ? &second.candidates[0] : NULL;
    for (size_t i = 0; i < out->count; i++) {
        set_tiling(tiler, 1, best ? best->parameters : tiler->untuned, &out->candidates[i]);
        out->candidates[i].cost += best ? best->cost : 0;
    }
    return OK;
}

candidate_t tiled_untuned(const part_tiler_t *tiler) {
    candidate_t candidate = {.name = UNTUNED_NAME, .cost = UNTUNED_COST};
    for (size_t i = 0; i < MAX_PARTS; i++)
        set_tiling(tiler, i, tiler->untuned, &candidate);
    return candidate;
}
