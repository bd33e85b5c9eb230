/* Outlines and drafts, and the answers that a generator may leave out. */
#include "gen/generator.h"

#include <stdio.h>

arithmetic_t arithmetic_of(const generator_t *source, const problem_t *subject) {
    return source->arithmetic ? source->arithmetic(subject) : (arithmetic_t){FLT_MANT_DIG, NULL};
}

opscope_slice outline_workspace(plan_outline_t *outline, size_t row_bytes, size_t stride) {
    const opscope_slice slice = {OPSCOPE_WORKSPACE, outline->workspace_per_row, stride};
    outline->workspace_per_row += row_bytes;
    return slice;
}

void outline_add_step(plan_outline_t *outline, opscope_step step, size_t unit, const char *symbol) {
    const size_t index = outline->step_count++;
    outline->steps[index] = step;
    outline->units[index] = unit;
    snprintf(outline->symbols[index], sizeof outline->symbols[index], "%s", symbol);
}

void draft_free(draft_t *subject) {
    for (size_t i = 0; i < MAX_UNITS; i++)
        buffer_free(&subject->sources[i]);
    *subject = (draft_t){0};
}

const char *io_type_name(opscope_type type) {
    static const char *const names[] = {
        [OPSCOPE_F32] = "f32", [OPSCOPE_F16] = "f16", [OPSCOPE_BF16] = "bf16"};
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}
