/* What the simulator keeps in a CUtensorMap, whose 128 bytes are opaque to programs. */
#ifndef PTXSIM_TENSOR_MAP_H
#define PTXSIM_TENSOR_MAP_H

#include <stdint.h>

enum { TENSOR_MAP_MARK = 0x70616d74, TENSOR_MAP_ALIGNMENT = 64 };

/* A matrix in global memory, and the box of it that one copy takes. Widths count elements. */
typedef struct {
    uint32_t mark, element_bytes;
    uint64_t address, width, height, row_stride_bytes;
    uint32_t box_width, box_height;
    uint32_t swizzle_bytes; /* the span within which chunks are permuted; 16 for none */
} tensor_map_t;

#endif
