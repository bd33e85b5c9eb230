/* A work-stealing thread pool with no barrier. Each thread claims tasks from its own share, and
 * then from the others' shares. The caller works too, and waits only for tasks that were claimed: a
 * thread that has lost its core delays nobody unless it is in the middle of a task. For the same
 * reason a job finishes in the child of a fork, which has no helpers at all. */
#include "runtime/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/cpu.h"
#include "runtime/failure.h"

enum {
    MAX_THREADS = 4096,
    FALSE_SHARING_BYTES = 128, /* cache lines are fetched in pairs, or are this long */
    /* Long enough to bridge the gap between a model's layers, which a sleep and wake would not. */
    SPIN_NANOSECONDS = 200000,
    SPINS_PER_YIELD = 256,
    /* Well within the scheduler's time slice. */
    YIELD_NANOSECONDS = 500000
};

/* A thread and its share of the job. The tasks are consecutive, so that it reads one stream of
 * weights and writes its own lines of Y, and claiming them disturbs no other core. */
typedef struct {
    _Alignas(FALSE_SHARING_BYTES) atomic_size_t unclaimed;
    size_t end;
    opscope_pool *pool;
    pthread_t thread;
} pool_thread_t;

struct opscope_pool {
    /* The current job. A thread may read these, and a share's end, only while it holds a claim. */
    opscope_task *task;
    void *argument;
    atomic_size_t shares;
    atomic_uint generation; /* changes with each job, and to stop; helpers spin or sleep on it */
    atomic_bool stopping;

    _Alignas(FALSE_SHARING_BYTES) atomic_size_t unfinished;

    _Alignas(FALSE_SHARING_BYTES) atomic_bool busy;
    atomic_uint sleepers;
    int64_t first_short_job, last_short_job; /* start times, in the latest run of short jobs */
    pid_t creator;                           /* the only process that has the helpers */
    size_t thread_count;
    pool_thread_t members[]; /* the caller, then the helpers */
};

/* One pass of a spin loop. It yields now and then, since the awaited thread may need this very
 * core. */
static void spin(unsigned count) {
    if (count % SPINS_PER_YIELD == 0)
        sched_yield();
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

/* A helper that shares its core would sooner or later lose it in the middle of a task, and delay
 * the caller for a whole time slice. So it yields between tasks, before its slice runs out. If
 * nobody else wants the core, that costs one system call. The calling thread has no
 * `yield_time`. */
static bool should_yield(const int64_t *yield_time) {
    return yield_time && nanoseconds() > *yield_time;
}

static void yield_if_due(int64_t *yield_time) {
    if (!should_yield(yield_time))
        return;
    sched_yield();
    *yield_time = nanoseconds() + YIELD_NANOSECONDS;
}

static void work_on_share(opscope_pool *pool, pool_thread_t *owner, const int64_t *yield_time) {
    size_t finished = 0;
    for (size_t left = atomic_load(&owner->unclaimed); left > 0;) {
        if (!atomic_compare_exchange_weak(&owner->unclaimed, &left, left - 1))
            continue;
        pool->task(pool->argument, owner->end - left);
        finished++;
        left = should_yield(yield_time) ? 0 : atomic_load(&owner->unclaimed);
    }
    if (finished)
        atomic_fetch_sub(&pool->unfinished, finished);
}

/* A thread with no share steals nothing, so that a small job is not contended by many threads. */
static void run_and_steal(opscope_pool *pool, size_t thread_index, int64_t *yield_time) {
    const size_t shares = atomic_load(&pool->shares);
    for (size_t i = 0; thread_index < shares && i < shares; i++) {
        pool_thread_t *owner = &pool->members[(thread_index + i) % shares];
        while (atomic_load(&owner->unclaimed) > 0) {
            work_on_share(pool, owner, yield_time);
            yield_if_due(yield_time);
        }
    }
}

static void wait_for_job(opscope_pool *pool, unsigned seen, int64_t *yield_time) {
    const int64_t end = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; nanoseconds() < end; spin(spins++))
        if (atomic_load(&pool->generation) != seen)
            return;
    atomic_fetch_add(&pool->sleepers, 1);
    if (atomic_load(&pool->generation) == seen)
        syscall(SYS_futex, &pool->generation, FUTEX_WAIT_PRIVATE, seen, NULL);
    atomic_fetch_sub(&pool->sleepers, 1);
    *yield_time = nanoseconds() + YIELD_NANOSECONDS;
}

