/* Sweeps. */
#include "tuner/timing/model_pass.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "tuner/timing/timing.h"
#include "weights/matrix.h"

enum { MAX_SWEEPS = 31, MIN_SWEEPS = 3, TENSOR_ALIGNMENT = 256 };
/* Sweeps stop after the first if there have been the least, and after the second in any case. */
static const double enough_seconds = 0.3, max_seconds = 5;

typedef struct {
    const device_context_t *where;
    const opscope_op *const *ops;
    size_t count;
    /* A model that would stay in the cache is copied, and each sweep takes the next copy. */
    buffer_t image;
    weight_copies_t copies;
    const uint8_t *copy;
    size_t next, offset; /* of the next call's operation, and of its weights in the copy */
} course_t;

static void course_free(course_t *track) {
    weight_copies_free(&track->copies);
    buffer_free(&track->image);
}

static size_t padded_size(const opscope_op *op) {
    return round_up(op->record->data_size, TENSOR_ALIGNMENT);
}

static status_t copy_if_small(course_t *track) {
    size_t size = 0;
    for (size_t i = 0; i < track->count; i++)
        size += padded_size(track->ops[i]);
    if (size == 0 || cold_copy_count(size, track->where->device.cache_bytes) <= 1)
        return OK;
    uint8_t *place = buffer_extend(&track->image, size);
    TRY(buffer_status(&track->image));
    memset(place, 0, size);
    for (const opscope_op *const *op = track->ops; op < track->ops + track->count;
         place += padded_size(*op++))
        memcpy(place, (*op)->file->bytes + (*op)->record->data_offset, (*op)->record->data_size);
    return weight_copies_create_on_device(track->where, track->image.data, size, &track->copies);
}

static void next_operation(void *context, opscope_op *op) {
    course_t *track = context;
    *op = *track->ops[track->next];
    if (track->copies.count) {
        if (track->next == 0) {
            track->copy = weight_copies_next(&track->copies, true);
            track->offset = 0;
        }
        op->weights = track->copy + track->offset;
        track->offset += padded_size(op);
    }
    track->next = (track->next + 1) % track->count;
}

typedef status_t sweeper_t(course_t *track, const opscope_args *args, double *seconds);

static status_t sweep_queued(course_t *track, const opscope_args *args, double *seconds) {
    return track->where->platform->time(track->where, track->ops[0], args,
                                        &(before_call_hook_t){next_operation, track}, track->count,
                                        seconds);
}

static status_t sweep_waiting(course_t *track, const opscope_args *args, double *seconds) {
    const double start = clock_seconds();
    for (size_t i = 0; i < track->count; i++) {
        opscope_op op;
        next_operation(track, &op);
        TRY(track->where->platform->call(track->where, &op, args, &(tile_subset_t){0}));
    }
    *seconds = clock_seconds() - start;
    return OK;
}

static status_t median_sweep(course_t *track, sweeper_t *sweep, const opscope_args *args,
                             double *seconds) {
    float samples[MAX_SWEEPS];
    size_t count = 0;
    const double start = clock_seconds();
    do {
        TRY(sweep(track, args, seconds));
        samples[count++] = (float)*seconds;
    } while (count < MAX_SWEEPS &&
             clock_seconds() - start < (count < MIN_SWEEPS ? max_seconds : enough_seconds));
    qsort(samples, count, sizeof *samples, compare_floats);
    *seconds = samples[(count - 1) / 2];
    return OK;
}

/* Every call shares one X, one Y and one workspace, as large as any needs. */
static status_t sweep_batch(course_t *track, size_t m, model_pass_time_t *out) {
    SCOPED(timing_buffers_free) timing_buffers_t buffers = {0};
    size_t rows = 0, cols = 0, workspace_size = 0;
    for (size_t i = 0; i < track->count; i++) {
        rows = max_size(rows, track->ops[i]->n);
        cols = max_size(cols, track->ops[i]->k);
        workspace_size = max_size(workspace_size, opscope_workspace_size(track->ops[i], m));
    }
    TRY(timing_buffers_create(track->where, (opscope_type)track->ops[0]->plans[0]->io_type, m, rows,
                              cols, workspace_size, &buffers));
    out->waiting_seconds = NAN;
    /* On a GPU this also takes the cost of each kernel's first launch, which the median drops. */
    if (track->where->platform->has_own_memory)
        TRY(median_sweep(track, sweep_waiting, &buffers.args, &out->waiting_seconds));
    return median_sweep(track, sweep_queued, &buffers.args, &out->seconds);
}

status_t time_model_passes(const device_context_t *where, const opscope_op *const *ops,
                           size_t count, const size_t *batches, size_t batch_count,
                           model_pass_time_t *out) {
    SCOPED(course_free) course_t track = {where, ops, count, .next = 0};
    TRY(copy_if_small(&track));
    for (size_t i = 0; i < batch_count; i++)
        TRY(sweep_batch(&track, batches[i], &out[i]));
    return OK;
}
