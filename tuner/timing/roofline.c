/* Microbenchmarks that only read memory, or only multiply. */
#include "tuner/timing/roofline.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "runtime/cpu.h"
#include "weights/matrix.h"

enum { LINE = 64, PIECE_UNIT = 4096 * 24, ITERATIONS = 20000, REPETITIONS = 5 };

status_t cold_memory_create(size_t pieces, bool with_nontemporal, cold_memory_t *out) {
    /* Nontemporal reads evict little, so a whole cache of their memory is never read from DRAM. */
    const size_t cache_bytes = opscope_cpu_cache_bytes() * (with_nontemporal ? 8 : 1);
    const size_t unit = pieces * PIECE_UNIT;
    *out = (cold_memory_t){.size = unit * cold_copy_count(unit, cache_bytes), .pieces = pieces};
    AUTO_FREE uint8_t *zeros = NULL;
    TRY(ALLOCATE(zeros, unit));
    TRY(weight_copies_create(zeros, unit, cache_bytes, &out->copies[0]));
    return with_nontemporal ? weight_copies_create(zeros, unit, cache_bytes, &out->copies[1]) : OK;
}

void cold_memory_free(cold_memory_t *memory) {
    weight_copies_free(&memory->copies[0]);
    weight_copies_free(&memory->copies[1]);
}

/* Each stream needs a load instruction of its own, as in a kernel, because the processor's
 * prefetcher follows an instruction's stride. With one for all, a Zen 5 reads half as fast. */
static inline __attribute__((always_inline)) void
read_streams(const uint8_t *start, size_t size, size_t streams, read_pattern_t pattern) {
    const size_t length = size / streams;
    for (size_t at = 0; at < length; at += LINE) {
#pragma GCC unroll 8
        for (size_t stream = 0; stream < streams; stream++) {
            const uint8_t *line = start + stream * length + at;
            if (pattern.is_nontemporal)
                __builtin_prefetch(line + pattern.prefetch_bytes, 0, 0);
            else
                __builtin_prefetch(line + pattern.prefetch_bytes);
            (void)*(const volatile uint8_t *)line;
        }
    }
}

static void read_piece(void *argument, size_t piece) {
    const cold_memory_t *memory = argument;
    const read_pattern_t pattern = memory->pattern;
    const size_t size = memory->size / memory->pieces;
    const uint8_t *start = memory->copies[pattern.is_nontemporal].bytes + piece * size;
    if (pattern.streams == 1)
        read_streams(start, size, 1, pattern);
    else if (pattern.streams == 2)
        read_streams(start, size, 2, pattern);
    else if (pattern.streams == 4)
        read_streams(start, size, 4, pattern);
    else if (pattern.streams == 6)
        read_streams(start, size, 6, pattern);
    else
        read_streams(start, size, 8, pattern);
}

void cold_memory_read(cold_memory_t *memory, opscope_pool *pool) {
    opscope_pool_run(pool, memory->pieces, read_piece, memory);
}

