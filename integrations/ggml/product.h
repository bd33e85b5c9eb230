/* MUL_MAT and MUL_MAT_ID, on ggml's threads and in its work buffer. */
#ifndef INTEGRATIONS_GGML_PRODUCT_H
#define INTEGRATIONS_GGML_PRODUCT_H

#include "integrations/ggml/kernels.h"

typedef struct {
    const struct ggml_tensor *node;
    const opscope_op *op;
    const void *weights;
    /* One matrix and evenly spaced rows make a single call. Experts, a stack of matrices or
     * scattered rows need lists of rows for each matrix. */
    bool is_indexed;
} product_t;

/* False if the kernels cannot read the node's X or write its Y, or would round X too much. */
bool product_describe(const struct ggml_tensor *node, const kernels_t *kernels, const void *weights,
                      product_t *product);

/* It serves fewer threads too. */
size_t product_work_size(const product_t *product, size_t threads);

/* Each of ggml's threads calls it. */
void product_compute(const product_t *product, const struct ggml_compute_params *params);

#endif
