/* A compiled plan, loaded into this process and dressed as the runtime expects. */
#ifndef TUNER_CHECK_LOADED_H
#define TUNER_CHECK_LOADED_H

#include "gen/table.h"
#include "jit/backend.h"
#include "runtime/model.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    const backend *loader;
    void *handle;
    plan_outline outline;
    const opscope_step *steps[MOST_STEPS];
    opscope_plan plan;
    const opscope_plan *only_plan;
} loaded_plan;

/* Needs only the plan's outline and objects. */
status loaded_plan_create(const backend *loader, const library_plan *compiled, loaded_plan *out);
void loaded_plan_free(loaded_plan *subject);

/* The caller sets its weights. */
opscope_op loaded_plan_op(const loaded_plan *subject, size_t rows, size_t cols, size_t threads);

#endif
