/* Hands out blocks to host threads, and gathers their counters and faults. */
#include "ptxsim/execute/grid.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "ptxsim/execute/state.h"

enum { MAX_WORKERS = 256 };
#define NO_TURN UINT64_MAX

static const failure_t no_memory = {FAILURE_NO_MEMORY, "the host has no memory for this launch"};

static unsigned usable_cores(void) {
    cpu_set_t cores;
    const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return count < MAX_WORKERS ? (unsigned)count : MAX_WORKERS;
}

static bool choose_blocks(schedule_t *plan, const ptxsim_observer_t *observer) {
    const launch_t *work = plan->launch;
    const uint64_t count = (uint64_t)work->grid_size[0] * work->grid_size[1] * work->grid_size[2];
    if (!observer->wants_block) {
        plan->turn_count = count;
        return true;
    }
    size_t capacity = 0;
    for (uint64_t index = 0; index < count; index++) {
        if (!observer->wants_block(observer->context, work->kernel->name, index))
            continue;
        if (plan->turn_count == capacity) {
            capacity = 2 * capacity + 64;
            uint64_t *longer = realloc(plan->chosen, capacity * sizeof *longer);
            if (!longer)
                return false;
            plan->chosen = longer;
        }
        plan->chosen[plan->turn_count++] = index;
    }
    return true;
}

static void note_faulty_turn(schedule_t *plan, uint64_t turn) {
    uint64_t first = atomic_load(&plan->first_faulty_turn);
    while (turn < first && !atomic_compare_exchange_weak(&plan->first_faulty_turn, &first, turn))
        continue;
}

static void *take_turns(void *argument) {
    block_t *self = argument;
    schedule_t *plan = self->schedule;
    /* The caller may have changed the rounding mode, or be flushing subnormals. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    for (;;) {
        const uint64_t turn = atomic_fetch_add(&plan->next_turn, 1);
        if (turn >= plan->turn_count || turn > atomic_load(&plan->first_faulty_turn))
            break;
        if (!block_run(self, turn)) {
            note_faulty_turn(plan, turn);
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

/* The calling thread is the first worker. Those that cannot be started are done without. */
static bool run_workers(schedule_t *plan, unsigned wanted, ptxsim_counters_t *counters,
                        failure_t *why) {
    static uint32_t next_serial = 1;
    plan->first_serial = next_serial;
    next_serial += (uint32_t)plan->turn_count;
    atomic_store(&plan->next_turn, 0);
    atomic_store(&plan->first_faulty_turn, NO_TURN);

    block_t *workers[MAX_WORKERS] = {block_create(plan)};
    pthread_t threads[MAX_WORKERS];
    if (!workers[0]) {
        *why = no_memory;
        return false;
    }
    unsigned count = 1;
    for (; count < wanted && count < plan->turn_count; count++) {
        workers[count] = block_create(plan);
        if (!workers[count] || pthread_create(&threads[count], NULL, take_turns, workers[count])) {
            block_destroy(workers[count]);
            break;
        }
    }
    take_turns(workers[0]);
    for (unsigned worker = 1; worker < count; worker++)
        pthread_join(threads[worker], NULL);

    const uint64_t faulty = atomic_load(&plan->first_faulty_turn);
    for (unsigned worker = 0; worker < count; worker++) {
        if (workers[worker]->failure.kind && workers[worker]->turn == faulty)
            *why = workers[worker]->failure;
        add_counters(counters, &workers[worker]->counters);
        block_destroy(workers[worker]);
    }
    return faulty == NO_TURN;
}

bool grid_run(const launch_t *work, const ptxsim_observer_t *observer, failure_t *why) {
    schedule_t plan = {.launch = work};
    ptxsim_counters_t counters = {0};
    *why = no_memory;
    const bool passed =
        choose_blocks(&plan, observer) && run_workers(&plan, usable_cores(), &counters, why);
    /* Which of two racing blocks notices depends on timing, but not when they take turns. */
    if (!passed && why->kind == FAILURE_BLOCK_RACE)
        run_workers(&plan, 1, &counters, why);
    free(plan.chosen);
    if (passed && observer->finished)
        observer->finished(observer->context, work->kernel->name, &counters);
    return passed;
}
