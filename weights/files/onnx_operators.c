/* Follows stored tensors, and their scales, through the operators that only pass them on. */
#include <stdio.h>
#include <string.h>

#include "weights/files/onnx_node.h"
#include "weights/files/onnx_tensor.h"

const Onnx__Attribute *onnx_attribute(const Onnx__Node *node, const char *name) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(node->attribute[i]->name, name) == 0)
            return node->attribute[i];
    return NULL;
}

int64_t node_integer(const node_t *node, const char *attribute, int64_t fallback) {
    const Onnx__Attribute *found = onnx_attribute(node->message, attribute);
    return found ? found->integer : fallback;
}

const traced_t *node_input(const node_t *node, size_t index) {
    static const traced_t absent = {.kind = TRACED_ABSENT};
    return index < node->message->n_input ? &node->inputs[index] : &absent;
}

static status_t trace_identity(const node_t *node) {
    if (node_input(node, 0)->kind != TRACED_ABSENT)
        *node->output = *node_input(node, 0);
    return OK;
}

static bool is_stored_as_floats(const node_t *node, const traced_t *value) {
    return value->kind == TRACED_STORED &&
           (value->weights.scales ||
            dtype_is_float(node_tensor(node, value->weights.values)->type));
}

/* Codes that are cast to floats are on their way to some scaling of the graph's own. CastLike takes
 * its type from an activation, or from a stored tensor, which need not be of floats. */
static status_t trace_cast(const node_t *node) {
    const traced_t *input = node_input(node, 0), *like = node_input(node, 1);
    const bool holds_floats = is_stored_as_floats(node, input);
    const bool gives_floats = strcmp(node->name, "CastLike") == 0
                                  ? like->kind != TRACED_STORED || is_stored_as_floats(node, like)
                                  : onnx_is_float_type(node_integer(node, "to", 0));
    if (gives_floats && (holds_floats || input->kind == TRACED_INTEGER_PRODUCT))
        *node->output = *input;
    return OK;
}

static status_t trace_transpose(const node_t *node) {
    const traced_t *input = node_input(node, 0);
    const Onnx__Attribute *order = onnx_attribute(node->message, "perm");
    if (input->kind != TRACED_STORED || node_tensor(node, input->weights.values)->rank != 2 ||
        (order && order->n_integers != 2))
        return OK;
    *node->output = *input;
    node->output->weights.is_transposed ^= !order || order->integers[0] != 0;
    return OK;
}

/* The codes of `weights`, with the node's scales and zero points. False if those are not simply
 * stored. */
static bool take_scaling(const node_t *node, weight_use_t *weights) {
    const traced_t *scales = node_input(node, 1), *zero_points = node_input(node, 2);
    if (weights->scales || !is_as_stored(scales) ||
        !(is_as_stored(zero_points) || zero_points->kind == TRACED_ABSENT))
        return false;
    weights->scales = scales->weights.values;
    weights->zero_points = zero_points->weights.values;
    return true;
}

/* Rows that were looked up have other axes than their table, so only one scale for all is taken. */
static status_t dequantize_gathered(const node_t *node, weight_use_t weights) {
    const bool has_one_scale = take_scaling(node, &weights) &&
                               tensor_element_count(node_tensor(node, weights.scales)) == 1;
    return add_use(node, &weights,
                   has_one_scale ? OK
                                 : FAIL(BAD_INPUT, "DequantizeLinear scales its rows after Gather, "
                                                   "by more than one stored number, which is not "
                                                   "supported; export the model dequantized"));
}

static status_t trace_dequantize(const node_t *node) {
    const traced_t *codes = node_input(node, 0);
    weight_use_t weights = codes->weights;
    if (codes->kind == TRACED_GATHERED_CODES)
        return dequantize_gathered(node, weights);
    if (!is_constant(codes))
        return OK;
    const char *computed_by = codes->computed_by ? codes->computed_by : node->message->op_type;
    *node->output =
        (traced_t){TRACED_COMPUTED, {.values = weights.values}, .computed_by = computed_by};
    weights.block_size = node_integer(node, "block_size", 0);
    if (codes->kind != TRACED_STORED || (weights.is_transposed && weights.block_size) ||
        !take_scaling(node, &weights))
        return OK;
    const int64_t rank = (int64_t)node_tensor(node, weights.values)->rank;
    const int64_t axis = node_integer(node, "axis", 1);
    weights.scale_axis = (axis < 0 ? axis + rank : axis) ^ weights.is_transposed;
    *node->output = (traced_t){TRACED_STORED, .weights = weights};
    return OK;
}

