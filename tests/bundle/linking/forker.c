/* Forks while a pool's helpers sleep, spin and work. Each child uses and destroys the pool that it
 * inherits, before and after it has threads of its own. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/opscope.h"

enum { THREADS = 4, TASKS = 64, FORKS = 10, PATIENCE_SECONDS = 60 };

static atomic_bool is_over;

static void count_visit(void *visits, size_t index) {
    atomic_fetch_add((atomic_int *)visits + index, 1);
}

static bool runs_each_task_once(opscope_pool *pool) {
    atomic_int visits[TASKS] = {0};
    opscope_pool_run(pool, TASKS, count_visit, visits);
    for (size_t i = 0; i < TASKS; i++)
        if (visits[i] != 1)
            return false;
    return true;
}

static void *keep_busy(void *pool) {
    while (!is_over)
        if (!runs_each_task_once(pool))
            return pool;
    return NULL;
}

/* The child's new threads take over the stacks, and so the identities, of the helpers. */
static bool child_works(opscope_pool *inherited, bool starts_threads) {
    alarm(PATIENCE_SECONDS);
    opscope_pool *pool = NULL;
    if (!runs_each_task_once(inherited) || (starts_threads && opscope_pool_create(THREADS, &pool)))
        return false;
    opscope_pool_destroy(inherited);
    const bool works = runs_each_task_once(pool);
    opscope_pool_destroy(pool);
    return works;
}

static bool children_work(opscope_pool *pool) {
    for (int i = 0; i < FORKS; i++) {
        const pid_t child = fork();
        if (child == 0)
            _exit(!child_works(pool, i % 2));
        int outcome = -1;
        if (child < 0 || waitpid(child, &outcome, 0) < 0 || outcome != 0) {
            fprintf(stderr, "child %d ended with the wait status %d\n", i, outcome);
            return false;
        }
    }
    return true;
}

int main(void) {
    opscope_pool *pool;
    pthread_t caller;
    if (opscope_pool_create(THREADS, &pool) || !runs_each_task_once(pool) || !children_work(pool) ||
        pthread_create(&caller, NULL, keep_busy, pool) || !children_work(pool))
        return 1;
    is_over = true;
    void *failure;
    pthread_join(caller, &failure);
    opscope_pool_destroy(pool);
    return failure != NULL;
}
