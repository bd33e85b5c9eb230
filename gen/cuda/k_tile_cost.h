/* Estimates what one k-tile costs one warp, from a kernel's tiling. */
#ifndef GEN_CUDA_K_TILE_COST_H
#define GEN_CUDA_K_TILE_COST_H

#include "gen/cuda/kernel.h"

#define WARP_SCHEDULERS 4 /* of an SM, each with its own tensor core and registers */

typedef struct {
    double instructions, mma_cycles, wavefronts;
    double stall_cycles; /* in which it waits for its own wgmma, beyond their own time */
    double registers;    /* of each thread */
} k_tile_cost_t;

k_tile_cost_t k_tile_cost_of(const cuda_kernel_t *kernel);

#endif
