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

enum { LARGE_BATCH = 64, IDLE_ROUNDS = 15, BUSY_ROUNDS = 7 };

/* A sample beside a busy process spans many of the scheduler's time slices. */
static const double idle_sample_seconds = 0.02, busy_sample_seconds = 0.1;

typedef struct {
    size_t count;
    pid_t children[CPU_SETSIZE];
} busy_crowd_t;

static void busy_crowd_stop(busy_crowd_t *crowd) {
    for (; crowd->count; crowd->count--) {
        kill(crowd->children[crowd->count - 1], SIGKILL);
        process_wait(crowd->children[crowd->count - 1]);
    }
}

static _Noreturn void spin(pid_t parent, const cpu_set_t *where) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || sched_setaffinity(0, sizeof *where, where) != 0)
        _exit(1);
    for (;;)
        __asm__ volatile("");
}

/* Keeps so many cores busy that one of `threads` threads has none to itself. */
static status_t busy_crowd_start(size_t threads, bool is_pinned, busy_crowd_t *crowd) {
    const pid_t parent = getpid();
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return FAIL(SYSTEM_ERROR, "cannot list the CPUs: %s", strerror(errno));
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed) || ++seen < threads)
            continue;
        cpu_set_t own = {0};
        CPU_SET(cpu, &own);
        const pid_t child = _Fork();
        if (child < 0)
            return FAIL(SYSTEM_ERROR, "cannot start a busy process: %s", strerror(errno));
        if (child == 0)
            spin(parent, is_pinned ? &own : &allowed);
        crowd->children[crowd->count++] = child;
    }
    return OK;
}

/* Our kernels as tuned for one thread, and for several. */
typedef struct {
    implementation_t one, several;
    size_t threads, rounds;
    weight_shape_t shape;
} rivals_t;

static void rivals_free(rivals_t *both) {
    implementation_free(&both->one);
    implementation_free(&both->several);
}

/* The gain at one batch, beside that of the machine's limit there in the same rounds. */
static status_t write_gain(rivals_t *both, size_t m, implementation_t *limit, buffer_t *table) {
    const bool is_cold = m <= MAX_COLD_BATCH;
    timed_call_t trials[] = {{&both->one, both->shape, m, 1, .is_cold = is_cold},
                             {&both->several, both->shape, m, both->threads, .is_cold = is_cold},
                             {limit, .threads = 1},
                             {limit, .threads = both->threads}};
    const size_t rounds = both->rounds ? both->rounds : IDLE_ROUNDS;
    TRY(time_calls_interleaved(trials, limit->call ? 4 : 2, rounds, idle_sample_seconds));
    buffer_printf(table, " %.2f |", median_time_ratio(&trials[0], &trials[1]));
    if (limit->call)
        buffer_printf(table, " %.2f", median_time_ratio(&trials[2], &trials[3]));
    buffer_printf(table, " |");
    if (is_cold)
        buffer_printf(table, " %3.0f%% |",
                      100 * median_time_ratio(&trials[3], &trials[1]) *
                          (double)both->several.weight_bytes / (double)limit->weight_bytes);
    return OK;
}

static status_t write_loss(rivals_t *both, bool is_pinned, buffer_t *table) {
    SCOPED(busy_crowd_stop) busy_crowd_t crowd = {0};
    TRY(busy_crowd_start(both->threads, is_pinned, &crowd));
    timed_call_t pair[] = {{&both->one, both->shape, 1, 1, .is_cold = true},
                           {&both->several, both->shape, 1, both->threads, .is_cold = true}};
    const size_t rounds = both->rounds ? both->rounds : BUSY_ROUNDS;
    TRY(time_calls_interleaved(pair, COUNT_OF(pair), rounds, busy_sample_seconds));
    buffer_printf(table, " %.2f |", mean_call_seconds(&pair[1]) / mean_call_seconds(&pair[0]));
    return OK;
}

/* The last count that --threads lists. */
static size_t max_threads(const study_options_t *options) {
    return options->threads.count ? options->threads.sizes[options->threads.count - 1] : 2;
}

static status_t write_row(const study_options_t *options, const bench_case_t *subject,
                          synthetic_set_t *shelf, buffer_t *table) {
    SCOPED(rivals_free) rivals_t both = {
        .threads = max_threads(options), options->rounds, shelf->shape};
    SCOPED(implementation_free) implementation_t bandwidth = {0};
    SCOPED(implementation_free) implementation_t peak = {0};
    TRY(open_case_on_cpu(options, subject, shelf, 1, &both.one));
    TRY(open_case_on_cpu(options, subject, shelf, both.threads, &both.several));
    TRY(open_read_bandwidth(&bandwidth));
    const status_t has_peak = open_arithmetic_peak(true, &peak);
    TRY(has_peak == UNAVAILABLE ? OK : has_peak);
    buffer_printf(table, "| %-19s |", both.one.name.text);
    TRY(write_gain(&both, 1, &bandwidth, table));
    TRY(write_gain(&both, LARGE_BATCH, &peak, table));
    TRY(write_loss(&both, false, table));
    TRY(write_loss(&both, true, table));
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
