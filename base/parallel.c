/* Parallel loops on the runtime's pool. */
#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static opscope_pool *pool;

/* Without a pool, loops run on the calling thread. */
static void create_pool(void) {
    opscope_pool_create(0, &pool);
}

typedef struct {
    size_t count, grain;
    parallel_body *body;
    void *context;
    atomic_int outcome;
    char *message;
} loop;

static void run_range(void *argument, size_t index) {
    loop *work = argument;
    if (atomic_load(&work->outcome) != OK)
        return;
    const size_t first = index * work->grain;
    const status result =
        work->body(work->context, first, min_size(first + work->grain, work->count));
    int none = OK;
    if (result != OK && atomic_compare_exchange_strong(&work->outcome, &none, (int)result))
        snprintf(work->message, MESSAGE_SIZE, "%s", failure_message());
}

status parallel_ranges(size_t count, size_t grain, parallel_body *body, void *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_pool);
    char message[MESSAGE_SIZE];
    loop work = {count, grain, body, context, OK, message};
    opscope_pool_run(pool, divide_up(count, grain), run_range, &work);
    const status result = (status)atomic_load(&work.outcome);
    return result == OK ? OK : FAIL(result, "%s", message);
}
