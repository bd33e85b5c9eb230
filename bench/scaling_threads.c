/* What more threads gain on an idle machine, and what they lose on a busy one. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/process.h"
#include "bench/scaling.h"

enum { LARGE_BATCH = 64, IDLE_REPETITIONS = 15, BUSY_REPETITIONS = 7 };

/* A sample beside a busy process spans many of the scheduler's time slices. */
static const double idle_sample_seconds = 0.02, busy_sample_seconds = 0.1;

typedef struct {
    size_t count;
    pid_t children[CPU_SETSIZE];
} busy_processes_t;

static void busy_processes_stop(busy_processes_t *busy) {
    for (; busy->count; busy->count--) {
        kill(busy->children[busy->count - 1], SIGKILL);
        process_wait(busy->children[busy->count - 1]);
    }
}

static _Noreturn void spin(pid_t parent, const cpu_set_t *cpus) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || sched_setaffinity(0, sizeof *cpus, cpus) != 0)
        _exit(1);
    for (;;)
        __asm__ volatile("");
}

/* Keeps so many cores busy that one of `threads` threads has none to itself. */
static status_t busy_processes_start(size_t threads, bool is_pinned, busy_processes_t *busy) {
    const pid_t parent = getpid();
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return FAIL(SYSTEM_ERROR, "cannot list the CPUs: %s", strerror(errno));
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed) || ++seen < threads)
            continue;
        cpu_set_t one_cpu = {0};
        CPU_SET(cpu, &one_cpu);
        const pid_t child = _Fork();
        if (child < 0)
            return FAIL(SYSTEM_ERROR, "cannot start a busy process: %s", strerror(errno));
        if (child == 0)
            spin(parent, is_pinned ? &one_cpu : &allowed);
        busy->children[busy->count++] = child;
    }
    return OK;
}

/* Our kernels as tuned for one thread, and for several. */
typedef struct {
    implementation_t single_thread, multi_thread;
    size_t threads, repetitions;
    weight_shape_t shape;
} thread_variants_t;

static void thread_variants_free(thread_variants_t *variants) {
    implementation_free(&variants->single_thread);
    implementation_free(&variants->multi_thread);
}

/* The threads' speed-up at one batch size, beside that of the machine's limit, timed together. */
static status_t write_speedup(thread_variants_t *variants, size_t m, implementation_t *limit,
                              buffer_t *table) {
    const bool is_cold = m <= MAX_COLD_BATCH;
    timed_call_t calls[] = {
        {&variants->single_thread, variants->shape, m, 1, .is_cold = is_cold},
        {&variants->multi_thread, variants->shape, m, variants->threads, .is_cold = is_cold},
        {limit, .threads = 1},
        {limit, .threads = variants->threads}};
    const size_t repetitions = variants->repetitions ? variants->repetitions : IDLE_REPETITIONS;
    TRY(time_calls_interleaved(calls, limit->call ? 4 : 2, repetitions, idle_sample_seconds));
    buffer_printf(table, " %.2f |", median_time_ratio(&calls[0], &calls[1]));
    if (limit->call)
        buffer_printf(table, " %.2f", median_time_ratio(&calls[2], &calls[3]));
    buffer_printf(table, " |");
    if (is_cold)
        buffer_printf(table, " %3.0f%% |",
                      100 * median_time_ratio(&calls[3], &calls[1]) *
                          (double)variants->multi_thread.weight_bytes /
                          (double)limit->weight_bytes);
    return OK;
}

static status_t write_busy_slowdown(thread_variants_t *variants, bool is_pinned, buffer_t *table) {
    SCOPED(busy_processes_stop) busy_processes_t busy = {0};
    TRY(busy_processes_start(variants->threads, is_pinned, &busy));
    timed_call_t pair[] = {
        {&variants->single_thread, variants->shape, 1, 1, .is_cold = true},
        {&variants->multi_thread, variants->shape, 1, variants->threads, .is_cold = true}};
    const size_t repetitions = variants->repetitions ? variants->repetitions : BUSY_REPETITIONS;
    TRY(time_calls_interleaved(pair, COUNT_OF(pair), repetitions, busy_sample_seconds));
    buffer_printf(table, " %.2f |", mean_call_seconds(&pair[1]) / mean_call_seconds(&pair[0]));
    return OK;
}

/* The last count that --threads lists. */
static size_t max_threads(const study_options_t *options) {
    return options->threads.count ? options->threads.sizes[options->threads.count - 1] : 2;
}

static status_t write_row(const study_options_t *options, const bench_case_t *bench_case,
                          synthetic_set_t *weight_set, buffer_t *table) {
    SCOPED(thread_variants_free) thread_variants_t variants = {
        .threads = max_threads(options), options->repetitions, weight_set->shape};
    SCOPED(implementation_free) implementation_t bandwidth = {0};
    SCOPED(implementation_free) implementation_t peak = {0};
    TRY(open_case_on_cpu(options, bench_case, weight_set, 1, &variants.single_thread));
    TRY(open_case_on_cpu(options, bench_case, weight_set, variants.threads,
                         &variants.multi_thread));
    TRY(open_read_bandwidth(&bandwidth));
    const status_t has_peak = open_arithmetic_peak(PEAK_INT8, &peak);
    TRY(has_peak == UNAVAILABLE ? OK : has_peak);
    buffer_printf(table, "| %-19s |", variants.single_thread.name.text);
    TRY(write_speedup(&variants, 1, &bandwidth, table));
    TRY(write_speedup(&variants, LARGE_BATCH, &peak, table));
    TRY(write_busy_slowdown(&variants, false, table));
    TRY(write_busy_slowdown(&variants, true, table));
    buffer_printf(table, "\n");
    return OK;
}

status_t study_threads(const study_options_t *options) {
    printf(
        "Gains are the speed of %zu threads over that of one. The last two columns are their mean "
        "time over one thread's, at M = 1, when a core is taken (limit 1.30).\n",
        max_threads(options));
    return print_tables(options,
                        ".\n\n| format | gain, M = 1 | a read loop's | of its bandwidth "
                        "| gain, M = 64 | an arithmetic loop's | busy | busy and pinned |\n"
                        "|---|--:|--:|--:|--:|--:|--:|--:|",
                        write_row);
}
