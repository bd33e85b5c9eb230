/* Walks a model's graphs, and keeps track of what each name stands for. */
#include "weights/files/onnx.h"

#include <string.h>

#include "weights/files/onnx_operators.h"
#include "weights/files/onnx_tensor.h"
#include "weights/files/protobuf.h"

typedef struct {
    onnx_source_t source;
    size_t count;
    traced_t *values;
    json_t *name_counts; /* of the tensors so far */
} walk_t;

/* A subgraph sees the names of the graphs around it, unless it has its own. */
typedef struct scope {
    json_t *indices; /* of each name among the walk's values */
    const struct scope *outer;
} scope_t;

static void walk_free(walk_t *walk) {
    onnx_source_free(&walk->source);
    free(walk->values);
    json_decref(walk->name_counts);
}

static status_t set_number(json_t *object, const char *name, size_t number) {
    return json_object_set_new_nocheck(object, name, json_integer((json_int_t)number)) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t define(walk_t *walk, const scope_t *scope, const char *name, traced_t value) {
    TRY(GROW(walk->values, walk->count));
    walk->values[walk->count] = value;
    return set_number(scope->indices, name, walk->count++);
}

static traced_t look_up(const walk_t *walk, const scope_t *scope, const char *name) {
    for (; scope && *name; scope = scope->outer) {
        const json_t *index = json_object_get(scope->indices, name);
        if (index && walk->values)
            return walk->values[json_integer_value(index)];
    }
    return (traced_t){.kind = *name ? TRACED_VARIABLE : TRACED_ABSENT};
}

static status_t add_constant(walk_t *walk, const scope_t *scope, const char *name,
                             const Onnx__Tensor *message) {
    tensor_file_t *file = walk->source.file;
    stored_tensor_t tensor;
    TRY(require_name_within_limit(name, strlen(name)));
    TRY(with_context(name, onnx_tensor_read(&walk->source, message, &tensor)));
    const size_t count = (size_t)json_integer_value(json_object_get(walk->name_counts, name)) + 1;
    TRY(set_number(walk->name_counts, name, count));
    SCOPED(buffer_free) buffer_t unique = {0};
    buffer_printf(&unique, count > 1 ? "%s#%zu" : "%s", name, count);
    TRY(buffer_status(&unique));
    TRY(tensor_file_add(file, buffer_text(&unique), &tensor));
    return define(walk, scope, name, (traced_t){TRACED_STORED, .weights.values = file->count});
}

static status_t refuse_sparse(void) {
    return FAIL(BAD_INPUT, "it has sparse tensors, which are not supported; export it with dense "
                           "initializers");
}

/* A graph has hundreds of shapes and indices, which are not worth listing as tensors. */
static const Onnx__Tensor *constant_of(const Onnx__Node *node) {
    const Onnx__Attribute *value = onnx_attribute(node, "value");
    if (strcmp(node->op_type, "Constant") != 0 || node->n_output != 1 || !value || !value->tensor)
        return NULL;
    return value->tensor->n_dims < 2 && value->tensor->data_type == ONNX_INT64 ? NULL
                                                                               : value->tensor;
}

static status_t walk_graph(walk_t *walk, const scope_t *outer, const Onnx__Graph *graph);

static status_t walk_node(walk_t *walk, const scope_t *scope, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attribute; i++) {
        if (node->attribute[i]->has_sparse_tensor)
            return refuse_sparse();
        if (node->attribute[i]->graph)
            TRY(walk_graph(walk, scope, node->attribute[i]->graph));
    }
    if (constant_of(node))
        return add_constant(walk, scope, node->output[0], constant_of(node));
    AUTO_FREE traced_t *inputs = NULL, *outputs = NULL;
    TRY(ALLOCATE(inputs, node->n_input));
    TRY(ALLOCATE(outputs, node->n_output));
    for (size_t i = 0; i < node->n_input; i++)
        inputs[i] = look_up(walk, scope, node->input[i]);
    TRY(onnx_trace_node(walk->source.file, node, inputs, outputs));
    for (size_t i = 0; i < node->n_output; i++)
        TRY(define(walk, scope, node->output[i], outputs[i]));
    return OK;
}

/* Older models list their initializers among the inputs too. Nodes come after those that feed them.
 */
static status_t walk_graph(walk_t *walk, const scope_t *outer, const Onnx__Graph *graph) {
    json_auto_t *indices = json_object();
    const scope_t scope = {indices, outer};
    if (graph->n_sparse_initializer)
        return refuse_sparse();
    for (size_t i = 0; i < graph->n_input; i++)
        TRY(define(walk, &scope, graph->input[i]->name, (traced_t){.kind = TRACED_VARIABLE}));
    for (size_t i = 0; i < graph->n_initializer; i++)
        TRY(add_constant(walk, &scope, graph->initializer[i]->name, graph->initializer[i]));
    for (size_t i = 0; i < graph->n_node; i++)
        TRY(walk_node(walk, &scope, graph->node[i]));
    return OK;
}

status_t onnx_read(const mapped_file_t *map, const char *name, tensor_file_t *file) {
    SCOPED(protobuf_free) ProtobufCMessage *message = NULL;
    TRY(with_context("as an ONNX model", protobuf_unpack(map, &onnx__model__descriptor, &message)));
    const Onnx__Graph *graph = ((const Onnx__Model *)message)->graph;
    if (!graph)
        return FAIL(
            BAD_INPUT,
            "this is a protocol buffer with no ONNX graph, as a TensorFlow SavedModel and a "
            "Core ML model are; convert it to ONNX with tf2onnx or onnxmltools");
    file->has_names = true;
    file->uses = (weight_uses_t){.is_known = true, .readers = json_object()};
    SCOPED(walk_free) walk_t walk = {{file, name, json_object()}, .name_counts = json_object()};
    return walk_graph(&walk, NULL, graph);
}
