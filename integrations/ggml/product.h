/* MUL_MAT and MUL_MAT_ID, on ggml's threads and in its work buffer. */
#ifndef INTEGRATIONS_GGML_PRODUCT_H
#define INTEGRATIONS_GGML_PRODUCT_H

#include "integrations/ggml/host.h"
#include "runtime/opscope.h"

typedef enum {
    ROUTE_NONE,    /* the kernels cannot read this X, or write this Y */
    ROUTE_STRIDED, /* one matrix, and evenly spaced rows: a single call */
    ROUTE_INDEXED  /* experts, a stack of matrices or scattered rows: lists of rows for each matrix
                    */
} route_t;

typedef struct {
    const struct ggml_tensor *node;
    const opscope_op *op;
    route_t route;
} product_t;

route_t product_route(const struct ggml_tensor *node);

/* It serves fewer threads too. */
size_t product_work_size(const product_t *product, size_t threads);

/* Each of ggml's threads calls it. */
void product_compute(const product_t *product, const struct ggml_compute_params *params);

#endif
