/* Races. */
#include "tuner/check/timing.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "weights/matrix.h"

enum { MOST_SAMPLES = 64, LEAST_SAMPLES = 3 };
static const double least_sample_seconds = 1e-3;

status weight_copies_create(const void *weights, size_t size, size_t cache_bytes,
                            weight_copies *out) {
    *out = (weight_copies){.stride = round_up(size, WEIGHTS_ALIGNMENT)};
    out->count = cold_copy_count(out->stride, cache_bytes);
    out->bytes = aligned_alloc(WEIGHTS_ALIGNMENT, out->count * out->stride);
    if (!out->bytes)
        return FAIL(SYSTEM_ERROR, "out of memory for copies of the weights");
    for (size_t i = 0; i < out->count; i++)
        memcpy(out->bytes + i * out->stride, weights, size);
    return OK;
}

void weight_copies_free(weight_copies *subject) {
    free(subject->bytes);
    *subject = (weight_copies){0};
}

typedef struct {
    opscope_op op;
    size_t calls, count;
    float samples[MOST_SAMPLES];
    double spent;
    bool has_stopped;
} racer;

static status take_sample(racer *each, weight_copies *copies, const opscope_args *args) {
    const double start = clock_seconds();
    for (size_t i = 0; i < each->calls; i++) {
        each->op.weights = weight_copies_take(copies, args->m <= LARGEST_COLD_BATCH);
        TRY(from_runtime(opscope_matmul(&each->op, args)));
    }
    const double elapsed = clock_seconds() - start;
    each->spent += elapsed;
    if (elapsed < least_sample_seconds && each->count == 0)
        each->calls *= 2; /* still finding how many calls make a sample, which also warms up */
    else
        each->samples[each->count++] = (float)(elapsed / (double)each->calls);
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
            (each->spent >= seconds_each / 4 && lag > (each->count > 1 ? 1.15 : 1.5));
        any_left |= !each->has_stopped;
    }
    return any_left;
}

static status run_race(racer *racers, size_t count, weight_copies *copies, const opscope_args *args,
                       double seconds_each) {
    do {
        for (racer *each = racers; each < racers + count; each++)
            for (const size_t before = each->count; !each->has_stopped && each->count == before;)
                TRY(take_sample(each, copies, args));
    } while (stop_some(racers, count, seconds_each));
    return OK;
}

status race(const opscope_op *ops, size_t count, weight_copies *copies, opscope_pool *pool,
            size_t m, double seconds_each, timing *results) {
    racer racers[MOST_RACERS];
    size_t workspace_size = 0;
    for (size_t i = 0; i < count; i++) {
        racers[i] = (racer){.op = ops[i], .calls = 1};
        workspace_size = max_size(workspace_size, opscope_workspace_size(&ops[i], m));
    }
    const opscope_type type = (opscope_type)ops->plans[0]->io_type;
    const size_t cols = ops->cols, row_bytes = cols * opscope_type_size(type);
    AUTO_FREE float *row = NULL;
    SCOPED(guarded_free) guarded x = {0};
    SCOPED(guarded_free) guarded y = {0};
    SCOPED(guarded_free) guarded workspace = {0};
    TRY(ALLOCATE(row, cols));
    TRY(guarded_create(NULL, round_up(m * row_bytes, WEIGHTS_ALIGNMENT), &x));
    TRY(guarded_create(NULL, round_up(m * ops->rows * opscope_type_size(type), WEIGHTS_ALIGNMENT),
                       &y));
    TRY(guarded_create(NULL, workspace_size, &workspace));
    random_fill_gaussian(&(random_source){0}, row, cols);
    for (size_t i = 0; i < m; i++)
        store_as_type(type, row, cols, x.bytes + i * row_bytes);

    const opscope_args args = {.size = sizeof args,
                               .m = m,
                               .x.pointer = x.bytes,
                               .y.pointer = y.bytes,
                               .workspace.pointer = workspace.bytes,
                               .parallel_for = opscope_pool_run,
                               .parallel_context = pool};
    TRY(run_race(racers, count, copies, &args, seconds_each));
    for (size_t i = 0; i < count; i++) {
        const racer *each = &racers[i];
        const double median = each->samples[(each->count - 1) / 2];
        results[i] = (timing){median, (1 - each->samples[(each->count - 1) / 4] / median) /
                                          sqrt((double)each->count)};
    }
    return OK;
}
