/* Preloaded, it makes the machine seem busy in the way that $BUSY names.
 *
 *   stalls   a worker loses a second between any two readings of the time of day
 *   starved  each of a worker's replies seems to take 10 s, all spent waiting for a core
 *   hung     the same, but spent running */
#include <dlfcn.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WAIT_MILLISECONDS = 250, WAITS_FOR_A_REPLY = 40 };

static bool stalls, is_late, is_starved;
static atomic_long lost_seconds, waits;

__attribute__((constructor)) static void read_settings(int argc, char **argv) {
    const bool is_worker = argc > 1 && strcmp(argv[1], "--internal-worker") == 0;
    const char *busy = getenv("BUSY");
    if (!busy)
        return;
    stalls = is_worker && strcmp(busy, "stalls") == 0;
    is_starved = strcmp(busy, "starved") == 0;
    is_late = is_starved || strcmp(busy, "hung") == 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the names in libc are reserved.
 */
int clock_gettime(clockid_t clock, struct timespec *now) {
    const int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (stalls && clock == CLOCK_MONOTONIC)
        now->tv_sec += ++lost_seconds;
    return result;
}

int poll(struct pollfd *descriptors, nfds_t count, int milliseconds) {
    __typeof__(poll) *real = dlsym(RTLD_NEXT, "poll");
    if (!is_late || milliseconds != WAIT_MILLISECONDS)
        return real(descriptors, count, milliseconds);
    return ++waits % WAITS_FOR_A_REPLY ? 0 : real(descriptors, count, -1);
}

FILE *fopen(const char *name, const char *mode) {
    static _Thread_local char text[64];
    __typeof__(fopen) *real = dlsym(RTLD_NEXT, "fopen");
    if (!is_late || !strstr(name, "/schedstat"))
        return real(name, mode);
    snprintf(text, sizeof text, "1 %ld 1\n", is_starved * waits * WAIT_MILLISECONDS * 1000000);
    return fmemopen(text, strlen(text), "r");
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
