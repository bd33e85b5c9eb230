/* Builds plan descriptors, and gives the defaults of the generator interface. */
#include "gen/generator.h"

#include <stdio.h>

numerics_t numerics_of(const generator_t *generator, const problem_t *problem) {
    return generator->numerics ? generator->numerics(problem) : (numerics_t){FLT_MANT_DIG, NULL};
}

bool plan_has_inexact_sums(const generator_t *generator, const opscope_step *const *steps,
                           size_t step_count, uint64_t features) {
    return generator->has_inexact_sums && generator->has_inexact_sums(steps, step_count, features);
}

opscope_slice plan_reserve_workspace(plan_descriptor_t *descriptor, size_t token_bytes,
                                     size_t stride) {
    const opscope_slice slice = {OPSCOPE_WORKSPACE, descriptor->workspace_per_row, stride};
    descriptor->workspace_per_row += token_bytes;
    return slice;
}

void plan_add_step(plan_descriptor_t *descriptor, opscope_step step, size_t unit,
                   const char *symbol) {
    const size_t index = descriptor->step_count++;
    descriptor->steps[index] = step;
    descriptor->units[index] = unit;
    snprintf(descriptor->symbols[index], sizeof descriptor->symbols[index], "%s", symbol);
}

void generated_plan_free(generated_plan_t *plan) {
    for (size_t i = 0; i < MAX_UNITS; i++)
        buffer_free(&plan->sources[i]);
    *plan = (generated_plan_t){0};
}

const char *io_type_name(opscope_type type) {
    static const char *const names[] = {
        [OPSCOPE_F32] = "f32", [OPSCOPE_F16] = "f16", [OPSCOPE_BF16] = "bf16"};
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}
