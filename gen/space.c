/* Builds, orders and searches lists of candidates. */
#include "gen/space.h"

#include <stdio.h>
#include <string.h>

#include "gen/parts.h"

status search_space_add(search_space *space, candidate point, short_name name) {
    snprintf(point.name, sizeof point.name, "%.63s", name.text);
    TRY(GROW(space->candidates, space->count));
    space->candidates[space->count++] = point;
    return OK;
}

static int compare_costs(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost)
                              : strcmp(a->name, b->name);
}

void search_space_sort(search_space *space) {
    if (space->count)
        qsort(space->candidates, space->count, sizeof *space->candidates, compare_costs);
}

const candidate *search_space_find(const search_space *space, const char *name) {
    for (size_t i = 0; i < space->count; i++)
        if (strcmp(space->candidates[i].name, name) == 0)
            return &space->candidates[i];
    return NULL;
}

void search_space_free(search_space *space) {
    free(space->candidates);
    *space = (search_space){0};
}

static void set_tiling(const part_tiler *tiler, size_t part_index, const unsigned *parameters,
                       candidate *point) {
    memcpy(point->parameters + part_index * tiler->parameter_count, parameters,
           tiler->parameter_count * sizeof *parameters);
}

status tiled_space(const part_tiler *tiler, const problem *subject, size_t batch,
                   search_space *out) {
    *out = (search_space){0};
    TRY(tiler->list(subject, 0, batch, out));
    problem_part parts[MOST_PARTS];
    if (problem_parts(subject, parts) == 1)
        return OK;
    SCOPED(search_space_free) search_space second = {0};
    TRY(tiler->list(subject, 1, batch, &second));
    const candidate *best = second.count ? &second.candidates[0] : NULL;
    for (size_t i = 0; i < out->count; i++) {
        set_tiling(tiler, 1, best ? best->parameters : tiler->plainest, &out->candidates[i]);
        out->candidates[i].cost += best ? best->cost : 0;
    }
    return OK;
}

candidate tiled_untuned(const part_tiler *tiler) {
    candidate point = {.name = UNTUNED_NAME, .cost = UNTUNED_COST};
    for (size_t i = 0; i < MOST_PARTS; i++)
        set_tiling(tiler, i, tiler->plainest, &point);
    return point;
}
