/* What the machine can do at most: read memory, and multiply in registers. */
#include <string.h>

#include "bench/side.h"
#include "runtime/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { PIECES = 32, STREAMS = 4, AHEAD = 1024, ITERATIONS = 20000, SUMS = 12 };

typedef struct {
    opscope_pool *pool;
    opscope_task *task;
    uint8_t *memory;
    size_t size;
} limit;

static status prepare(side *self, const setting *next) {
    limit *state = self->state;
    opscope_pool_destroy(state->pool);
    return from_runtime(opscope_pool_create((uint32_t)next->threads, &state->pool));
}

static void call_limit(side *self) {
    limit *state = self->state;
    opscope_pool_run(state->pool, PIECES, state->task, state);
}

static void close_limit(side *self) {
    limit *state = self->state;
    opscope_pool_destroy(state->pool);
    free(state->memory);
    free(state);
}

static status open_limit(const char *name, opscope_task *task, size_t amount, side *out) {
    limit *state;
    TRY(ALLOCATE(state, 1));
    *state = (limit){.task = task, .size = amount};
    *out = (side){.weight_bytes = amount,
                  .state = state,
                  .prepare = prepare,
                  .call = call_limit,
                  .close = close_limit};
    name_append(&out->name, "%s", name);
    return OK;
}

/* Several prefetched streams read faster than one. */
static void read_piece(void *argument, size_t piece) {
    const limit *state = argument;
    const size_t length = state->size / PIECES / STREAMS;
    const uint8_t *start = state->memory + piece * STREAMS * length;
    for (size_t at = 0; at < length; at += 64) {
        for (size_t stream = 0; stream < STREAMS; stream++) {
            __builtin_prefetch(start + stream * length + at + AHEAD);
            (void)*(const volatile uint8_t *)(start + stream * length + at);
        }
    }
}

status open_read_bandwidth(side *out) {
    const size_t size = round_up(4 * opscope_cpu_cache_bytes(), (size_t)PIECES * STREAMS * 64);
    TRY(open_limit("GB/s read", read_piece, size, out));
    limit *state = out->state;
    TRY(ALLOCATE(state->memory, size + AHEAD));
    memset(state->memory, 1, size);
    return OK;
}

#if defined(__x86_64__)
/* The empty asm statements keep the compiler from hoisting or merging any of the work. */
__attribute__((target("avx2"))) static void multiply_bytes(void *argument, size_t piece) {
    (void)argument, (void)piece;
    __m256i sums[SUMS] = {0}, factor = _mm256_set1_epi8(1);
    for (int i = 0; i < ITERATIONS; i++) {
#pragma GCC unroll 12
        for (int j = 0; j < SUMS; j++) {
            sums[j] = _mm256_add_epi16(sums[j], _mm256_maddubs_epi16(factor, factor));
            __asm__ volatile("" : "+x"(sums[j]), "+x"(factor));
        }
    }
}

__attribute__((target("avx2,fma"))) static void multiply_floats(void *argument, size_t piece) {
    (void)argument, (void)piece;
    __m256 sums[SUMS] = {0}, factor = _mm256_set1_ps(1);
    for (int i = 0; i < ITERATIONS; i++) {
#pragma GCC unroll 12
        for (int j = 0; j < SUMS; j++) {
            sums[j] = _mm256_fmadd_ps(factor, factor, sums[j]);
            __asm__ volatile("" : "+x"(sums[j]), "+x"(factor));
        }
    }
}
#endif

status open_arithmetic_peak(bool integers, side *out) {
#if defined(__x86_64__)
    const size_t instructions = (size_t)PIECES * ITERATIONS * SUMS;
    if (opscope_cpu_features() & OPSCOPE_CPU_AVX2)
        return integers ? open_limit("GOP/s int8 (AVX2)", multiply_bytes, instructions * 64, out)
                        : open_limit("GFLOP/s f32 (AVX2)", multiply_floats, instructions * 16, out);
#endif
    (void)integers, (void)out;
    return FAIL(UNAVAILABLE, "the arithmetic peak is measured only with AVX2");
}
