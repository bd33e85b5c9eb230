/* Hands out blocks to host threads, and gathers their counters and faults. */
#include "ptxsim/execute/grid.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "ptxsim/execute/state.h"

enum { MAX_WORKERS = 256 };
#define NO_RUN_INDEX UINT64_MAX

static const failure_t no_memory = {FAILURE_NO_MEMORY, "the host has no memory for this launch"};

static unsigned usable_cores(void) {
    cpu_set_t cores;
    const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return count < MAX_WORKERS ? (unsigned)count : MAX_WORKERS;
}

static bool choose_blocks(schedule_t *schedule, const ptxsim_observer_t *observer) {
    const launch_t *launch = schedule->launch;
    const uint64_t count =
        (uint64_t)launch->grid_size[0] * launch->grid_size[1] * launch->grid_size[2];
    if (!observer->wants_block) {
        schedule->run_count = count;
        return true;
    }
    size_t capacity = 0;
    for (uint64_t index = 0; index < count; index++) {
        if (!observer->wants_block(observer->context, launch->kernel->name, index))
            continue;
        if (schedule->run_count == capacity) {
            capacity = 2 * capacity + 64;
            uint64_t *longer = realloc(schedule->chosen, capacity * sizeof *longer);
            if (!longer)
                return false;
            schedule->chosen = longer;
        }
        schedule->chosen[schedule->run_count++] = index;
    }
    return true;
}

static void record_faulty_index(schedule_t *schedule, uint64_t run_index) {
    uint64_t first = atomic_load(&schedule->first_faulty_index);
    while (run_index < first &&
           !atomic_compare_exchange_weak(&schedule->first_faulty_index, &first, run_index))
        continue;
}

static void *run_blocks(void *argument) {
    block_t *block = argument;
    schedule_t *schedule = block->schedule;
    /* The caller may have changed the rounding mode, or be flushing subnormals. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    for (;;) {
        const uint64_t run_index = atomic_fetch_add(&schedule->next_run_index, 1);
        if (run_index >= schedule->run_count ||
            run_index > atomic_load(&schedule->first_faulty_index))
            break;
        if (!block_run(block, run_index)) {
            record_faulty_index(schedule, run_index);
            break;
        }
    }
    fesetenv(&callers);
    return NULL;
}

static void add_counters(ptxsim_counters_t *sum, const ptxsim_counters_t *part) {
    sum->blocks += part->blocks;
    for (unsigned category = 0; category < PTXSIM_CLASS_COUNT; category++)
        sum->instructions[category] += part->instructions[category];
    sum->half_multiply_adds += part->half_multiply_adds;
    sum->int8_multiply_adds += part->int8_multiply_adds;
    sum->fp8_multiply_adds += part->fp8_multiply_adds;
    sum->sectors_read += part->sectors_read;
    sum->sectors_written += part->sectors_written;
    sum->shared_wavefronts += part->shared_wavefronts;
    sum->bank_conflicts += part->bank_conflicts;
    sum->main_loop_bank_conflicts += part->main_loop_bank_conflicts;
    sum->barriers += part->barriers;
}

/* The calling thread is the first worker. If a thread cannot be started, fewer are used. */
static bool run_workers(schedule_t *schedule, unsigned max_workers, ptxsim_counters_t *counters,
                        failure_t *failure) {
    static uint32_t next_serial = 1;
    schedule->first_serial = next_serial;
    next_serial += (uint32_t)schedule->run_count;
    atomic_store(&schedule->next_run_index, 0);
    atomic_store(&schedule->first_faulty_index, NO_RUN_INDEX);

    block_t *workers[MAX_WORKERS] = {block_create(schedule)};
    pthread_t threads[MAX_WORKERS];
    if (!workers[0]) {
        *failure = no_memory;
        return false;
    }
    unsigned count = 1;
    for (; count < max_workers && count < schedule->run_count; count++) {
        workers[count] = block_create(schedule);
        if (!workers[count] || pthread_create(&threads[count], NULL, run_blocks, workers[count])) {
            block_destroy(workers[count]);
            break;
        }
    }
    run_blocks(workers[0]);
    for (unsigned worker = 1; worker < count; worker++)
        pthread_join(threads[worker], NULL);

    const uint64_t faulty = atomic_load(&schedule->first_faulty_index);
    for (unsigned worker = 0; worker < count; worker++) {
        if (workers[worker]->failure.kind && workers[worker]->run_index == faulty)
            *failure = workers[worker]->failure;
        add_counters(counters, &workers[worker]->counters);
        block_destroy(workers[worker]);
    }
    return faulty == NO_RUN_INDEX;
}

bool grid_run(const launch_t *launch, const ptxsim_observer_t *observer, failure_t *failure) {
    schedule_t schedule = {.launch = launch, .is_reversed = getenv("PTXSIM_REVERSE_BLOCKS")};
    ptxsim_counters_t counters = {0};
    *failure = no_memory;
    const bool passed = choose_blocks(&schedule, observer) &&
                        run_workers(&schedule, usable_cores(), &counters, failure);
    /* Which of two racing blocks detects the race depends on timing, so run again on one thread. */
    if (!passed && failure->kind == FAILURE_BLOCK_RACE)
        run_workers(&schedule, 1, &counters, failure);
    free(schedule.chosen);
    if (passed && observer->finished)
        observer->finished(observer->context, launch->kernel->name, &counters);
    return passed;
}
