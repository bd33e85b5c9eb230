/* What the machine can do at most: read memory, and multiply in registers. */
#include "base/clock.h"
#include "base/log.h"
#include "bench/side.h"
#include "runtime/cpu.h"

enum { PIECES = 32, LINE = 64, PIECE_UNIT = 4096 * 24, ITERATIONS = 20000, RACE_ROUNDS = 5 };

typedef struct {
    size_t streams, ahead; /* the second in bytes */
    bool is_nontemporal;
} read_pattern;

typedef struct {
    opscope_pool *pool;
    size_t threads;
    opscope_task *task;
    /* The second is for nontemporal reads, which would find what others left in the cache and never
     * evict it. */
    weight_copies memory[2];
    size_t size;
    read_pattern pattern, best[2]; /* the best for one thread, and for more */
} limit;

static status prepare(side *self, const setting *next) {
    limit *state = self->state;
    if (state->threads == next->threads)
        return OK;
    state->threads = next->threads;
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
    weight_copies_free(&state->memory[0]);
    weight_copies_free(&state->memory[1]);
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

static void read_piece(void *argument, size_t piece) {
    const limit *state = argument;
    const read_pattern pattern = state->pattern;
    const size_t length = state->size / PIECES / pattern.streams;
    const uint8_t *start =
        state->memory[pattern.is_nontemporal].bytes + piece * (state->size / PIECES);
    for (size_t at = 0; at < length; at += LINE) {
        for (size_t stream = 0; stream < pattern.streams; stream++) {
            const uint8_t *line = start + stream * length + at;
            if (pattern.is_nontemporal)
                __builtin_prefetch(line + pattern.ahead, 0, 0);
            else
                __builtin_prefetch(line + pattern.ahead);
            (void)*(const volatile uint8_t *)line;
        }
    }
}

/* Machines differ by half again in how they like to be read, so the patterns race. */
static status prepare_to_read(side *self, const setting *next) {
    static const size_t streams[] = {2, 4, 6, 8}, distances[] = {256, 512, 1024};
    limit *state = self->state;
    TRY(prepare(self, next));
    read_pattern *chosen = &state->best[next->threads > 1];
    state->pattern = *chosen;
    if (chosen->streams)
        return OK;
    struct {
        read_pattern pattern;
        float seconds[RACE_ROUNDS], median;
    } racers[COUNT_OF(streams) * COUNT_OF(distances) * 2];
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        racers[i].pattern = (read_pattern){streams[i / 2 % COUNT_OF(streams)],
                                           distances[i / 2 / COUNT_OF(streams)], i % 2};
    for (size_t round = 0; round < RACE_ROUNDS; round++) {
        for (size_t i = 0; i < COUNT_OF(racers); i++) {
            state->pattern = racers[i].pattern;
            const double start = clock_seconds();
            call_limit(self);
            racers[i].seconds[round] = (float)(clock_seconds() - start);
        }
    }
    size_t best = 0;
    for (size_t i = 0; i < COUNT_OF(racers); i++) {
        racers[i].median = sort_for_median(racers[i].seconds, RACE_ROUNDS);
        if (racers[i].median < racers[best].median)
            best = i;
        log_detail("%zu streams, %zu bytes ahead%s: %.1f GB/s", racers[i].pattern.streams,
                   racers[i].pattern.ahead, racers[i].pattern.is_nontemporal ? ", nontemporal" : "",
                   (double)state->size / racers[i].median / 1e9);
    }
    state->pattern = *chosen = racers[best].pattern;
    return OK;
}

/* The memory is allocated as cold weights are, and there is as much of it. */
status open_read_bandwidth(side *out) {
    const size_t unit = (size_t)PIECES * PIECE_UNIT, cache_bytes = opscope_cpu_cache_bytes();
    TRY(open_limit("GB/s read", read_piece, unit * cold_copy_count(unit, cache_bytes), out));
    out->prepare = prepare_to_read;
    limit *state = out->state;
    AUTO_FREE uint8_t *zeros = NULL;
    TRY(ALLOCATE(zeros, unit));
    TRY(weight_copies_create(zeros, unit, cache_bytes, &state->memory[0]));
    return weight_copies_create(zeros, unit, cache_bytes, &state->memory[1]);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): asm takes a bare string. */
/* A task that repeats `instructions` on independent sums: %0 is one of them, %1 is spare and %2 is
 * a factor. */
#define PEAK_TASK(name, features, bytes, instructions)                                    \
    __attribute__((target(features))) static void name(void *argument, size_t piece) {    \
        (void)argument, (void)piece;                                                      \
        float __attribute__((vector_size(bytes))) sums[SUMS] = {0}, spare, factor = {0};  \
        for (int i = 0; i < ITERATIONS; i++)                                              \
            _Pragma("GCC unroll 24") for (int j = 0; j < SUMS; j++) __asm__ volatile(     \
                instructions : "+" VECTOR(sums[j]), "=&" VECTOR(spare) : VECTOR(factor)); \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct {
    const char *name;
    bool is_integer;
    uint64_t feature;
    size_t operations; /* for each sum */
    opscope_task *task;
} peak;

/* In each list the best comes first. */
#if defined(__x86_64__)
enum { SUMS = 12 };
#define VECTOR "x"
PEAK_TASK(bytes_avx512, "avx512f,avx512vnni", 64, "vpdpbusd %2, %2, %0")
PEAK_TASK(bytes_vnni, "avx2,avxvnni", 32, "%{vex%} vpdpbusd %2, %2, %0")
PEAK_TASK(bytes_avx2, "avx2", 32, "vpmaddubsw %2, %2, %1; vpaddw %1, %0, %0")
PEAK_TASK(floats_avx512, "avx512f", 64, "vfmadd231ps %2, %2, %0")
PEAK_TASK(floats_avx2, "avx2,fma", 32, "vfmadd231ps %2, %2, %0")
static const peak peaks[] = {
    {"GOP/s int8 (AVX-512 VNNI)", true, OPSCOPE_CPU_AVX512, 128, bytes_avx512},
    {"GOP/s int8 (AVX-VNNI)", true, OPSCOPE_CPU_AVX_VNNI, 64, bytes_vnni},
    {"GOP/s int8 (AVX2)", true, OPSCOPE_CPU_AVX2, 64, bytes_avx2},
    {"GFLOP/s f32 (AVX-512)", false, OPSCOPE_CPU_AVX512, 32, floats_avx512},
    {"GFLOP/s f32 (AVX2)", false, OPSCOPE_CPU_AVX2, 16, floats_avx2},
    {0}};
#elif defined(__aarch64__)
enum { SUMS = 24 };
#define VECTOR "w"
PEAK_TASK(bytes_i8mm, "arch=armv8.2-a+i8mm", 16, "smmla %0.4s, %2.16b, %2.16b")
PEAK_TASK(bytes_dotprod, "arch=armv8.2-a+dotprod", 16, "sdot %0.4s, %2.16b, %2.16b")
PEAK_TASK(floats_neon, "arch=armv8-a", 16, "fmla %0.4s, %2.4s, %2.4s")
static const peak peaks[] = {
    {"GOP/s int8 (NEON i8mm)", true, OPSCOPE_CPU_I8MM, 64, bytes_i8mm},
    {"GOP/s int8 (NEON dotprod)", true, OPSCOPE_CPU_DOTPROD, 32, bytes_dotprod},
    {"GFLOP/s f32 (NEON)", false, OPSCOPE_CPU_AARCH64, 8, floats_neon},
    {0}};
#else
enum { SUMS };
static const peak peaks[] = {{0}};
#endif

status open_arithmetic_peak(bool integers, side *out) {
    for (const peak *each = peaks; each->name; each++)
        if (each->is_integer == integers && opscope_cpu_features() & each->feature)
            return open_limit(each->name, each->task, each->operations * PIECES * ITERATIONS * SUMS,
                              out);
    return FAIL(UNAVAILABLE, "the arithmetic peak is measured only with AVX2 or NEON with dotprod");
}
