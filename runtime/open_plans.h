/* Sizes a CPU plan for a shape. The generator does that for an exact plan, and binding for an open
 * one. */
#ifndef RUNTIME_OPEN_PLANS_H
#define RUNTIME_OPEN_PLANS_H

#include "runtime/model.h"

enum { OPSCOPE_MAX_PARTS = 2, OPSCOPE_PART_STEPS = 2, OPSCOPE_MAX_DIMENSION = 1 << 26 };

typedef struct {
    struct opscope_shape shapes[OPSCOPE_MAX_PARTS];
    uint64_t weight_bytes, workspace_per_row;
} plan_sizes_t;

/* Fills in the steps' grids, work, weight offsets and workspace slices. */
plan_sizes_t opscope_size_steps(const opscope_part *parts,
                                const uint64_t dimensions[OPSCOPE_DIMENSIONS], opscope_step *steps,
                                size_t step_count);

static inline bool opscope_plan_is_open(const opscope_plan *plan) {
    return plan->steps[0]->flags & OPSCOPE_STEP_OPEN;
}

/* If the operation's plans are open, gives it sized copies in their place, and their `shapes`. All
 * of that is in one block, `sized_plans`, for free(). */
opscope_status opscope_size_plans(opscope_op *op);

#endif
