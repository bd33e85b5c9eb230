/* A layer as it runs. It needs nothing of the graph, and any number of runs may use it at once. */
#ifndef INTEGRATIONS_ONNXRUNTIME_PRODUCT_H
#define INTEGRATIONS_ONNXRUNTIME_PRODUCT_H

#include "integrations/onnxruntime/weights.h"

typedef struct {
    bound_weight_t weight;
    size_t n, k;
    opscope_type type;
    bool needs_matrix_x, transposes_x, has_addend;
    size_t x_input, addend_input; /* among the fused node's */
    float beta;                   /* of the addend */
    float *bias;                  /* N values, or NULL */
    const OrtMemoryInfo *memory;  /* the CPU's, for scratch */
} product_t;

/* The type of X and Y to bind the layer's weights for. */
opscope_type preferred_io_type(const layer_t *layer);

/* `fused` is the node that replaces the layer's. Free `out` even after a failure. */
status_t product_create(const layer_t *layer, const bound_weight_t *weight, const node_t *fused,
                        const OrtMemoryInfo *memory, product_t *out);
void product_free(product_t *product);

/* BAD_INPUT says that an input's shape does not suit the weights. */
status_t product_run(const product_t *product, OrtKernelContext *context);

#endif
