/* Maps and drops pages. */
#include "integrations/pages.h"

#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "runtime/cpu.h"

enum { HUGE_PAGE_BYTES = 2 << 20, PAGEMAP_BATCH = 512, PAGEMAP_FILE_BIT = 61 };

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The number after `label` at the start of a line of that file; 0 if there is none. */
static size_t read_number(const char *folder, const char *name, const char *label) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    size_t number = 0;
    for (char line[256]; !number && fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            number = strtoull(line + strlen(label), NULL, 10);
    fclose(file);
    return number;
}

/* Cached files can be dropped, so only anonymous memory counts as used. Each figure has one name in
 * cgroup v2 and another in v1. */
static uint64_t room_in_group(const char *folder) {
    const size_t limit =
        read_number(folder, "memory.max", "") + read_number(folder, "memory.limit_in_bytes", "");
    const size_t used = read_number(folder, "memory.stat", "anon ") +
                        read_number(folder, "memory.stat", "total_rss ");
    return limit ? limit - MIN(used, limit) : UINT64_MAX;
}

/* A weight takes addresses three times: in the mapped file, and for each form. */
size_t pages_available(void) {
    struct rlimit addresses = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &addresses);
    const size_t in_group =
        opscope_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup", "memory", room_in_group);
    const size_t in_system = read_number("/proc", "meminfo", "MemAvailable:") * 1024;
    return MIN(MIN(addresses.rlim_cur / 4, in_group), in_system ? in_system : SIZE_MAX);
}

static char *map(size_t size, int protection) {
    void *start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

char *pages_reserve_addresses(size_t size) {
    return map(size, PROT_NONE);
}

char *pages_allocate(size_t size) {
    char *mapping =
        size < SIZE_MAX / 2 ? map(size + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE) : NULL;
    if (!mapping)
        return NULL;
    const size_t before = -(uintptr_t)mapping % HUGE_PAGE_BYTES;
    char *start = mapping + before;
    if (before)
        munmap(mapping, before);
    munmap(start + round_up(size, page_bytes()), HUGE_PAGE_BYTES - before);
    madvise(start, size, MADV_HUGEPAGE);
    return start;
}

void pages_free(char *start, size_t size) {
    if (start)
        munmap(start, size);
}

bool pages_open(char *start, size_t size) {
    const size_t before = (uintptr_t)start % page_bytes();
    return mprotect(start - before, before + size, PROT_READ | PROT_WRITE) == 0;
}

void pages_discard(char *start, size_t size) {
    const size_t page = page_bytes(), before = -(uintptr_t)start % page;
    if (size > before)
        madvise(start + before, (size - before) / page * page, MADV_DONTNEED);
}

/* The kernel's table tells a page of a file from a private copy of one, which would be lost. */
void pages_unmap_cached(const void *start, size_t size) {
    const int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return;
    const size_t page = page_bytes(), end = ((uintptr_t)start + size) / page;
    for (size_t first = round_up((uintptr_t)start, page) / page; first < end;
         first += PAGEMAP_BATCH) {
        uint64_t entries[PAGEMAP_BATCH];
        const size_t count = end - first < PAGEMAP_BATCH ? end - first : PAGEMAP_BATCH;
        const size_t bytes = count * sizeof *entries;
        if (pread(pagemap, entries, bytes, (off_t)(first * sizeof *entries)) != (ssize_t)bytes)
            break;
        for (size_t i = 0, run_start = 0; i <= count; i++) {
            if (i < count && entries[i] >> PAGEMAP_FILE_BIT & 1)
                continue;
            if (i > run_start)
                madvise((void *)((first + run_start) * page), (i - run_start) * page,
                        MADV_DONTNEED);
            run_start = i + 1;
        }
    }
    close(pagemap);
}
