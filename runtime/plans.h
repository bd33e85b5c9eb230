/* Finds a tensor's plans in a kernel library, which may have far more than one model needs. */
#ifndef RUNTIME_PLANS_H
#define RUNTIME_PLANS_H

#include <string.h>

#include "runtime/model.h"

/* Sets the plans of an operation that has its session and record. */
opscope_status opscope_choose_plans(const opscope_kernel_table *table, const opscope_device *device,
                                    opscope_op *op);

/* Whether a plan is for any of the model's weights. */
bool opscope_plan_is_used(const opscope_model *model, const opscope_plan *plan);

/* Whether a plan passes the `arch` and `io_types` of an opscope_device. */
static inline bool opscope_plan_suits(const opscope_plan *plan, const char *arch,
                                      uint64_t io_types) {
    return (!arch || strcmp(plan->arch, arch) == 0) &&
           (!io_types || (plan->io_type < 64 && io_types >> plan->io_type & 1));
}

#endif