static void publish_job(opscope_pool *pool) {
    atomic_fetch_add(&pool->generation, 1);
    if (atomic_load(&pool->sleepers) > 0)
        syscall(SYS_futex, &pool->generation, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void *helper_main(void *argument) {
    pool_thread_t *helper = argument;
    opscope_pool *pool = helper->pool;
    for (int64_t yield_time = 0;;) {
        const unsigned seen = atomic_load(&pool->generation);
        if (atomic_load(&pool->stopping))
            return NULL;
        run_and_steal(pool, (size_t)(helper - pool->members), &yield_time);
        wait_for_job(pool, seen, &yield_time);
    }
}

/* These stores need not wait for one another, which counts when there are many shares. */
static void partition_tasks(opscope_pool *pool, size_t count) {
    const size_t shares = count < pool->thread_count ? count : pool->thread_count;
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    atomic_store_explicit(&pool->shares, shares, memory_order_relaxed);
    for (size_t i = 0, end = 0; i < shares; i++) {
        const size_t size = count / shares + (i < count % shares);
        pool->members[i].end = end += size;
        atomic_store_explicit(&pool->members[i].unclaimed, size, memory_order_release);
    }
}

static void share_job(opscope_pool *pool, size_t count, opscope_task *task, void *argument) {
    pool->task = task;
    pool->argument = argument;
    partition_tasks(pool, count);
    publish_job(pool);
    run_and_steal(pool, 0, NULL);
    for (unsigned spins = 1; atomic_load(&pool->unfinished) > 0; spins++)
        spin(spins);
}

/* Waking helpers takes the caller about as long as they could save it on one short job. */
static bool is_short_job_worth_sharing(opscope_pool *pool) {
    if (atomic_load(&pool->sleepers) == 0)
        return true;
    const int64_t now = nanoseconds();
    if (now - pool->last_short_job > SPIN_NANOSECONDS)
        pool->first_short_job = now;
    pool->last_short_job = now;
    return now - pool->first_short_job > SPIN_NANOSECONDS / 2;
}

static void run_job(opscope_pool *pool, size_t count, opscope_task *task, void *argument,
                    bool is_short) {
    bool is_shared = false;
    if (pool && count > 1 && !atomic_exchange(&pool->busy, true)) {
        is_shared = !is_short || is_short_job_worth_sharing(pool);
        if (is_shared)
            share_job(pool, count, task, argument);
        atomic_store_explicit(&pool->busy, false, memory_order_release);
    }
    for (size_t i = 0; !is_shared && i < count; i++)
        task(argument, i);
}

void opscope_pool_run(void *pool, size_t count, opscope_task *task, void *argument) {
    run_job(pool, count, task, argument, false);
}

void opscope_pool_run_short(void *pool, size_t count, opscope_task *task, void *argument) {
    run_job(pool, count, task, argument, true);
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
    while (!error && pool->thread_count < count) {
        pool_thread_t *helper = &pool->members[pool->thread_count];
        helper->pool = pool;
        error = pthread_create(&helper->thread, NULL, helper_main, helper);
        pool->thread_count += !error;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

opscope_status opscope_pool_create(uint32_t threads, opscope_pool **created) {
    if (!created || threads > MAX_THREADS)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "a pool needs somewhere to be stored, and at most %d threads",
                            MAX_THREADS);
    *created = NULL;
    const uint32_t members = threads ? threads : opscope_cpu_count();
    const size_t size = sizeof(opscope_pool) + members * sizeof(pool_thread_t);
    void *memory;
    if (posix_memalign(&memory, _Alignof(opscope_pool), size) != 0)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    opscope_pool *pool = memset(memory, 0, size);
    pool->creator = getpid();
    pool->thread_count = 1;
    const int error = start_helpers(pool, members);
    if (error) {
        opscope_pool_destroy(pool);
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "cannot start a thread: %s", strerror(error));
    }
    *created = pool;
    return OPSCOPE_OK;
}

static void stop_helpers(opscope_pool *pool) {
    atomic_store(&pool->stopping, true);
    publish_job(pool);
    for (size_t i = 1; i < pool->thread_count; i++)
        pthread_join(pool->members[i].thread, NULL);
}

void opscope_pool_destroy(opscope_pool *pool) {
    if (pool && pool->creator == getpid())
        stop_helpers(pool);
    free(pool);
}
