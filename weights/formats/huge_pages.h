/* Advice for arrays as large as a tensor. */
#ifndef WEIGHTS_FORMATS_HUGE_PAGES_H
#define WEIGHTS_FORMATS_HUGE_PAGES_H

#include <stdint.h>
#include <sys/mman.h>

/* For fresh memory, all of which is about to be written. Faulting it in 4 kB at a time takes longer
 * than unpacking or packing it does. Nothing changes if the system declines. */
static inline void prefer_huge_pages(void *start, size_t size) {
    const size_t huge = (size_t)2 << 20, before = -(uintptr_t)start % huge;
    if (size >= before + huge)
        madvise((char *)start + before, (size - before) / huge * huge, MADV_HUGEPAGE);
}

#endif
