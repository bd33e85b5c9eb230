/* Runs a kernel's blocks on all usable cores. Launches must not overlap one another, nor any
 * change to global memory. */
#ifndef PTXSIM_EXECUTE_GRID_H
#define PTXSIM_EXECUTE_GRID_H

#include "ptxsim/program.h"

typedef struct {
    const kernel_t *kernel;
    uint32_t grid_size[3], block_size[3];
    uint32_t dynamic_shared_size;
    bool overlaps_earlier_grid; /* programmatic dependent launch */
    uint8_t *parameters;        /* with MAX_ACCESS readable bytes after them */
    const void *owner;          /* of the allocations that it may use */
} launch_t;

/* If blocks fault, the first of them is reported, however many cores there are. */
bool grid_run(const launch_t *launch, const ptxsim_observer_t *observer, failure_t *failure);

#endif
