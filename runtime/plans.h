/* Finds a tensor's plans in a kernel library, which may have far more than one model needs. */
#ifndef RUNTIME_PLANS_H
#define RUNTIME_PLANS_H

#include <string.h>

#include "runtime/failure.h"
#include "runtime/model.h"

#define OPSCOPE_FALLBACK_NAME "fallback"

typedef struct {
    const opscope_kernel_table *const *tables;
    size_t table_count;
    const char *signature; /* if it ends after the shape's space, any activations will do */
    const opscope_device *device;
    uint64_t step_flags; /* that the plans must have */
} plan_query_t;

/* Sets the plans of an operation that has its session, names and shape. */
opscope_status opscope_choose_plans(const plan_query_t *query, opscope_op *op);

/* Kernels trust their signature, so once they are loaded, the record must not say otherwise. */
opscope_status opscope_check_record(const opscope_op *op);

/* Whether a plan is for any of the model's weights. */
bool opscope_plan_is_used(const opscope_model *model, const opscope_plan *plan);

/* Inline, like the next, because libopscope-pack reads tables too. */
static inline opscope_status opscope_check_table(const opscope_kernel_table *kernels) {
    if (kernels->version > OPSCOPE_TABLE_VERSION)
        return OPSCOPE_FAIL(OPSCOPE_TOO_NEW,
                            "the kernels have version %u and this libopscope runs up to %d; "
                            "link the libopscope from the newest bundle",
                            kernels->version, OPSCOPE_TABLE_VERSION);
    if (kernels->version < OPSCOPE_OLDEST_TABLE_VERSION)
        return OPSCOPE_FAIL(
            OPSCOPE_BAD_FILE,
            "the kernels have version %u, which was never released; generate them again",
            kernels->version);
    return OPSCOPE_OK;
}

/* Whether a plan passes the `arch` and `io_types` of an opscope_device. */
static inline bool opscope_plan_matches(const opscope_plan *plan, const char *arch,
                                        uint64_t io_types) {
    return (!arch || strcmp(plan->arch, arch) == 0) &&
           (!io_types || (plan->io_type < 64 && io_types >> plan->io_type & 1));
}

#endif
