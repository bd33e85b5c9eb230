/* Reads nodes, attributes and values. */
#include "integrations/onnxruntime/graph.h"

status_t graph_nodes(const OrtGraph *graph, node_t **nodes, size_t *count) {
    AUTO_FREE const OrtNode **handles = NULL;
    HOST_TRY(Graph_GetNumNodes(graph, count));
    TRY(ALLOCATE(handles, *count));
    HOST_TRY(Graph_GetNodes(graph, handles, *count));
    TRY(ALLOCATE(*nodes, *count));
    for (size_t i = 0; i < *count; i++)
        TRY(node_read(handles[i], &(*nodes)[i]));
    return OK;
}

status_t node_read(const OrtNode *handle, node_t *out) {
    *out = (node_t){.handle = handle};
    const char *provider;
    HOST_TRY(Node_GetName(handle, &out->name));
    HOST_TRY(Node_GetDomain(handle, &out->domain));
    HOST_TRY(Node_GetOperatorType(handle, &out->type));
    HOST_TRY(Node_GetEpName(handle, &provider));
    out->is_assigned = provider && *provider;

    size_t output_count;
    HOST_TRY(Node_GetNumInputs(handle, &out->input_count));
    HOST_TRY(Node_GetNumOutputs(handle, &output_count));
    AUTO_FREE value_t **values = NULL;
    TRY(ALLOCATE(values, max_size(out->input_count, output_count)));
    HOST_TRY(Node_GetInputs(handle, values, out->input_count));
    for (size_t i = 0; i < min_size(out->input_count, MAX_INPUTS); i++)
        out->inputs[i] = values[i];
    HOST_TRY(Node_GetOutputs(handle, values, output_count));
    out->output = output_count ? values[0] : NULL;
    return OK;
}

bool node_is(const node_t *node, const char *domain, const char *type) {
    return strcmp(node->type, type) == 0 && strcmp(node->domain, domain) == 0;
}

static status_t read_attribute(const OrtOpAttr *handle, const attribute_t *attributes,
                               size_t count) {
    const char *name;
    size_t size;
    HOST_TRY(OpAttr_GetName(handle, &name));
    for (const attribute_t *known = attributes; known < attributes + count; known++) {
        if (strcmp(known->name, name) != 0)
            continue;
        return from_host(
            known->integer
                ? ort->ReadOpAttr(handle, ORT_OP_ATTR_INT, known->integer, sizeof(int64_t), &size)
                : ort->ReadOpAttr(handle, ORT_OP_ATTR_FLOAT, known->real, sizeof(float), &size));
    }
    int64_t value;
    if (from_host(ort->ReadOpAttr(handle, ORT_OP_ATTR_INT, &value, sizeof value, &size)) || value)
        return FAIL(UNAVAILABLE, "it sets the attribute %s", name);
    return OK;
}

status_t node_read_attributes(const node_t *node, const attribute_t *attributes, size_t count) {
    size_t present;
    AUTO_FREE const OrtOpAttr **handles = NULL;
    HOST_TRY(Node_GetNumAttributes(node->handle, &present));
    TRY(ALLOCATE(handles, present));
    HOST_TRY(Node_GetAttributes(node->handle, handles, present));
    for (size_t i = 0; i < present; i++)
        TRY(read_attribute(handles[i], attributes, count));
    return OK;
}

const char *value_name(value_t *value) {
    const char *name;
    return value && from_host(ort->GetValueInfoName(value, &name)) == OK ? name : "";
}

status_t value_element_type(value_t *value, ONNXTensorElementDataType *out) {
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    *out = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    HOST_TRY(GetValueInfoTypeInfo(value, &type));
    if (type)
        HOST_TRY(CastTypeInfoToTensorInfo(type, &tensor));
    return tensor ? from_host(ort->GetTensorElementType(tensor, out)) : OK;
}

static bool has_property(value_t *value, OrtStatus *(*ask)(value_t *, bool *)) {
    bool answer;
    return value && from_host(ask(value, &answer)) == OK && answer;
}

bool is_constant(value_t *value) {
    return has_property(value, ort->ValueInfo_IsConstantInitializer);
}

status_t value_read_constant(value_t *value, tensor_t *out) {
    const OrtValue *initializer;
    HOST_TRY(ValueInfo_GetInitializerValue(value, &initializer));
    if (!initializer)
        return FAIL(UNAVAILABLE, "ONNX Runtime does not give the values of %s", value_name(value));
    return tensor_view(initializer, out);
}

bool find_producer(value_t *value, node_t *out) {
    const OrtNode *handle;
    return value && from_host(ort->ValueInfo_GetValueProducer(value, &handle, NULL)) == OK &&
           handle && node_read(handle, out) == OK;
}

bool is_variable_weight(value_t *value) {
    node_t producer;
    return has_property(value, ort->ValueInfo_IsOptionalGraphInput) ||
           (find_producer(value, &producer) && strcmp(producer.type, "DequantizeLinear") == 0 &&
            is_constant(producer.inputs[0]));
}

/* A subgraph's use of the value counts as one by the node that holds the subgraph. */
bool find_sole_consumer(value_t *value, node_t *out) {
    bool is_output;
    size_t count;
    const OrtNode *handle;
    int64_t input_index;
    return from_host(ort->ValueInfo_IsGraphOutput(value, &is_output)) == OK && !is_output &&
           from_host(ort->ValueInfo_GetValueNumConsumers(value, &count)) == OK && count == 1 &&
           from_host(ort->ValueInfo_GetValueConsumers(value, &handle, &input_index, 1)) == OK &&
           handle && node_read(handle, out) == OK;
}
