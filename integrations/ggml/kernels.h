/* The kernel libraries: those of OPSCOPE_KERNELS, then the built-in one. */
#ifndef INTEGRATIONS_GGML_KERNELS_H
#define INTEGRATIONS_GGML_KERNELS_H

#include "integrations/ggml/host.h"
#include "integrations/libraries.h"

/* Says why for each folder that cannot be used, and goes on without it. */
void kernels_load(void);

/* The kernels for all weights of one type and shape. Were each weight to have its own, the weights
 * that stream through the cache would evict them between one token and the next. */
typedef struct {
    operation_t strided;
    operation_t indexed;   /* for x_rows and y_rows, which a tuned library may lack */
    opscope_matrix matrix; /* with no weights */
    size_t packed_size;
} kernels_t;

/* They last as long as the process. NULL if no plan that is worth using runs here. */
const kernels_t *kernels_for(const struct ggml_tensor *tensor);

/* Whether the node lets X be rounded as the operation does it. */
bool is_precise_enough(const operation_t *operation, const struct ggml_tensor *node);

#endif
