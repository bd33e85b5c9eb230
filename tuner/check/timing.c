/* Races. */
#include "tuner/check/timing.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "weights/matrix.h"

enum { MOST_SAMPLES = 64, LEAST_SAMPLES = 3, MOST_CALLS = 1 << 16, COPY_ALIGNMENT = 256 };
static const double least_sample_seconds = 1e-3, seconds_alone = 0.2;

status weight_copies_create(const void *weights, size_t size, size_t cache_bytes,
                            weight_copies *out) {
    *out = (weight_copies){.stride = round_up(size, COPY_ALIGNMENT)};
    out->count = cold_copy_count(out->stride, cache_bytes);
    out->bytes = aligned_alloc(COPY_ALIGNMENT, out->count * out->stride);
    if (!out->bytes)
        return FAIL(SYSTEM_ERROR, "out of memory for copies of the weights");
    for (size_t i = 0; i < out->count; i++)
        memcpy(out->bytes + i * out->stride, weights, size);
    return OK;
}

status weight_copies_place(const machine *where, const void *weights, size_t size,
                           weight_copies *out) {
    TRY(weight_copies_create(weights, size, where->device.cache_bytes, out));
    if (!where->platform->has_own_memory)
        return OK;
    AUTO_FREE uint8_t *on_host = out->bytes;
    const status outcome =
        guarded_create(where, on_host, out->count * out->stride, FOR_INPUT, &out->uploaded);
    out->bytes = out->uploaded.bytes;
    return outcome;
}

void weight_copies_free(weight_copies *subject) {
    if (!subject->uploaded.bytes)
        free(subject->bytes);
    guarded_free(&subject->uploaded);
    *subject = (weight_copies){0};
}

status timing_buffers_create(const machine *where, opscope_type type, size_t m, size_t rows,
                             size_t cols, size_t workspace_size, timing_buffers *out) {
    const size_t row_bytes = cols * opscope_type_size(type);
    const size_t x_size = round_up(m * row_bytes, WEIGHTS_ALIGNMENT);
    const size_t y_size = round_up(m * rows * opscope_type_size(type), WEIGHTS_ALIGNMENT);
    AUTO_FREE float *row = NULL;
    AUTO_FREE uint8_t *x = NULL;
    TRY(ALLOCATE(row, cols));
    TRY(ALLOCATE(x, x_size));
    random_fill_gaussian(&(random_source){0}, row, cols);
    for (size_t i = 0; i < m; i++)
        store_as_type(type, row, cols, x + i * row_bytes);
    TRY(guarded_create(where, x, x_size, FOR_INPUT, &out->x));
    TRY(guarded_create(where, NULL, y_size, FOR_SCRATCH, &out->y));
    TRY(guarded_create(where, NULL, workspace_size, FOR_SCRATCH, &out->workspace));
    out->args = where->defaults;
    out->args.m = m;
    out->args.x.pointer = out->x.bytes;
    out->args.y.pointer = out->y.bytes;
    out->args.workspace.pointer = out->workspace.bytes;
    return OK;
}

void timing_buffers_free(timing_buffers *subject) {
    guarded_free(&subject->x);
    guarded_free(&subject->y);
    guarded_free(&subject->workspace);
}

typedef struct {
    opscope_op op;
    size_t calls, count;
    float samples[MOST_SAMPLES];
    double spent;
    bool has_stopped;
} racer;

/* What all racers share. */
typedef struct {
    const machine *where;
    opscope_args args;
    weight_copies *copies;
} course;

static void next_weights(void *context, opscope_op *op) {
    const course *track = context;
    op->weights = weight_copies_take(track->copies, track->args.m <= LARGEST_COLD_BATCH);
}

static status take_sample(racer *each, course *track) {
    const double start = clock_seconds();
    double elapsed;
    TRY(track->where->platform->time(track->where, &each->op, &track->args,
                                     &(call_supply){next_weights, track}, each->calls, &elapsed));
    each->spent += clock_seconds() - start;
    /* Finding how many calls make a sample also warms up. A GPU's first call can be slow enough to
     * pass for a whole sample, so one that is far too short starts the count again. */
    if (elapsed < least_sample_seconds / (each->count ? 4 : 1) && each->calls < MOST_CALLS) {
        each->calls *= 2;
        each->count = 0;
    } else {
        each->samples[each->count++] = (float)(elapsed / (double)each->calls);
    }
    qsort(each->samples, each->count, sizeof(float), compare_floats);
    return OK;
}

/* Noise only ever adds time, so the fastest sample is the first to say who is behind. */
static bool stop_some(racer *racers, size_t count, double seconds_each) {
    float best = INFINITY;
    for (size_t i = 0; i < count; i++)
        best = fminf(best, racers[i].samples[0]);
    bool any_left = false;
    for (racer *each = racers; each < racers + count; each++) {
        const double lag = each->samples[0] / best;
        each->has_stopped |=
            each->count == MOST_SAMPLES ||
            (each->count >= LEAST_SAMPLES && each->spent >= seconds_each) ||
            (each->count > 1 && each->spent >= 3 * seconds_each) || /* long calls */
            (each->spent >= seconds_each / 4 && lag > (each->count > 1 ? 1.15 : 1.5));
        any_left |= !each->has_stopped;
    }
    return any_left;
}

static status run_race(racer *racers, size_t count, course *track, double seconds_each) {
    do {
        for (racer *each = racers; each < racers + count; each++)
            for (const size_t before = each->count; !each->has_stopped && each->count <= before;)
                TRY(take_sample(each, track));
    } while (stop_some(racers, count, seconds_each));
    return OK;
}

status race(const machine *where, const opscope_op *ops, size_t count, weight_copies *copies,
            size_t m, double seconds_each, timing *results) {
    racer racers[MOST_RACERS];
    size_t workspace_size = 0;
    for (size_t i = 0; i < count; i++) {
        racers[i] = (racer){.op = ops[i], .calls = 1};
        workspace_size = max_size(workspace_size, opscope_workspace_size(&ops[i], m));
    }
    SCOPED(timing_buffers_free) timing_buffers buffers = {0};
    TRY(timing_buffers_create(where, (opscope_type)ops->plans[0]->io_type, m, ops->rows, ops->cols,
                              workspace_size, &buffers));
    course track = {where, buffers.args, copies};
    TRY(run_race(racers, count, &track, seconds_each));
    for (size_t i = 0; i < count; i++) {
        const racer *each = &racers[i];
        const double median = each->samples[(each->count - 1) / 2];
        results[i] = (timing){median, (1 - each->samples[(each->count - 1) / 4] / median) /
                                          sqrt((double)each->count)};
    }
    return OK;
}

status time_alone(const machine *where, const opscope_op *op, const void *weights, size_t size,
                  const size_t *batches, size_t count, double *seconds) {
    SCOPED(weight_copies_free) weight_copies copies = {0};
    TRY(weight_copies_place(where, weights, size, &copies));
    for (size_t i = 0; i < count; i++) {
        timing result;
        TRY(race(where, op, 1, &copies, batches[i], seconds_alone, &result));
        seconds[i] = result.seconds;
    }
    return OK;
}
