/* A linear layer as the graph states it: a MatMul, Gemm or MatMulNBits node, and perhaps the Add of
 * its bias. All come to
 *
 *     Y = alpha X W^T + beta bias + beta addend
 *
 * A layer points into its graph, and owns nothing. */
#ifndef INTEGRATIONS_ONNXRUNTIME_LAYER_H
#define INTEGRATIONS_ONNXRUNTIME_LAYER_H

#include "integrations/onnxruntime/graph.h"
#include "integrations/onnxruntime/summary.h"

typedef struct {
    opscope_type type; /* of X, Y and all floats */
    size_t n, k;
    value_t *x;
    bool needs_matrix_x, transposes_x; /* as only Gemm does */
    float alpha, beta;

    tensor_t weights;         /* floats, or codes if there are `bits` */
    bool stores_k_by_n;       /* for floats */
    int64_t bits, block_size; /* for codes, as are the next three */
    int64_t accuracy_level;
    tensor_t scales, zero_points;

    tensor_t bias;   /* constant, with N values or 1; may be absent */
    value_t *addend; /* any other, which each run broadcasts to M x N; or NULL */

    verdict_t verdict; /* why it is declined, after a failure */
} layer_t;

/* Whether the node multiplies by stored weights, and so counts in the summary. */
bool has_weights(const node_t *node);

/* For such a node. A failure's message has the details of its verdict. */
status_t layer_read(const node_t *node, layer_t *out);

/* The K constant gains of the normalization that X comes from. False if none is found. They only
 * guide the quantizer, so a wrong guess costs no correctness. */
bool layer_find_input_gains(const layer_t *layer, tensor_t *out);

/* Makes `next`, which takes the output of `node`, a part of the layer if it adds a bias. */
bool layer_absorb_bias(layer_t *layer, const node_t *node, const node_t *next);

#endif
