/* The weights of the cost model's terms. The GPU kit writes this file. */
#include "gen/cuda/cost_model.h"

const cuda_cost_weights_t cuda_cost_weights[] = {{NULL, {1, 1, 1, 1, 1, 1, 1, 1, 1}}};
