/* A thread pool with no barrier. Threads claim tasks from a counter, the caller works too, and it
 * waits only for tasks that were claimed: a thread that has lost its core holds nobody up unless
 * it is in the middle of one. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime/cpu.h"
#include "runtime/failure.h"

enum {
    MOST_THREADS = 4096,
    /* Long enough to bridge the gap between a model's layers, which a sleep and wake would not. */
    SPIN_NANOSECONDS = 200000
};

struct opscope_pool {
    /* The current job. A thread may read it only while it holds an unfinished claim. */
    opscope_task *task;
    void *argument;
    size_t count;

    _Alignas(64) atomic_size_t unclaimed;
    _Alignas(64) atomic_size_t unfinished;
    _Alignas(64) atomic_bool busy;
    atomic_bool stopping;
    atomic_uint sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    uint32_t helper_count;
    pthread_t helpers[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void drain(opscope_pool *pool) {
    size_t left = atomic_load(&pool->unclaimed);
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1))
            continue;
        pool->task(pool->argument, pool->count - left);
        atomic_fetch_sub(&pool->unfinished, 1);
        left = atomic_load(&pool->unclaimed);
    }
}

static bool is_needed(opscope_pool *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->stopping);
}

static void wait_until_needed(opscope_pool *pool) {
    for (const int64_t end = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < end; relax())
        if (is_needed(pool))
            return;
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    if (!is_needed(pool))
        pthread_cond_wait(&pool->wake, &pool->mutex);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
}

static void wake_sleepers(opscope_pool *pool) {
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->mutex);
}

static void *help(void *argument) {
    opscope_pool *pool = argument;
    while (!atomic_load(&pool->stopping)) {
        wait_until_needed(pool);
        drain(pool);
    }
    return NULL;
}

void opscope_pool_run(void *context, size_t count, opscope_task *task, void *argument) {
    opscope_pool *pool = context;
    if (!pool || count < 2 || atomic_exchange(&pool->busy, true)) {
        for (size_t i = 0; i < count; i++)
            task(argument, i);
        return;
    }
    pool->task = task;
    pool->argument = argument;
    pool->count = count;
    atomic_store(&pool->unfinished, count);
    atomic_store(&pool->unclaimed, count);
    wake_sleepers(pool);
    drain(pool);
    for (unsigned spins = 1; atomic_load(&pool->unfinished) > 0; spins++) {
        if (spins % 1024 == 0)
            sched_yield(); /* the thread we wait for may want this very core */
        relax();
    }
    atomic_store(&pool->busy, false);
}

/* Helpers block the signals that are meant for the program's own threads. */
static int start_helpers(opscope_pool *pool, uint32_t count) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = 0;
    while (!error && pool->helper_count < count) {
        error = pthread_create(&pool->helpers[pool->helper_count], NULL, help, pool);
        pool->helper_count += !error;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

opscope_status opscope_pool_create(uint32_t threads, opscope_pool **created) {
    if (!created || threads > MOST_THREADS)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "a pool needs somewhere to be stored, and at most %d threads",
                            MOST_THREADS);
    *created = NULL;
    const uint32_t helpers = (threads ? threads : opscope_cpu_count()) - 1;
    const size_t size = sizeof(opscope_pool) + helpers * sizeof(pthread_t);
    void *memory;
    if (posix_memalign(&memory, _Alignof(opscope_pool), size) != 0)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    opscope_pool *pool = memset(memory, 0, size);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->wake, NULL);
    const int error = start_helpers(pool, helpers);
    if (error) {
        opscope_pool_destroy(pool);
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "cannot start a thread: %s", strerror(error));
    }
    *created = pool;
    return OPSCOPE_OK;
}

void opscope_pool_destroy(opscope_pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    wake_sleepers(pool);
    for (uint32_t i = 0; i < pool->helper_count; i++)
        pthread_join(pool->helpers[i], NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}
