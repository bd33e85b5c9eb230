/* Checked allocation. */
#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *allocate(size_t count, size_t element_size) {
    void *memory = calloc(max_size(count, 1), element_size);
    if (!memory)
        set_failure_message("out of memory for %zu items of %zu bytes", count, element_size);
    return memory;
}

status_t grow(void *pointer_to_array, size_t count, size_t element_size) {
    char *array;
    memcpy((void *)&array, pointer_to_array, sizeof array);
    const bool is_full = (count & (count - 1)) == 0; /* capacities are powers of two */
    if (is_full) {
        array = reallocarray(array, max_size(2 * count, 1), element_size);
        if (!array)
            return FAIL(SYSTEM_ERROR, "out of memory for a list of %zu items", count);
        memcpy(pointer_to_array, (const void *)&array, sizeof array);
    }
    memset(array + count * element_size, 0, element_size);
    return OK;
}

void free_pointer(void *pointer_to_pointer) {
    void *pointer;
    memcpy((void *)&pointer, pointer_to_pointer, sizeof pointer);
    free(pointer);
}

size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

status_t pages_reserve(size_t size, char **start) {
    const size_t page = page_size();
    char *mapping =
        mmap(NULL, round_up(size, page) + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return FAIL(SYSTEM_ERROR, "cannot map %zu bytes: %s", size, strerror(errno));
    *start = mapping + page;
    return OK;
}

void pages_release(void *start, size_t size) {
    const size_t page = page_size();
    munmap((char *)start - page, round_up(size, page) + 2 * page);
}
