/* The runtime's thread pool. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/unit/unit.h"

enum { MOST_TASKS = 40, JOBS = 5000, CALLERS = 4 };

static void count_visit(void *argument, size_t index) {
    atomic_fetch_add((atomic_int *)argument + index, 1);
}

/* Returns non-null if any task ran other than once. */
static void *run_jobs(void *pool) {
    for (size_t job = 0; job < JOBS; job++) {
        atomic_int visits[MOST_TASKS] = {0};
        const size_t count = job % MOST_TASKS;
        if (job % 1000 == 0)
            usleep(2000); /* long enough for the helpers to fall asleep */
        opscope_pool_run(pool, count, count_visit, visits);
        for (size_t i = 0; i < MOST_TASKS; i++)
            if (visits[i] != (i < count))
                return pool;
    }
    return NULL;
}

static void each_task_runs_once_with_many_callers(void **state) {
    opscope_pool *pool;
    assert_int_equal(opscope_pool_create(3, &pool), OPSCOPE_OK);
    assert_null(run_jobs(pool));
    pthread_t callers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, run_jobs, pool), 0);
    for (size_t i = 0; i < CALLERS; i++) {
        void *failed;
        pthread_join(callers[i], &failed);
        assert_null(failed);
    }
    opscope_pool_destroy(pool);
}

/* Each of two tasks waits for the other, which only two threads can satisfy. */
static void meet(void *argument, size_t index) {
    atomic_int *arrived = argument;
    arrived[index] = 1;
    for (int waits = 0; waits < 10000 && !arrived[1 - index]; waits++)
        usleep(1000);
    arrived[2 + index] = arrived[1 - index];
}

static void sleeping_helpers_are_woken(void **state) {
    opscope_pool *pool;
    assert_int_equal(opscope_pool_create(2, &pool), OPSCOPE_OK);
    usleep(20000);
    atomic_int arrived[4] = {0};
    opscope_pool_run(pool, 2, meet, arrived);
    assert_true(arrived[2] && arrived[3]);
    opscope_pool_destroy(pool);
}

const struct CMUnitTest pool_tests[] = {cmocka_unit_test(each_task_runs_once_with_many_callers),
                                        cmocka_unit_test(sleeping_helpers_are_woken),
                                        {0}};
