/* Reads machine code through nvdisasm, and counts what a kernel's main loop executes. */
#ifndef BENCH_AUDIT_SASS_H
#define BENCH_AUDIT_SASS_H

#include "base/buffer.h"

typedef struct {
    char kernel[256];
    char matrix_opcode[48];            /* the first; empty if it has none */
    size_t matrix_count, instructions; /* in one turn of the loop */
} main_loop_t;

/* The list, which the caller frees, has every kernel in the file. nvdisasm is $NVDISASM, or else on
 * the path. */
status_t read_main_loops(const char *cubin, main_loop_t **loops, size_t *count);

#endif
