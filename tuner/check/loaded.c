/* Loads plans. */
#include "tuner/check/loaded.h"

status loaded_plan_create(const backend *loader, const library_plan *compiled, loaded_plan *out) {
    *out = (loaded_plan){.loader = loader, .outline = compiled->draft.outline};
    TRY(loader->load(&out->outline, compiled->objects, &out->handle));
    for (size_t i = 0; i < out->outline.step_count; i++)
        out->steps[i] = &out->outline.steps[i];
    out->plan = (opscope_plan){.io_type = out->outline.io_type,
                               .row_multiple = out->outline.row_multiple,
                               .workspace_per_row = out->outline.workspace_per_row,
                               .step_count = out->outline.step_count,
                               .steps = out->steps};
    out->only_plan = &out->plan;
    return OK;
}

void loaded_plan_free(loaded_plan *subject) {
    if (subject->handle)
        subject->loader->unload(subject->handle);
    subject->handle = NULL;
}

opscope_op loaded_plan_op(const loaded_plan *subject, size_t rows, size_t cols, size_t threads) {
    return (opscope_op){.rows = rows,
                        .cols = cols,
                        .plans = &subject->only_plan,
                        .plan_count = 1,
                        .threads = (uint32_t)threads};
}