void cold_memory_choose_pattern(cold_memory_t *memory, opscope_pool *pool, double seconds) {
    /* The likeliest come first, for when time runs out. */
    static const size_t streams[] = {4, 1, 8, 6, 2}, distances[] = {512, 4096, 1024, 256};
    enum { PATTERNS_PER_HINT = COUNT_OF(streams) * COUNT_OF(distances) };
    struct {
        read_pattern_t pattern;
        float seconds[REPETITIONS];
        size_t repetitions;
    } candidates[2 * PATTERNS_PER_HINT] = {0}, *candidate;
    const size_t count = memory->copies[1].bytes ? COUNT_OF(candidates) : PATTERNS_PER_HINT;
    for (size_t i = 0; i < count; i++)
        candidates[i].pattern = (read_pattern_t){
            streams[i % COUNT_OF(streams)], distances[i % PATTERNS_PER_HINT / COUNT_OF(streams)],
            i >= PATTERNS_PER_HINT};
    const double deadline = clock_seconds() + seconds;
    for (size_t turn = 0; turn < REPETITIONS * count; turn++) {
        candidate = &candidates[turn % count];
        memory->pattern = candidate->pattern;
        const double start = clock_seconds();
        cold_memory_read(memory, pool);
        candidate->seconds[candidate->repetitions++] = (float)(clock_seconds() - start);
        if (clock_seconds() > deadline)
            break;
    }
    float fastest = INFINITY;
    for (candidate = candidates; candidate < candidates + count && candidate->repetitions;
         candidate++) {
        const float median = sort_for_median(candidate->seconds, candidate->repetitions);
        if (median < fastest) {
            fastest = median;
            memory->pattern = candidate->pattern;
        }
        log_verbose("%zu streams, %zu bytes ahead%s: %.1f GB/s", candidate->pattern.streams,
                    candidate->pattern.prefetch_bytes,
                    candidate->pattern.is_nontemporal ? ", nontemporal" : "",
                    (double)memory->size / median / 1e9);
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): asm takes a bare string. */
/* A task that repeats `instructions` on independent accumulators: %0 is an accumulator, %1 is
 * scratch and %2 is a factor. */
#define PEAK_TASK(name, features, bytes, instructions)                                            \
    __attribute__((target(features))) static void name(void *argument, size_t piece) {            \
        (void)argument, (void)piece;                                                              \
        float __attribute__((vector_size(bytes))) accumulators[ACCUMULATORS] = {0}, spare,        \
                                                  factor = {0};                                   \
        for (int i = 0; i < ITERATIONS; i++)                                                      \
            _Pragma("GCC unroll 24") for (int j = 0; j < ACCUMULATORS; j++) __asm__ volatile(     \
                instructions : "+" VECTOR(accumulators[j]), "=&" VECTOR(spare) : VECTOR(factor)); \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

/* `per_repeat` is the operations that `instructions` does on one accumulator. */
#define OPERATIONS(per_repeat) ((size_t)(per_repeat) * ITERATIONS * ACCUMULATORS)

/* Each list has the fastest first. Without an int8 dot product, bytes are multiplied in 16 bits. */
#if defined(__x86_64__)
enum { ACCUMULATORS = 14 };
#define VECTOR "x"
PEAK_TASK(bytes_avx512, "avx512f,avx512vnni", 64, "vpdpbusd %2, %2, %0")
PEAK_TASK(bytes_vnni, "avx2,avxvnni", 32, "%{vex%} vpdpbusd %2, %2, %0")
PEAK_TASK(bytes_avx2, "avx2", 32, "vpmaddubsw %2, %2, %1; vpaddw %1, %0, %0")
PEAK_TASK(bytes_sse2, "sse2", 16, "movdqa %2, %1; pmullw %2, %1; paddw %1, %0")
PEAK_TASK(pairs_avx512, "avx512f,avx512bf16", 64, "vdpbf16ps %2, %2, %0")
PEAK_TASK(floats_avx512, "avx512f", 64, "vfmadd231ps %2, %2, %0")
PEAK_TASK(floats_avx2, "avx2,fma", 32, "vfmadd231ps %2, %2, %0")
PEAK_TASK(floats_sse2, "sse2", 16, "movaps %2, %1; mulps %2, %1; addps %1, %0")
static const arithmetic_peak_t peaks[] = {
    {"AVX-512 VNNI", PEAK_INT8, OPSCOPE_CPU_AVX512, OPERATIONS(128), bytes_avx512},
    {"AVX-VNNI", PEAK_INT8, OPSCOPE_CPU_AVX_VNNI, OPERATIONS(64), bytes_vnni},
    {"AVX2", PEAK_INT8, OPSCOPE_CPU_AVX2, OPERATIONS(64), bytes_avx2},
    {"SSE2", PEAK_INT8, OPSCOPE_CPU_X86_64, OPERATIONS(16), bytes_sse2},
    {"AVX-512 BF16", PEAK_BF16, OPSCOPE_CPU_AVX512_BF16, OPERATIONS(64), pairs_avx512},
    {"AVX-512", PEAK_F32, OPSCOPE_CPU_AVX512, OPERATIONS(32), floats_avx512},
    {"AVX2", PEAK_F32, OPSCOPE_CPU_AVX2, OPERATIONS(16), floats_avx2},
    {"SSE2", PEAK_F32, OPSCOPE_CPU_X86_64, OPERATIONS(8), floats_sse2},
    {0}};
#elif defined(__aarch64__)
enum { ACCUMULATORS = 24 };
#define VECTOR "w"
PEAK_TASK(bytes_i8mm, "arch=armv8.2-a+i8mm", 16, "smmla %0.4s, %2.16b, %2.16b")
PEAK_TASK(bytes_dotprod, "arch=armv8.2-a+dotprod", 16, "sdot %0.4s, %2.16b, %2.16b")
PEAK_TASK(bytes_neon, "arch=armv8-a", 16, "smlal %0.8h, %2.8b, %2.8b")
PEAK_TASK(floats_neon, "arch=armv8-a", 16, "fmla %0.4s, %2.4s, %2.4s")
static const arithmetic_peak_t peaks[] = {
    {"NEON i8mm", PEAK_INT8, OPSCOPE_CPU_I8MM, OPERATIONS(64), bytes_i8mm},
    {"NEON dotprod", PEAK_INT8, OPSCOPE_CPU_DOTPROD, OPERATIONS(32), bytes_dotprod},
    {"NEON", PEAK_INT8, OPSCOPE_CPU_AARCH64, OPERATIONS(16), bytes_neon},
    {"NEON", PEAK_F32, OPSCOPE_CPU_AARCH64, OPERATIONS(8), floats_neon},
    {0}};
#else
static const arithmetic_peak_t peaks[] = {{0}};
#endif

const arithmetic_peak_t *arithmetic_peak_find(peak_type_t type) {
    for (const arithmetic_peak_t *peak = peaks; peak->task; peak++)
        if (peak->type == type && opscope_cpu_features() & peak->feature)
            return peak;
    return NULL;
}

/* Billions per second, from the median pass. The kernels that are compared with it are timed by
 * their medians too. */
static double median_rate(opscope_pool *pool, size_t count, opscope_task *task, void *argument,
                          size_t amount) {
    enum { MIN_PASSES = 5, MAX_PASSES = 256 };
    static const double seconds = 0.1;
    const double deadline = clock_seconds() + seconds;
    float times[MAX_PASSES];
    size_t passes = 0;
    while (passes < MIN_PASSES || (passes < MAX_PASSES && clock_seconds() < deadline)) {
        const double start = clock_seconds();
        opscope_pool_run(pool, count, task, argument);
        times[passes++] = (float)(clock_seconds() - start);
    }
    return (double)amount / sort_for_median(times, passes) / 1e9;
}

static json_t *measure_peak(peak_type_t type, opscope_pool *pool, size_t tasks) {
    const arithmetic_peak_t *peak = arithmetic_peak_find(type);
    if (!peak)
        return json_null();
    const double rate = median_rate(pool, tasks, peak->task, NULL, tasks * peak->operations);
    return json_pack("{s:s, s:o}", "instructions", peak->instructions, "gops",
                     json_from_number(rate));
}

status_t roofline_measure(size_t threads, json_t **out) {
    static const double seconds_to_choose = 0.15;
    enum { PIECES_PER_THREAD = 4, PEAK_TASKS_PER_THREAD = 32 };
    /* No kernel uses nontemporal reads, and filling a second copy would take much of the time. */
    SCOPED(cold_memory_free) cold_memory_t memory = {0};
    TRY(cold_memory_create(PIECES_PER_THREAD * threads, false, &memory));
    opscope_pool *pool;
    TRY(status_from_runtime(opscope_pool_create((uint32_t)threads, &pool)));
    cold_memory_choose_pattern(&memory, pool, seconds_to_choose);
    const double bandwidth = median_rate(pool, memory.pieces, read_piece, &memory, memory.size);
    json_t *floats = measure_peak(PEAK_F32, pool, PEAK_TASKS_PER_THREAD * threads);
    json_t *bytes = measure_peak(PEAK_INT8, pool, PEAK_TASKS_PER_THREAD * threads);
    json_t *pairs = measure_peak(PEAK_BF16, pool, PEAK_TASKS_PER_THREAD * threads);
    opscope_pool_destroy(pool);
    *out = json_pack("{s:I, s:o, s:o, s:o, s:o}", "threads", (json_int_t)threads, "gbps",
                     json_from_number(bandwidth), "float", floats, "int8", bytes, "bf16", pairs);
    return *out ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}
