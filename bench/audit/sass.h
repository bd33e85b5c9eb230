/* Reads SASS through nvdisasm, and counts the instructions in a kernel's mainloop. */
#ifndef BENCH_AUDIT_SASS_H
#define BENCH_AUDIT_SASS_H

#include "base/buffer.h"

typedef struct {
    char kernel[256];
    char mma_opcode[48];            /* the first; empty if it has none */
    size_t mma_count, instructions; /* in one iteration */
} mainloop_t;

/* The list, which the caller frees, has every kernel in the file. nvdisasm is $NVDISASM, or else on
 * the path. */
status_t read_mainloops(const char *cubin, mainloop_t **loops, size_t *count);

#endif
