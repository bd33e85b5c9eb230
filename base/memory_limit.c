/* Reads the process's limits on memory, and explains the failures that they cause. */
#include "base/memory_limit.h"

#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"

bool can_allocate(size_t size) {
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapping != MAP_FAILED && munmap(mapping, size) == 0;
}

static rlim_t limit_on(int resource) {
    struct rlimit limit;
    return getrlimit((__rlimit_resource_t)resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static bool memory_is_limited(void) {
    return limit_on(RLIMIT_AS) != RLIM_INFINITY || limit_on(RLIMIT_DATA) != RLIM_INFINITY;
}

/* One kernel takes a compiler some tens of MiB. */
bool is_near_memory_limit(void) {
    return memory_is_limited() && !can_allocate(128 << 20);
}

void mention_memory_limit(void) {
    if (!memory_is_limited())
        return;
    const rlim_t address_space = limit_on(RLIMIT_AS), data = limit_on(RLIMIT_DATA);
    set_failure_message("%s; memory is limited to %llu MiB, which ulimit -%c raises",
                        failure_message(),
                        (unsigned long long)(address_space < data ? address_space : data) >> 20,
                        address_space < data ? 'v' : 'd');
}

/* Formatted in advance, since a signal handler cannot call snprintf. */
static char crash_message[256], crash_report[256];

static void on_crash(int signal_number) {
    static atomic_flag is_exiting = ATOMIC_FLAG_INIT;
    if (!is_near_memory_limit()) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
        return;
    }
    while (atomic_flag_test_and_set(&is_exiting)) /* other threads run out too */
        pause();
    write_fully(STDOUT_FILENO, crash_report, strlen(crash_report));
    write_fully(STDERR_FILENO, crash_message, strlen(crash_message));
    _exit(SYSTEM_ERROR);
}

void adapt_to_memory_limit(const char *program_name, const char *json_head) {
    if (!memory_is_limited())
        return;
    if (limit_on(RLIMIT_AS) != RLIM_INFINITY) /* each arena takes 64 MiB of addresses */
        mallopt(M_ARENA_MAX, 1);
    set_failure_message("out of memory");
    mention_memory_limit();
    snprintf(crash_message, sizeof crash_message, "\n%s: %s\n", program_name, failure_message());
    if (json_head)
        snprintf(crash_report, sizeof crash_report, "%s\"%s\"}\n", json_head, failure_message());
    const struct sigaction action = {.sa_handler = on_crash};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
}
