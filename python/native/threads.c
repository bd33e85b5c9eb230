/* Runs tasks on another library's OpenMP threads. Linking an OpenMP of our own could bring in a
 * second set of them, so the entry point is looked up in the one that is loaded. */
#include "python/native/threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

/* GOMP_parallel, which LLVM's and Intel's runtimes export too. */
static void (*gomp_parallel)(void (*member)(void *), void *argument, unsigned threads,
                             unsigned flags);
static unsigned generation;

static void count_fork(void) {
    generation++;
}

int threads_watch_forks(void) {
    return pthread_atfork(NULL, NULL, count_fork);
}

unsigned threads_generation(void) {
    return generation;
}

void openmp_adopt(const char *library) {
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded)
        gomp_parallel = (__typeof__(gomp_parallel))dlsym(loaded, "GOMP_parallel");
}

bool openmp_is_usable(void) {
    return gomp_parallel && generation == 0;
}

typedef struct {
    opscope_task *task;
    void *argument;
    size_t count, threads;
    atomic_size_t claimed;
} openmp_job_t;

/* Claims start long, so that a thread reads one stream of weights, and shrink, so that all finish
 * together. */
static void work(void *argument) {
    openmp_job_t *job = argument;
    for (size_t first = atomic_load(&job->claimed); first < job->count;) {
        const size_t end = first + 1 + (job->count - first - 1) / (2 * job->threads);
        if (!atomic_compare_exchange_weak(&job->claimed, &first, end))
            continue;
        while (first < end)
            job->task(job->argument, first++);
    }
}

void openmp_run(void *context, size_t count, opscope_task *task, void *argument) {
    const unsigned threads = *(const unsigned *)context;
    openmp_job_t job = {.task = task, .argument = argument, .count = count, .threads = threads};
    gomp_parallel(work, &job, threads, 0);
}
