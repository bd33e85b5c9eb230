/* What ONNX's operators, and ONNX Runtime's, do with stored tensors. Nothing is computed: each
 * value of a graph is only traced back to the tensors that it comes from. */
#ifndef WEIGHTS_FILES_ONNX_OPERATORS_H
#define WEIGHTS_FILES_ONNX_OPERATORS_H

#include "weights/files/onnx.pb-c.h"
#include "weights/files/tensor_file.h"

typedef enum {
    TRACED_VARIABLE, /* depends on the model's inputs */
    TRACED_ABSENT,   /* an optional input that is left out */
    TRACED_STORED,   /* a tensor, perhaps transposed or dequantized */
    TRACED_COMPUTED, /* from tensors in any other way; `values` is the largest of them, if any */
    /* Dynamic quantization multiplies by codes, or looks them up, and applies their scale later. */
    TRACED_INTEGER_PRODUCT,
    TRACED_GATHERED_CODES,
    TRACED_INPUT_SCALE,  /* that DynamicQuantizeLinear chose */
    TRACED_PRODUCT_SCALE /* that, times the tensor in `scales` */
} traced_kind_t;

typedef struct {
    traced_kind_t kind;
    weight_use_t weights;
    const char *computed_by; /* the operator */
    size_t pending_use;      /* of an integer product: the refusal that finding its scale ends */
} traced_t;

/* Adds any uses of weights that the node makes to the file's, and describes its outputs, which
 * start as zeros. Both arrays are as long as the node's. */
status_t onnx_trace_node(tensor_file_t *file, const Onnx__Node *message, const traced_t *inputs,
                         traced_t *outputs);

/* NULL if the node has none of that name. */
const Onnx__Attribute *onnx_attribute(const Onnx__Node *node, const char *name);

#endif
