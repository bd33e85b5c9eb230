/* Maps and drops pages. */
#include "integrations/ggml/pages.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20, PAGEMAP_BATCH = 512, PAGEMAP_FILE_BIT = 61 };

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static uintptr_t round_up(uintptr_t value, size_t unit) {
    return (value + unit - 1) / unit * unit;
}

/* The number after `label` at the start of a line, times `unit`; SIZE_MAX if there is none. */
static size_t read_size(const char *path, const char *label, size_t unit) {
    FILE *file = fopen(path, "re");
    if (!file)
        return SIZE_MAX;
    size_t size = 0;
    for (char line[256]; !size && fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            size = strtoull(line + strlen(label), NULL, 10) * unit;
    fclose(file);
    return size ? size : SIZE_MAX;
}

/* A container sees its own control group as the top one. A weight takes addresses three times: in
 * the mapped file, and for each form. */
size_t pages_available(void) {
    struct rlimit addresses = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &addresses);
    const size_t limits[] = {read_size("/proc/meminfo", "MemAvailable:", 1024),
                             read_size("/sys/fs/cgroup/memory.max", "", 1),
                             read_size("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1)};
    size_t available = addresses.rlim_cur / 4;
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        available = MIN(available, limits[i]);
    return available;
}

static char *map(size_t size, int protection) {
    void *start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

char *pages_reserve(size_t size) {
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
    munmap(start + round_up(size, page_size()), HUGE_PAGE_BYTES - before);
    madvise(start, size, MADV_HUGEPAGE);
    return start;
}

void pages_free(char *start, size_t size) {
    if (start)
        munmap(start, size);
}

bool pages_open(char *start, size_t size) {
    const size_t before = (uintptr_t)start % page_size();
    return mprotect(start - before, before + size, PROT_READ | PROT_WRITE) == 0;
}

void pages_discard(char *start, size_t size) {
    const size_t page = page_size(), before = -(uintptr_t)start % page;
    if (size > before)
        madvise(start + before, (size - before) / page * page, MADV_DONTNEED);
}

/* The kernel's table tells a page of a file from a private copy of one, which would be lost. */
void pages_unmap_cached(const void *start, size_t size) {
    const int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return;
    const size_t page = page_size(), end = ((uintptr_t)start + size) / page;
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
