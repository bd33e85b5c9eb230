/* Times passes over all of a model's operations. */
#include "tuner/timing/model_pass.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "tuner/timing/timing.h"
#include "weights/matrix.h"

enum { MAX_PASSES = 31, MIN_PASSES = 3, TENSOR_ALIGNMENT = 256 };
/* Timing stops after enough_seconds if MIN_PASSES have run, and after max_seconds in any case. */
static const double enough_seconds = 0.3, max_seconds = 5;

typedef struct {
    const device_context_t *device_context;
    const opscope_op *const *ops;
    size_t count;
    /* A model that would stay in the cache is copied, and each pass takes the next copy. */
    buffer_t image;
    weight_copies_t copies;
    const uint8_t *copy;
    size_t next, offset; /* of the next call's operation, and of its weights in the copy */
} model_pass_t;

static void model_pass_free(model_pass_t *pass) {
    weight_copies_free(&pass->copies);
    buffer_free(&pass->image);
}

static size_t padded_size(const opscope_op *op) {
    return round_up(op->record->data_size, TENSOR_ALIGNMENT);
}

static status_t copy_if_small(model_pass_t *pass) {
    size_t size = 0;
    for (size_t i = 0; i < pass->count; i++)
        size += padded_size(pass->ops[i]);
    if (size == 0 || cold_copy_count(size, pass->device_context->device.cache_bytes) <= 1)
        return OK;
    uint8_t *place = buffer_extend(&pass->image, size);
    TRY(buffer_status(&pass->image));
    memset(place, 0, size);
    for (const opscope_op *const *op = pass->ops; op < pass->ops + pass->count;
         place += padded_size(*op++))
        memcpy(place, (*op)->file->bytes + (*op)->record->data_offset, (*op)->record->data_size);
    return weight_copies_create_on_device(pass->device_context, pass->image.data, size,
                                          &pass->copies);
}

static void next_operation(void *context, opscope_op *op) {
    model_pass_t *pass = context;
    *op = *pass->ops[pass->next];
    if (pass->copies.count) {
        if (pass->next == 0) {
            pass->copy = weight_copies_next(&pass->copies, true);
            pass->offset = 0;
        }
        op->weights = pass->copy + pass->offset;
        pass->offset += padded_size(op);
    }
    pass->next = (pass->next + 1) % pass->count;
}

typedef status_t pass_timer_t(model_pass_t *pass, const opscope_args *args, double *seconds);

static status_t time_queued(model_pass_t *pass, const opscope_args *args, double *seconds) {
    return pass->device_context->platform->time(pass->device_context, pass->ops[0], args,
                                                &(before_call_hook_t){next_operation, pass},
                                                pass->count, seconds);
}

static status_t time_waiting(model_pass_t *pass, const opscope_args *args, double *seconds) {
    const double start = clock_seconds();
    for (size_t i = 0; i < pass->count; i++) {
        opscope_op op;
        next_operation(pass, &op);
        TRY(pass->device_context->platform->call(pass->device_context, &op, args,
                                                 &(tile_subset_t){0}));
    }
    *seconds = clock_seconds() - start;
    return OK;
}

static status_t median_pass(model_pass_t *pass, pass_timer_t *time_pass, const opscope_args *args,
                            double *seconds) {
    float samples[MAX_PASSES];
    size_t count = 0;
    const double start = clock_seconds();
    do {
        TRY(time_pass(pass, args, seconds));
        samples[count++] = (float)*seconds;
    } while (count < MAX_PASSES &&
             clock_seconds() - start < (count < MIN_PASSES ? max_seconds : enough_seconds));
    qsort(samples, count, sizeof *samples, compare_floats);
    *seconds = samples[(count - 1) / 2];
    return OK;
}

/* Every call shares one X, one Y and one workspace, as large as any needs. */
static status_t time_batch(model_pass_t *pass, size_t m, model_pass_time_t *out) {
    SCOPED(timing_buffers_free) timing_buffers_t buffers = {0};
    size_t n = 0, k = 0, workspace_size = 0;
    for (size_t i = 0; i < pass->count; i++) {
        n = max_size(n, pass->ops[i]->n);
        k = max_size(k, pass->ops[i]->k);
        workspace_size = max_size(workspace_size, opscope_workspace_size(pass->ops[i], m));
    }
    TRY(timing_buffers_create(pass->device_context, (opscope_type)pass->ops[0]->plans[0]->io_type,
                              m, n, k, workspace_size, &buffers));
    out->waiting_seconds = NAN;
    /* On a GPU this also absorbs the cost of each kernel's first launch, which the median drops. */
    if (pass->device_context->platform->has_own_memory)
        TRY(median_pass(pass, time_waiting, &buffers.args, &out->waiting_seconds));
    return median_pass(pass, time_queued, &buffers.args, &out->seconds);
}

status_t time_model_passes(const device_context_t *device_context, const opscope_op *const *ops,
                           size_t count, const size_t *batches, size_t batch_count,
                           model_pass_time_t *out) {
    SCOPED(model_pass_free) model_pass_t pass = {device_context, ops, count, .next = 0};
    TRY(copy_if_small(&pass));
    for (size_t i = 0; i < batch_count; i++)
        TRY(time_batch(&pass, batches[i], &out[i]));
    return OK;
}
