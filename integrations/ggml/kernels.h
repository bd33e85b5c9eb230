/* The kernel libraries: those of OPSCOPE_KERNELS, then the built-in one. */
#ifndef INTEGRATIONS_GGML_KERNELS_H
#define INTEGRATIONS_GGML_KERNELS_H

#include "integrations/ggml/host.h"
#include "runtime/opscope.h"

/* Says why for each folder that cannot be used, and goes on without it. */
void kernels_load(void);

/* A tensor as a stack of matrices with no weights yet, and their packed size. False if libopscope
 * has no storage for its type and shape. */
bool kernels_describe(const struct ggml_tensor *tensor, opscope_matrix *matrix, size_t *size);

/* NULL if no plan runs here. */
opscope_op *kernels_bind(const opscope_matrix *matrix, bool indexes_rows);

/* What an operation does at any batch size. */
typedef struct {
    const char *arch;
    const char *activations;
    bool is_tuned; /* at some batch size */
} kernel_facts_t;

kernel_facts_t kernels_facts(const opscope_op *op);

/* Whether the node lets X be rounded to those activations. */
bool kernels_are_precise_enough(const char *activations, const struct ggml_tensor *node);

#endif
