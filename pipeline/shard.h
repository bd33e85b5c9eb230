/* Divides a run's searches among shards. */
#ifndef PIPELINE_SHARD_H
#define PIPELINE_SHARD_H

#include "pipeline/options.h"

/* Kernels first to last - 1 of a tensor. */
typedef struct {
    size_t first, last;
} kernel_range_t;

/* Fills `ranges` with the shard's kernels of each tensor. Shards of one count leave no search out
 * and make none twice, going only by shapes, which all of them know before they read a weight. */
status_t shard_kernels(shard_t shard, const selection_t *tensors, size_t kernels_per_tensor,
                       kernel_range_t *ranges);

#endif
