/* Reads the process's limits on memory. */
#include "base/memory_limit.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/status.h"

bool has_room_for(size_t size) {
    void *room = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, size) == 0;
}

static rlim_t limit_on(int resource) {
    struct rlimit limit;
    return getrlimit((__rlimit_resource_t)resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

bool memory_is_limited(void) {
    return limit_on(RLIMIT_AS) != RLIM_INFINITY || limit_on(RLIMIT_DATA) != RLIM_INFINITY;
}

/* Each thread's arena takes 64 MiB of addresses, however little it holds. */
void fit_malloc_to_limit(void) {
    if (limit_on(RLIMIT_AS) != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
}

void mention_memory_limit(void) {
    if (!memory_is_limited())
        return;
    const rlim_t addresses = limit_on(RLIMIT_AS), data = limit_on(RLIMIT_DATA);
    set_failure_message("%s; memory is limited to %llu MiB, which ulimit -%c raises",
                        failure_message(),
                        (unsigned long long)(addresses < data ? addresses : data) >> 20,
                        addresses < data ? 'v' : 'd');
}
