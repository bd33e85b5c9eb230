/* A tensor in the plug-in's buffer, which may have its values in two forms.
 *
 * The packed form is for our kernels. The plain form is ggml's own, at the tensor's `data`, where
 * there is no memory until something needs it. So ggml can compute any node that we cannot, views
 * included, and only the weights of such nodes are held twice. */
#ifndef INTEGRATIONS_GGML_WEIGHT_H
#define INTEGRATIONS_GGML_WEIGHT_H

#include <pthread.h>
#include <stdatomic.h>

#include "integrations/ggml/kernels.h"

typedef struct weight {
    const kernels_t *kernels; /* NULL if it has only the plain form */
    void *packed;
    atomic_bool is_packed;   /* the packed form is up to date */
    atomic_bool keeps_plain; /* so is the plain form, from now on, since a graph uses it */

    struct weight *next; /* in its buffer */
    const char *type;
    char *plain;
    size_t plain_size;

    pthread_mutex_t lock; /* guards the rest, and changes to the atomic flags */
    bool has_plain;
    bool was_set;
    bool awaits_packing; /* it was set in part, and other parts may follow */
    bool stays_plain;    /* it is never packed: a graph writes to it, or it has no kernels */
} weight_t;

/* `packed` has room for its packed form. NULL if memory ran out. Release it with free. */
weight_t *weight_create(const struct ggml_tensor *tensor, void *packed);

/* These take ggml's bytes. Values that cannot be packed, such as NaNs, are kept in the plain form.
 * weight_set returns whether it was the first call, and its pool may be NULL. */
bool weight_set(weight_t *weight, const void *data, size_t offset, size_t size, opscope_pool *pool);
void weight_fill(weight_t *weight, uint8_t value, size_t offset, size_t size);
void weight_get(weight_t *weight, void *data, size_t offset, size_t size);

/* Before a product of ours. Afterwards it is packed, or else has the plain form. */
void weight_prepare(weight_t *weight);

/* Before a node that ggml computes. */
void weight_lend(weight_t *weight, bool will_be_written);

#endif
