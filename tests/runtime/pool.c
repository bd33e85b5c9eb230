/* The runtime's thread pool, and how many threads and chunks a call gets. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/cpu.h"
#include "runtime/model.h"
#include "runtime/pool.h"
#include "tests/support/unit.h"

enum { MAX_TASKS = 40, JOBS = 5000, CALLERS = 4 };

static void count_visit(void *argument, size_t index) {
    atomic_fetch_add((atomic_int *)argument + index, 1);
}

/* Returns non-null if any task ran other than once. */
static void *run_jobs(void *pool) {
    for (size_t job = 0; job < JOBS; job++) {
        atomic_int visits[MAX_TASKS] = {0};
        const size_t count = job % MAX_TASKS;
        if (job % 1000 == 0)
            usleep(2000); /* long enough for the helpers to fall asleep */
        (job % 3 ? opscope_pool_run : opscope_pool_run_short)(pool, count, count_visit, visits);
        for (size_t i = 0; i < MAX_TASKS; i++)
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

/* Gives up after ten seconds, so that a broken pool fails the test and does not hang it. */
static void wait_for(const atomic_int *counter, int value) {
    for (int waits = 0; waits < 10000 && *counter < value; waits++)
        usleep(1000);
}

typedef struct {
    pthread_t caller;
    atomic_int by_caller, by_helper;
    char order[2][9]; /* of the tasks that each ran */
} task_log_t;

static bool log_task(task_log_t *log, size_t index) {
    const bool is_helper = !pthread_equal(pthread_self(), log->caller);
    log->order[is_helper][is_helper ? log->by_helper++ : log->by_caller++] = (char)('0' + index);
    return is_helper;
}

static void stall_helper(void *argument, size_t index) {
    task_log_t *log = argument;
    if (log_task(log, index))
        wait_for(&log->by_caller, 7);
    else if (index == 0)
        wait_for(&log->by_helper, 1);
}

static void a_helper_wakes_to_its_own_share_and_loses_it_if_it_stalls(void **state) {
    opscope_pool *pool;
    assert_int_equal(opscope_pool_create(2, &pool), OPSCOPE_OK);
    usleep(20000);
    task_log_t log = {pthread_self()};
    opscope_pool_run(pool, 8, stall_helper, &log);
    opscope_pool_destroy(pool);
    assert_string_equal(log.order[0], "0123567");
    assert_string_equal(log.order[1], "4");
}

static void slow_task(void *argument, size_t index) {
    log_task(argument, index);
    usleep(2000);
}

static void fast_task(void *argument, size_t index) {
    log_task(argument, index);
    sched_yield();
}

static bool is_helped(opscope_pool *pool, opscope_task *task) {
    task_log_t log = {pthread_self()};
    opscope_pool_run_short(pool, 8, task, &log);
    return log.by_helper > 0;
}

/* Nothing says when a helper has fallen asleep or woken, so each is awaited. */
static void only_a_run_of_short_jobs_wakes_a_helper(void **state) {
    opscope_pool *pool;
    assert_int_equal(opscope_pool_create(2, &pool), OPSCOPE_OK);
    for (int tries = 0; is_helped(pool, slow_task); tries++) {
        assert_true(tries < 200);
        usleep(20000);
    }
    for (int tries = 0; !is_helped(pool, fast_task); tries++)
        assert_true(tries < 1000000);
    opscope_pool_destroy(pool);
}

static void count_tasks(const struct opscope_launch *launch, int64_t first, int64_t last) {
    for (int64_t task = first; task < last; task++)
        ((int *)launch->output)[task]++;
}

static void record_chunks(void *chunks, size_t count, opscope_task *task, void *argument) {
    *(size_t *)chunks = count;
    opscope_pool_run(NULL, count, task, argument);
}

static void steps_are_cut_by_their_work(void **state) {
    static const struct {
        uint32_t threads;
        size_t n, k, tasks, chunks; /* no chunks: it stays on the calling thread */
    } cases[] = {{2, 64, 64, 4, 0},        {2, 256, 512, 16, 0},    {1, 4096, 4096, 256, 0},
                 {2, 4096, 4096, 1, 0},    {2, 512, 512, 32, 2},    {2, 768, 1280, 48, 6},
                 {2, 4096, 4096, 256, 64}, {64, 768, 3072, 48, 18}, {64, 64, 1 << 20, 4, 4}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int visits[256] = {0};
        size_t chunks = 0;
        const opscope_step step = {.cpu_kernel = count_tasks,
                                   .work_per_row = cases[i].n * cases[i].k};
        const opscope_plan plan = {.steps = (const opscope_step *[]){&step}};
        const opscope_op op = {.plans = (const opscope_plan *[]){&plan},
                               .threads = cases[i].threads};
        const opscope_grid grid = {.tasks = cases[i].tasks, .launch.call.output = visits};
        const opscope_args args = {
            .m = 1, .parallel_for = record_chunks, .parallel_context = &chunks};
        assert_int_equal(opscope_cpu_executor.launch(&op, &grid, &args), OPSCOPE_OK);
        assert_int_equal(chunks, cases[i].chunks);
        for (size_t task = 0; task < COUNT_OF(visits); task++)
            assert_int_equal(visits[task], task < cases[i].tasks);
    }
}

static void put(const char *folder, const char *name, const char *text) {
    path_t file;
    assert_ok(path_printf(&file, "%s/%s", folder, name));
    assert_ok(file_write(file.text, text, strlen(text)));
}

static void the_smallest_quota_above_the_process_counts(void **state) {
    char top[] = "/tmp/opscope-quota-XXXXXX";
    assert_non_null(mkdtemp(top));
    path_t inner, old, memberships;
    assert_ok(path_printf(&inner, "%s/a/b", top));
    assert_ok(path_printf(&old, "%s/cpu", top));
    assert_ok(path_printf(&memberships, "%s/cgroup", top));
    assert_ok(folder_create(inner.text, 0700));
    assert_ok(folder_create(old.text, 0700));
    assert_int_equal(opscope_cpu_quota(memberships.text, top), UINT32_MAX);
    /* Each step writes one more file. */
    static const struct {
        const char *name, *text;
        uint32_t quota;
    } steps[] = {{"cgroup", "\nbroken\n1:\n3:cpuacct,cpu:/unseen\n0::/a/b\n", UINT32_MAX},
                 {"a/b/cpu.max", "max 100000\n", UINT32_MAX},
                 {"a/b/cpu.max", "100000 0\n", UINT32_MAX},
                 {"a/b/cpu.max", "99999999999999999999 1\n", UINT32_MAX},
                 {"a/b/cpu.max", "800000 100000\n", 8},
                 {"a/cpu.max", "900000 100000\n", 8},
                 {"cpu.max", "450000 100000\n", 5},
                 {"cpu/cpu.cfs_period_us", "50000\n", 5},
                 {"cpu/cpu.cfs_quota_us", "-1\n", 5},
                 {"cpu/cpu.cfs_quota_us", "1000\n", 1},
                 {"cgroup", "0::/\n", 5}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        put(top, steps[i].name, steps[i].text);
        assert_int_equal(opscope_cpu_quota(memberships.text, top), steps[i].quota);
    }
    folder_remove(top);
}

const struct CMUnitTest pool_tests[] = {
    cmocka_unit_test(each_task_runs_once_with_many_callers),
    cmocka_unit_test(a_helper_wakes_to_its_own_share_and_loses_it_if_it_stalls),
    cmocka_unit_test(only_a_run_of_short_jobs_wakes_a_helper),
    cmocka_unit_test(steps_are_cut_by_their_work),
    cmocka_unit_test(the_smallest_quota_above_the_process_counts),
    {0}};
