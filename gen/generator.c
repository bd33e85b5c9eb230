/* Outlines and drafts, and the answers that a generator may leave out. */
#include "gen/generator.h"

#include <stdio.h>

numerics_t numerics_of(const generator_t *source, const problem_t *subject) {
    return source->numerics ? source->numerics(subject) : (numerics_t){FLT_MANT_DIG, NULL};
}

opscope_slice plan_reserve_workspace(plan_descriptor_t *outline, size_t row_bytes, size_t stride) {
    const opscope_slice slice = {OPSCOPE_WORKSPACE, outline->workspace_per_row, stride};
    outline->workspace_per_row += row_bytes;
    return slice;
}

void plan_add_step(plan_descriptor_t *outline, opscope_step step, size_t unit, const char *symbol) {
    const size_t index = outline->step_count++;
    outline->steps[index] = step;
    outline->units[index] = unit;
    snprintf(outline->symbols[index], sizeof outline->symbols[index], "%s", symbol);
}

void generated_plan_free(generated_plan_t *subject) {
    for (size_t i = 0; i < MAX_UNITS; i++)
        buffer_free(&subject->sources[i]);
    *subject = (generated_plan_t){0};
}

const char *io_type_name(opscope_type type) {
    static const char *const names[] = {
        [OPSCOPE_F32] = "f32", [OPSCOPE_F16] = "f16", [OPSCOPE_BF16] = "bf16"};
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}
