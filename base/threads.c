/* The programs' one pool, with a thread for each usable CPU. */
#include "base/threads.h"

#include <pthread.h>

static opscope_pool *pool;

/* Without a pool, tasks run on the calling thread. */
static void create_pool(void) {
    opscope_pool_create(0, &pool);
}

void run_tasks(size_t count, opscope_task *task, void *argument) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_pool);
    opscope_pool_run(pool, count, task, argument);
}
