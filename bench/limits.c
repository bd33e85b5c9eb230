/* The machine's limits, as sides that are timed in the same rounds as the others. */
#include "tuner/timing/roofline.h"

#include <math.h>

#include "bench/implementation.h"

enum { PIECES = 32 };

typedef struct {
    opscope_pool *pool;
    size_t threads;
    const arithmetic_peak_t *peak; /* NULL for reading */
    cold_memory_t memory;
    read_pattern_t best[2]; /* for one thread, and for more */
} limit_t;

static status_t prepare(implementation_t *self, const matmul_args_t *next) {
    limit_t *state = self->state;
    if (state->threads != next->threads) {
        state->threads = next->threads;
        opscope_pool_destroy(state->pool);
        TRY(status_from_runtime(opscope_pool_create((uint32_t)next->threads, &state->pool)));
    }
    if (state->peak)
        return OK;
    read_pattern_t *best = &state->best[next->threads > 1];
    state->memory.pattern = *best;
    if (!best->streams)
        cold_memory_choose_pattern(&state->memory, state->pool, INFINITY);
    *best = state->memory.pattern;
    return OK;
}

static void call_limit(implementation_t *self) {
    limit_t *state = self->state;
    if (state->peak)
        opscope_pool_run(state->pool, PIECES, state->peak->task, NULL);
    else
        cold_memory_read(&state->memory, state->pool);
}

static void close_limit(implementation_t *self) {
    limit_t *state = self->state;
    opscope_pool_destroy(state->pool);
    cold_memory_free(&state->memory);
    free(state);
}

static status_t open_limit(const arithmetic_peak_t *peak, implementation_t *out) {
    limit_t *state;
    TRY(ALLOCATE(state, 1));
    state->peak = peak;
    *out = (implementation_t){
        .state = state, .prepare = prepare, .call = call_limit, .close = close_limit};
    return OK;
}

status_t open_read_bandwidth(implementation_t *out) {
    TRY(open_limit(NULL, out));
    name_append(&out->name, "GB/s read");
    limit_t *state = out->state;
    TRY(cold_memory_create(PIECES, true, &state->memory));
    out->weight_bytes = state->memory.size;
    return OK;
}

status_t open_arithmetic_peak(bool integers, implementation_t *out) {
    const arithmetic_peak_t *peak = arithmetic_peak_find(integers);
    if (!peak)
        return FAIL(UNAVAILABLE, "the arithmetic peak is measured only on x86-64 and AArch64");
    TRY(open_limit(peak, out));
    name_append(&out->name, "%s (%s)", integers ? "GOP/s int8" : "GFLOP/s f32", peak->instructions);
    out->weight_bytes = PIECES * peak->operations;
    return OK;
}
