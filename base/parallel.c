/* Parallel loops that can fail, and the pool that runs them by default. */
#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

const executor_t serial_executor = {0};

static _Thread_local const executor_t *thread_executor;
static executor_t pool_executor;

/* If the pool cannot start, loops run on the calling thread. */
static void start_pool(void) {
    opscope_pool *pool;
    if (opscope_pool_create(0, &pool) == OPSCOPE_OK)
        pool_executor = (executor_t){opscope_pool_run, pool};
}

static const executor_t *current_executor(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (thread_executor)
        return thread_executor;
    pthread_once(&once, start_pool);
    return &pool_executor;
}

const executor_t *parallel_set_executor(const executor_t *executor) {
    const executor_t *previous = thread_executor;
    thread_executor = executor;
    return previous;
}

typedef struct {
    size_t count, grain;
    parallel_body_t *body;
    void *context;
    atomic_int status;
    char *message;
} loop_t;

static void run_range(loop_t *loop, size_t index) {
    if (atomic_load(&loop->status) != OK)
        return;
    const size_t first = index * loop->grain;
    const status_t status =
        loop->body(loop->context, first, min_size(first + loop->grain, loop->count));
    int no_failure = OK;
    if (status != OK && atomic_compare_exchange_strong(&loop->status, &no_failure, (int)status))
        snprintf(loop->message, MESSAGE_SIZE, "%s", failure_message());
}

/* A caller's parallel_for need not allow nesting, and its threads must not fall back on the pool.
 */
static void run_task(void *loop, size_t index) {
    const executor_t *previous = parallel_set_executor(&serial_executor);
    run_range(loop, index);
    parallel_set_executor(previous);
}

status_t parallel_ranges(size_t count, size_t grain, parallel_body_t *body, void *context) {
    char message[MESSAGE_SIZE];
    loop_t loop = {count, grain, body, context, OK, message};
    const size_t ranges = divide_up(count, grain);
    const executor_t *executor = current_executor();
    if (executor->parallel_for && ranges > 1)
        executor->parallel_for(executor->context, ranges, run_task, &loop);
    else
        for (size_t i = 0; i < ranges; i++)
            run_range(&loop, i);
    const status_t status = (status_t)atomic_load(&loop.status);
    return status == OK ? OK : FAIL(status, "%s", message);
}
