/* The analytical cost model: estimates a tiling's time before anything is compiled, to decide which
 * are worth trying. */
#ifndef GEN_CUDA_COST_MODEL_H
#define GEN_CUDA_COST_MODEL_H

#include "gen/cuda/kernel.h"

/* Each is a time on the busiest SM. Those before COST_TILE_OVERHEAD are limits that overlap, and
 * the rest add to them. */
typedef enum {
    COST_ISSUE,
    COST_TENSOR,
    COST_SHARED,
    COST_L2,
    COST_DRAM,
    COST_LATENCY,
    COST_TILE_OVERHEAD, /* prologues and epilogues */
    COST_FIX_UP,        /* of tiles that blocks share */
    COST_LAUNCH,
    COST_TERM_COUNT
} cuda_cost_term_t;

/* False if the kernel would spill, or cannot be resident. */
bool cuda_cost_terms(const cuda_kernel_t *kernel, size_t batch, double seconds[COST_TERM_COUNT]);
double cuda_weighted_cost(const double seconds[COST_TERM_COUNT],
                          const double weights[COST_TERM_COUNT]);

/* Estimated seconds, with the weights of the kernel's architecture; infinite if it cannot run. */
double cuda_cost_model(const cuda_kernel_t *kernel, size_t batch);

typedef struct {
    const char *arch;
    double weights[COST_TERM_COUNT];
} cuda_cost_weights_t;

/* Fitted to trials on hardware. It ends with an entry with no architecture, which serves all the
 * others. */
extern const cuda_cost_weights_t cuda_cost_weights[];

#endif
