/* What a model's graph does with its tensors. Where a file has one, only that tells which tensors
 * are weights, which way round they are, and which scales are theirs. */
#ifndef WEIGHTS_FILES_WEIGHT_USES_H
#define WEIGHTS_FILES_WEIGHT_USES_H

#include "base/json.h"

/* A tensor's place among the file's, counted from 1. 0 is none. */
typedef size_t tensor_number_t;

/* A tensor as the weights of one product, or as one table. */
typedef struct {
    tensor_number_t values, scales, zero_points, g_idx;
    bool is_transposed;  /* stored K x N */
    bool is_convolution; /* N x K x 1 and so on; otherwise the matrix is the last two dimensions */
    float multiplier;
    /* The stored dimension along which the scales differ, and how many of it share one. With no
     * block size, there is one scale for the tensor or for each index along the axis. */
    int64_t scale_axis, block_size;
    struct {
        bool is_used;
        int64_t bits, n, k;
    } nbits;       /* MatMulNBits' attributes */
    char *output;  /* the name of the result */
    char *refusal; /* or NULL */
} weight_use_t;

typedef struct {
    bool is_known; /* whether the file has a graph */
    size_t count;
    weight_use_t *items; /* one with no `values` has been withdrawn */
    json_t *readers;     /* by each tensor's name, the last operator that takes it */
} weight_uses_t;

#endif
