/* The machine's limits, as sides that are timed in the same rounds as the others. */
#include "tuner/timing/limits.h"

#include <math.h>

#include "bench/side.h"

enum { PIECES = 32 };

typedef struct {
    opscope_pool *pool;
    size_t threads;
    const arithmetic_peak *peak; /* NULL for reading */
    cold_memory memory;
    read_pattern best[2]; /* for one thread, and for more */
} limit;

static status prepare(side *self, const setting *next) {
    limit *state = self->state;
    if (state->threads != next->threads) {
        state->threads = next->threads;
        opscope_pool_destroy(state->pool);
        TRY(from_runtime(opscope_pool_create((uint32_t)next->threads, &state->pool)));
    }
    if (state->peak)
        return OK;
    read_pattern *best = &state->best[next->threads > 1];
    state->memory.pattern = *best;
    if (!best->streams)
        cold_memory_choose_pattern(&state->memory, state->pool, INFINITY);
    *best = state->memory.pattern;
    return OK;
}

static void call_limit(side *self) {
    limit *state = self->state;
    if (state->peak)
        opscope_pool_run(state->pool, PIECES, state->peak->task, NULL);
    else
        cold_memory_read(&state->memory, state->pool);
}

static void close_limit(side *self) {
    limit *state = self->state;
    opscope_pool_destroy(state->pool);
    cold_memory_free(&state->memory);
    free(state);
}

static status open_limit(const arithmetic_peak *peak, side *out) {
    limit *state;
    TRY(ALLOCATE(state, 1));
    state->peak = peak;
    *out = (side){.state = state, .prepare = prepare, .call = call_limit, .close = close_limit};
    return OK;
}

status open_read_bandwidth(side *out) {
    TRY(open_limit(NULL, out));
    name_append(&out->name, "GB/s read");
    limit *state = out->state;
    TRY(cold_memory_create(PIECES, true, &state->memory));
    out->weight_bytes = state->memory.size;
    return OK;
}

status open_arithmetic_peak(bool integers, side *out) {
    const arithmetic_peak *peak = arithmetic_peak_find(integers);
    if (!peak)
        return FAIL(UNAVAILABLE, "the arithmetic peak is measured only on x86-64 and AArch64");
    TRY(open_limit(peak, out));
    name_append(&out->name, "%s (%s)", integers ? "GOP/s int8" : "GFLOP/s f32", peak->instructions);
    out->weight_bytes = PIECES * peak->operations;
    return OK;
}
