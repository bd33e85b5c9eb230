/* Read bandwidth and peak arithmetic, as implementations that are timed along with the kernels. */
#include "tuner/timing/roofline.h"

#include "bench/implementation.h"

enum { TASK_COUNT = 32 };

typedef struct {
    opscope_pool *pool;
    size_t threads;
    const arithmetic_peak_t *peak; /* NULL for reading */
    cold_memory_t memory;
} limit_t;

static status_t prepare(implementation_t *implementation, const matmul_args_t *args) {
    limit_t *limit = implementation->state;
    if (limit->threads != args->threads) {
        limit->threads = args->threads;
        opscope_pool_destroy(limit->pool);
        TRY(status_from_runtime(opscope_pool_create((uint32_t)args->threads, &limit->pool)));
    }
    if (limit->peak)
        return OK;
    static const double seconds_to_choose = 2;
    static read_pattern_t best_patterns[2]; /* for one thread, and for more */
    read_pattern_t *best = &best_patterns[args->threads > 1];
    limit->memory.pattern = *best;
    if (!best->streams)
        cold_memory_choose_pattern(&limit->memory, limit->pool, seconds_to_choose);
    *best = limit->memory.pattern;
    return OK;
}

static void call_limit(implementation_t *implementation) {
    limit_t *limit = implementation->state;
    if (limit->peak)
        opscope_pool_run(limit->pool, TASK_COUNT, limit->peak->task, NULL);
    else
        cold_memory_read(&limit->memory, limit->pool);
}

static void close_limit(implementation_t *implementation) {
    limit_t *limit = implementation->state;
    opscope_pool_destroy(limit->pool);
    cold_memory_free(&limit->memory);
    free(limit);
}

static status_t open_limit(const arithmetic_peak_t *peak, implementation_t *out) {
    limit_t *limit;
    TRY(ALLOCATE(limit, 1));
    limit->peak = peak;
    *out = (implementation_t){
        .state = limit, .prepare = prepare, .call = call_limit, .close = close_limit};
    return OK;
}

status_t open_read_bandwidth(implementation_t *out) {
    TRY(open_limit(NULL, out));
    name_append(&out->name, "GB/s read");
    limit_t *limit = out->state;
    TRY(cold_memory_create(TASK_COUNT, true, &limit->memory));
    out->weight_bytes = limit->memory.size;
    return OK;
}

status_t open_arithmetic_peak(peak_type_t type, implementation_t *out) {
    static const char *const units[] = {
        [PEAK_F32] = "GFLOP/s f32", [PEAK_INT8] = "GOP/s int8", [PEAK_BF16] = "GFLOP/s bf16"};
    const arithmetic_peak_t *peak = arithmetic_peak_find(type);
    if (!peak)
        return FAIL(UNAVAILABLE, "the arithmetic peak is measured only on x86-64 and AArch64");
    TRY(open_limit(peak, out));
    name_append(&out->name, "%s (%s)", units[type], peak->instructions);
    out->weight_bytes = TASK_COUNT * peak->operations;
    return OK;
}
