/* The runtime's own objects. The tuner builds operations by hand, so that candidates are verified
 * and timed through the same opscope_matmul that ships. */
#ifndef RUNTIME_MODEL_H
#define RUNTIME_MODEL_H

#include <stdbool.h>

#include "runtime/library_file.h"
#include "runtime/session.h"
#include "runtime/stream_k.h"
#include "runtime/weights_file.h"

struct opscope_model {
    const opscope_kernel_table *kernels;
    weights_file_t weights;
    void *library; /* from dlopen, or NULL when the kernels are linked in */
};

struct opscope_op {
    const opscope_session *session;
    const void *weights; /* on the device */
    size_t n, k;
    const opscope_plan *const *plans;
    size_t plan_count;
    void *kernels; /* the executor's, from opscope_load_kernels */
    uint32_t threads;
    bool splits_any_work;   /* cut the work unevenly, however small it is; for verification */
    bool keeps_tiles_apart; /* no block of a GPU has two tiles, so a simulator can skip some */
    bool lacks_weights;
    size_t later_matrices; /* of a stack, after the first */
    const char *name, *format;

    /* With open plans. */
    size_t inner_dim;                   /* the rank, or the number of outlier columns */
    void *sized_plans;                  /* from opscope_load_kernels */
    const struct opscope_shape *shapes; /* of each part */

    /* Unless the weights are the caller's. */
    const weights_file_t *file;
    const weights_record_t *record;
};

struct opscope_instance {
    opscope_session session;
    const opscope_op **by_name; /* sorted; it follows `ops` in their block */
    size_t count;
    opscope_op ops[];
};

/* An instance whose operations have no kernels, which is enough to read weights through and needs
 * no device. opscope_unbind frees it. */
opscope_status opscope_list(const opscope_model *model, opscope_target target,
                            opscope_instance **instance);

/* opscope_bind, through a given driver library; NULL takes the system's. */
opscope_status opscope_bind_with(const opscope_model *model, const opscope_device *caller_device,
                                 const char *driver, opscope_instance **instance);

/* The index of the plan that serves this M. */
size_t opscope_plan_for(const opscope_op *op, size_t m);

static inline size_t opscope_task_count(const opscope_step *step, size_t m) {
    return (m / step->rows_per_task + (m % step->rows_per_task != 0)) * step->column_tasks;
}

/* The blocks that run a GPU step's tasks. */
opscope_schedule opscope_schedule_step(const opscope_op *op, const opscope_step *step,
                                       size_t tasks);

/* How many steps the plans before this one have. */
static inline size_t opscope_steps_before(const opscope_op *op, size_t plan) {
    size_t count = 0;
    for (size_t i = 0; i < plan; i++)
        count += op->plans[i]->step_count;
    return count;
}

/* The symbol that the kernel library of the bundle called `name` exports. */
void opscope_table_symbol(const char *name, size_t name_length, char *symbol, size_t size);

static inline size_t opscope_type_size(opscope_type type) {
    return type == OPSCOPE_F32 ? 4 : 2;
}

#endif