/* A list of scales runs along the product's last axis, which is not N in a convolution. */
static status_t apply_product_scale(const node_t *node, const traced_t *product,
                                    tensor_number_t scales) {
    weight_use_t weights = product->weights;
    if (weights.is_convolution && tensor_element_count(node_tensor(node, scales)) != 1)
        return OK;
    weights.scales = scales;
    node->file->uses.items[product->pending_use].values = 0;
    return add_use(node, &weights, OK);
}

/* As ONNX Runtime's quantizer writes it: Cast(product) * (the input's scale * the weights'). */
static status_t trace_multiply(const node_t *node) {
    for (size_t first = 0; first < 2; first++) {
        const traced_t *left = node_input(node, first), *right = node_input(node, 1 - first);
        if (left->kind == TRACED_INTEGER_PRODUCT && right->kind == TRACED_PRODUCT_SCALE)
            return apply_product_scale(node, left, right->weights.scales);
        if (left->kind == TRACED_INPUT_SCALE && is_as_stored(right))
            *node->output =
                (traced_t){TRACED_PRODUCT_SCALE, .weights.scales = right->weights.values};
    }
    return OK;
}

/* A bias may be added to an integer product before it is scaled. */
static status_t trace_add(const node_t *node) {
    const bool is_first = node_input(node, 0)->kind == TRACED_INTEGER_PRODUCT;
    if (is_first != (node_input(node, 1)->kind == TRACED_INTEGER_PRODUCT))
        *node->output = *node_input(node, !is_first);
    return OK;
}

static const struct {
    const char *name;
    status_t (*trace)(const node_t *node);
} tracers[] = {{"Identity", trace_identity},
               {"Cast", trace_cast},
               {"CastLike", trace_cast},
               {"Transpose", trace_transpose},
               {"DequantizeLinear", trace_dequantize},
               {"ms.DequantizeLinear", trace_dequantize},
               {"Add", trace_add},
               {"Mul", trace_multiply}};

static bool has_subgraph(const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->graph)
            return true;
    return false;
}

/* What the outputs of an operator are if nothing more is known of it. */
static traced_t trace_unknown(const node_t *node) {
    traced_t out = {TRACED_COMPUTED, .computed_by = node->message->op_type};
    const bool takes_values = strcmp(node->name, "Shape") != 0 && strcmp(node->name, "Size") != 0;
    for (size_t i = 0; i < node->message->n_input; i++) {
        const traced_t *input = node_input(node, i);
        const tensor_number_t source = takes_values ? input->weights.values : 0;
        if (!is_constant(input) && input->kind != TRACED_ABSENT)
            return (traced_t){.kind = TRACED_VARIABLE};
        if (source && (!out.weights.values || node_tensor(node, source)->size >
                                                  node_tensor(node, out.weights.values)->size))
            out.weights.values = source;
    }
    return has_subgraph(node->message) ? (traced_t){.kind = TRACED_VARIABLE} : out;
}

static status_t note_reader(const node_t *node) {
    json_auto_t *name = json_from_text(node->name);
    for (size_t i = 0; i < node->message->n_input; i++) {
        const traced_t *input = node_input(node, i);
        if (input->kind == TRACED_STORED &&
            json_object_set_nocheck(node->file->uses.readers,
                                    node_tensor(node, input->weights.values)->name, name) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
    }
    return OK;
}

status_t onnx_trace_node(tensor_file_t *file, const Onnx__Node *message, const traced_t *inputs,
                         traced_t *outputs) {
    if (message->n_output == 0)
        return OK;
    const bool is_standard = !*message->domain || strcmp(message->domain, "ai.onnx") == 0;
    const char *domain = strcmp(message->domain, "com.microsoft") == 0 ? "ms" : message->domain;
    char name[128];
    snprintf(name, sizeof name, "%.60s%s%.60s", is_standard ? "" : domain, is_standard ? "" : ".",
             message->op_type);
    const node_t node = {file, message, name, inputs, outputs};
    TRY(note_reader(&node));
    outputs[0] = trace_unknown(&node);
    for (size_t i = 1; i < message->n_output; i++)
        outputs[i] = outputs[0];
    if (strcmp(name, "DynamicQuantizeLinear") == 0 && message->n_output > 1)
        outputs[1] = (traced_t){.kind = TRACED_INPUT_SCALE};
    for (size_t i = 0; i < COUNT_OF(tracers); i++)
        if (strcmp(name, tracers[i].name) == 0)
            return tracers[i].trace(&node);
    return find_uses(&node);
}
