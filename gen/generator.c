/* What all generators share. */
#include "gen/generator.h"

#include <float.h>
#include <string.h>

static int compare_costs(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost)
                              : strcmp(a->name, b->name);
}

void search_space_sort(search_space *space) {
    if (space->count)
        qsort(space->candidates, space->count, sizeof *space->candidates, compare_costs);
}

arithmetic arithmetic_of(const generator *source, const problem *subject) {
    return source->arithmetic ? source->arithmetic(subject) : (arithmetic){FLT_MANT_DIG, NULL};
}

void search_space_join(search_space *space, const candidate *second, size_t count) {
    for (candidate *each = space->candidates; each < space->candidates + space->count; each++) {
        memcpy(each->parameters + count, second->parameters, count * sizeof(unsigned));
        each->cost += second->cost;
    }
}

opscope_slice outline_workspace(plan_outline *outline, size_t row_bytes, size_t stride) {
    const opscope_slice slice = {OPSCOPE_WORKSPACE, outline->workspace_per_row, stride};
    outline->workspace_per_row += row_bytes;
    return slice;
}

void search_space_free(search_space *space) {
    free(space->candidates);
    *space = (search_space){0};
}

void draft_free(draft *subject) {
    for (size_t i = 0; i < MOST_UNITS; i++)
        buffer_free(&subject->sources[i]);
    *subject = (draft){0};
}

const char *io_type_name(opscope_type type) {
    static const char *const names[] = {
        [OPSCOPE_F32] = "f32", [OPSCOPE_F16] = "f16", [OPSCOPE_BF16] = "bf16"};
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}
