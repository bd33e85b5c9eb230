/* Reads per-thread CPU time and the scheduler's statistics. */
#include "base/thread_clock.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

static clockid_t thread_clock = CLOCK_THREAD_CPUTIME_ID;

static double read_clock(void) {
    struct timespec now = {0};
    clock_gettime(thread_clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* clock_getres() claims a nanosecond even for a clock that moves in ticks. */
static void choose_clock(void) {
    enum { READINGS = 32 };
    int steps = 0;
    double last = read_clock();
    for (int i = 0; i < READINGS; i++) {
        const double now = read_clock();
        steps += now > last;
        last = now;
    }
    if (steps < READINGS / 4)
        thread_clock = CLOCK_MONOTONIC;
}

double thread_cpu_seconds(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_clock);
    return read_clock();
}

/* The file holds the nanoseconds on a core, then those in a run queue. */
double thread_runqueue_seconds(pid_t thread) {
    char text[96], *rest;
    snprintf(text, sizeof text, "/proc/%d/schedstat", (int)thread);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    if (!fgets(text, sizeof text, file))
        text[0] = '\0';
    fclose(file);
    (void)strtoull(text, &rest, 10);
    return 1e-9 * (double)strtoull(rest, NULL, 10);
}

double other_threads_runqueue_seconds(void) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return 0;
    double seconds = 0;
    const pid_t calling_thread = gettid();
    for (const struct dirent *entry; (entry = readdir(threads));) {
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread > 0 && thread != calling_thread)
            seconds += thread_runqueue_seconds(thread);
    }
    closedir(threads);
    return seconds;
}
