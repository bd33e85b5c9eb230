/* A session's packed weights, and the operations that multiply by them. Weights that several nodes
 * share are packed once. Only the thread that creates the session may call these. */
#ifndef INTEGRATIONS_ONNXRUNTIME_WEIGHTS_H
#define INTEGRATIONS_ONNXRUNTIME_WEIGHTS_H

#include "integrations/onnxruntime/layer.h"
#include "integrations/onnxruntime/options.h"

typedef struct {
    const library_list_t *libraries;
    const options_t *options;
    size_t packed_bytes;

    struct weight *weights;
    struct binding *bindings;
    struct slab *slabs;
    opscope_pool *pool;
} weight_store_t;

/* It lasts as long as the store. */
typedef struct {
    const void *packed;
    const char *storage;
    double error; /* relative; 0 for codes */
    operation_t operation;
    opscope_type io_type; /* the operation's: that which was asked for if it has it, or else f32 */
} bound_weight_t;

/* Packs the layer's weights, unless the store has them. A failure sets the layer's verdict. */
status_t weights_bind(weight_store_t *store, layer_t *layer, opscope_type io_type,
                      bound_weight_t *out);

/* ONNX Runtime lends its threads only to a run, so packing starts some. This ends them. */
void weights_stop_threads(weight_store_t *store);

void weights_free(weight_store_t *store);

#endif
