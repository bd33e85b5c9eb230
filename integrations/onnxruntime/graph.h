/* Reads ONNX Runtime's graphs. What these give lasts as long as the graph does. */
#ifndef INTEGRATIONS_ONNXRUNTIME_GRAPH_H
#define INTEGRATIONS_ONNXRUNTIME_GRAPH_H

#include "integrations/onnxruntime/host.h"

typedef const OrtValueInfo value_t;

enum { MAX_INPUTS = 6 };

typedef struct {
    const OrtNode *handle;
    const char *name, *domain, *type;
    bool is_assigned; /* to a provider that comes before this one */
    size_t input_count;
    value_t *inputs[MAX_INPUTS]; /* the first of them; NULL for one that is left out */
    value_t *output;             /* the first */
} node_t;

/* The caller frees the array. */
status_t graph_nodes(const OrtGraph *graph, node_t **nodes, size_t *count);
status_t node_read(const OrtNode *handle, node_t *out);
bool node_is(const node_t *node, const char *domain, const char *type);

/* An attribute, and where its value goes if the node has it. */
typedef struct {
    const char *name;
    int64_t *integer;
    float *real;
} attribute_t;

/* One that is not listed might change what the node means. So unless it is the integer 0, which is
 * how a later runtime's additions are switched off, the result is UNAVAILABLE. */
status_t node_read_attributes(const node_t *node, const attribute_t *attributes, size_t count);

const char *value_name(value_t *value);
status_t value_element_type(value_t *value, ONNXTensorElementDataType *out);

/* An initializer that no run can override, of this graph or of one around it. */
bool is_constant(value_t *value);
status_t value_read_constant(value_t *value, tensor_t *out);

/* Whether it holds stored weights that are not constant yet: an initializer that a run may
 * override, or the output of DequantizeLinear on an initializer. */
bool is_variable_weight(value_t *value);

/* False for an initializer, or an input of the graph. */
bool find_producer(value_t *value, node_t *out);

/* The one node that uses the value, once. False if there are others, or the graph outputs it. */
bool find_sole_consumer(value_t *value, node_t *out);

#endif
