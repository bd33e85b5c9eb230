/* Reads the three operators as layers, and declines what the kernels cannot compute. */
#include "integrations/onnxruntime/layer.h"

#define CONTRIB "com.microsoft"
#define DECLINE(layer, why, ...) ((layer)->verdict = (why), FAIL(UNAVAILABLE, __VA_ARGS__))

enum {
    MIN_DIMENSION = 16, /* a panel's width; with less, the runtime's exact product is as fast */
    MAX_DIMENSION = INT32_MAX, /* so that no size below overflows */
    MIN_BLOCK_SIZE = 16
};

enum { INPUT_X, INPUT_WEIGHTS, GEMM_ADDEND };
enum { NBITS_SCALES = 2, NBITS_ZERO_POINTS, NBITS_GROUP_INDICES, NBITS_BIAS };

static status_t read_attributes(const node_t *node, const attribute_t *attributes, size_t count,
                                layer_t *layer) {
    const status_t status = node_read_attributes(node, attributes, count);
    if (status == UNAVAILABLE)
        layer->verdict = DECLINED_FORM;
    return status;
}

/* An input that is left out stays absent. */
static status_t read_constant(value_t *value, layer_t *layer, tensor_t *out) {
    if (value && !is_constant(value))
        return DECLINE(layer, DECLINED_VARIABLE, "%s is not a constant initializer",
                       value_name(value));
    return value ? value_read_constant(value, out) : OK;
}

static bool has_layer_type(const layer_t *layer, const tensor_t *tensor) {
    opscope_type type;
    return float_type_of(tensor->type, &type) && type == layer->type;
}

static status_t read_floats_matrix(layer_t *layer) {
    const tensor_t *weights = &layer->weights;
    if (weights->rank != 2 || !has_layer_type(layer, weights))
        return DECLINE(layer, DECLINED_FORM, "its weights are not one matrix of X's type");
    layer->n = (size_t)weights->shape[layer->stores_k_by_n];
    layer->k = (size_t)weights->shape[!layer->stores_k_by_n];
    return OK;
}

static status_t read_matmul(const node_t *node, layer_t *layer) {
    layer->stores_k_by_n = true;
    TRY(read_attributes(node, NULL, 0, layer));
    return read_floats_matrix(layer);
}

/* A constant that is the same for every row is a bias, which the kernels add in their epilogue. */
static status_t read_gemm_addend(value_t *addend, layer_t *layer) {
    tensor_t bias = {0};
    if (is_constant(addend))
        TRY(value_read_constant(addend, &bias));
    const bool is_row = bias.count == 1 || (bias.count == layer->n && bias.rank &&
                                            (size_t)bias.shape[bias.rank - 1] == layer->n);
    if (is_row && bias.rank <= 2 && has_layer_type(layer, &bias))
        layer->bias = bias;
    else
        layer->addend = addend;
    return OK;
}

static status_t read_gemm(const node_t *node, layer_t *layer) {
    int64_t transposes_x = 0, transposes_weights = 0;
    const attribute_t attributes[] = {{"transA", .integer = &transposes_x},
                                      {"transB", .integer = &transposes_weights},
                                      {"alpha", .real = &layer->alpha},
                                      {"beta", .real = &layer->beta}};
    TRY(read_attributes(node, attributes, COUNT_OF(attributes), layer));
    layer->needs_matrix_x = true;
    layer->transposes_x = transposes_x;
    layer->stores_k_by_n = !transposes_weights;
    TRY(read_floats_matrix(layer));
    /* As in BLAS, a beta of 0 hides even a NaN. */
    return layer->beta != 0 ? read_gemm_addend(node->inputs[GEMM_ADDEND], layer) : OK;
}

/* Only the order that the blocks have anyway is supported. */
static status_t check_group_indices(const node_t *node, layer_t *layer) {
    tensor_t indices = {0};
    TRY(read_constant(node->inputs[NBITS_GROUP_INDICES], layer, &indices));
    if (!is_present(&indices))
        return OK;
    bool is_in_order =
        indices.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32 && indices.count >= layer->k;
    for (size_t i = 0; is_in_order && i < layer->k; i++) {
        int32_t block;
        memcpy(&block, (const char *)indices.data + i * sizeof block, sizeof block);
        is_in_order = block == (int64_t)i / layer->block_size;
    }
    return is_in_order ? OK : DECLINE(layer, DECLINED_FORM, "its g_idx reorders the channels");
}

static bool has_nbits_sizes(const layer_t *layer) {
    const size_t bits = (size_t)layer->bits, block = (size_t)layer->block_size;
    const size_t blocks = divide_up(layer->k, block);
    const tensor_t *zeros = &layer->zero_points;
    const bool has_zeros = zeros->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8
                               ? zeros->count == layer->n * divide_up(blocks * bits, 8)
                               : has_layer_type(layer, zeros) && zeros->count == layer->n * blocks;
    return layer->weights.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 &&
           layer->weights.count == layer->n * blocks * (block * bits / 8) &&
           has_layer_type(layer, &layer->scales) && layer->scales.count == layer->n * blocks &&
           (has_zeros || !is_present(zeros)) &&
           (!is_present(&layer->bias) ||
            (has_layer_type(layer, &layer->bias) && layer->bias.count == layer->n));
}

static status_t read_nbits(const node_t *node, layer_t *layer) {
    int64_t n = 0, k = 0;
    layer->bits = 4;
    const attribute_t attributes[] = {{"N", .integer = &n},
                                      {"K", .integer = &k},
                                      {"bits", .integer = &layer->bits},
                                      {"block_size", .integer = &layer->block_size},
                                      {"accuracy_level", .integer = &layer->accuracy_level}};
    TRY(read_attributes(node, attributes, COUNT_OF(attributes), layer));
    const int64_t bits = layer->bits, block = layer->block_size;
    if ((bits != 2 && bits != 4 && bits != 8) || block < MIN_BLOCK_SIZE || block > MAX_DIMENSION ||
        block & (block - 1) || n < 0 || n > MAX_DIMENSION || k < 0 || k > MAX_DIMENSION ||
        node->input_count > MAX_INPUTS)
        return DECLINE(layer, DECLINED_FORM, "its bits, block_size, N, K or inputs are unusual");
    layer->n = (size_t)n;
    layer->k = (size_t)k;
    TRY(read_constant(node->inputs[NBITS_SCALES], layer, &layer->scales));
    TRY(read_constant(node->inputs[NBITS_ZERO_POINTS], layer, &layer->zero_points));
    TRY(read_constant(node->inputs[NBITS_BIAS], layer, &layer->bias));
    if (!has_nbits_sizes(layer))
        return DECLINE(layer, DECLINED_FORM,
                       "its tensors do not have the sizes that N and K imply");
    return check_group_indices(node, layer);
}

/* Those with no reader are listed so that a model that is full of them gets an explanation. */
static const struct known_operator {
    const char *domain, *type;
    status_t (*read)(const node_t *node, layer_t *layer);
    size_t weights_input;
} operators[] = {{"", "MatMul", read_matmul, INPUT_WEIGHTS},
                 {"", "Gemm", read_gemm, INPUT_WEIGHTS},
                 {CONTRIB, "MatMulNBits", read_nbits, INPUT_WEIGHTS},
                 {"", "MatMulInteger", NULL, INPUT_WEIGHTS},
                 {"", "QLinearMatMul", NULL, 3},
                 {CONTRIB, "Attention", NULL, INPUT_WEIGHTS},
                 {CONTRIB, "DynamicQuantizeMatMul", NULL, INPUT_WEIGHTS},
                 {CONTRIB, "FusedGemm", NULL, INPUT_WEIGHTS},
                 {CONTRIB, "FusedMatMul", NULL, INPUT_WEIGHTS},
                 {CONTRIB, "MatMulBnb4", NULL, INPUT_WEIGHTS},
                 {CONTRIB, "MatMulIntegerToFloat", NULL, INPUT_WEIGHTS},
                 {CONTRIB, "QAttention", NULL, INPUT_WEIGHTS}};

static const struct known_operator *operator_of(const node_t *node) {
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (node_is(node, operators[i].domain, operators[i].type))
            return &operators[i];
    return NULL;
}

bool has_weights(const node_t *node) {
    const struct known_operator *known = operator_of(node);
    value_t *weights = known ? node->inputs[known->weights_input] : NULL;
    return weights && (is_constant(weights) || is_variable_weight(weights));
}

status_t layer_read(const node_t *node, layer_t *out) {
    *out =
        (layer_t){.x = node->inputs[INPUT_X], .alpha = 1, .beta = 1, .verdict = DECLINED_FAILURE};
    const struct known_operator *known = operator_of(node);
    if (!known || !known->read)
        return DECLINE(out, DECLINED_OPERATOR, "it is a %s", node->type);
    /* The runtime would drop a constant X along with the weights. */
    if (is_constant(out->x))
        return DECLINE(out, DECLINED_FORM, "both of its operands are constant");
    TRY(read_constant(node->inputs[INPUT_WEIGHTS], out, &out->weights));
    ONNXTensorElementDataType type;
    TRY(value_element_type(out->x, &type));
    if (!float_type_of(type, &out->type))
        return DECLINE(out, DECLINED_FORM, "X is not f32, f16 or bf16");
    TRY(known->read(node, out));
    if (out->n < MIN_DIMENSION || out->k < MIN_DIMENSION)
        return DECLINE(out, DECLINED_SIZE, "its weights are only %zu x %zu", out->n, out->k);
    return OK;
}

/* A normalization is one operator, or else ends in a Mul by its gains and an Add of its biases. */
bool layer_find_input_gains(const layer_t *layer, tensor_t *out) {
    enum { MAX_STEPS = 4 };
    value_t *value = layer->x;
    node_t node;
    for (int step = 0; step < MAX_STEPS && find_producer(value, &node); step++) {
        const bool is_first_constant = is_constant(node.inputs[0]);
        value_t *operand = node.inputs[strncmp(node.type, "Skip", 4) == 0 ? 2 : !is_first_constant];
        opscope_type type;
        if (strstr(node.type, "Normalization") || node_is(&node, "", "Mul"))
            return is_constant(operand) && value_read_constant(operand, out) == OK &&
                   out->count == layer->k && float_type_of(out->type, &type);
        if (!node_is(&node, "", "Reshape") && !node_is(&node, "", "Cast") &&
            !(node_is(&node, "", "Add") && is_constant(operand)))
            return false;
        value = node.inputs[is_first_constant];
    }
    return false;
}

/* A bias of more dimensions could raise Y's rank. */
bool layer_absorb_bias(layer_t *layer, const node_t *node, const node_t *next) {
    if (is_present(&layer->bias) || layer->beta != 1 || !node_is(next, "", "Add"))
        return false;
    value_t *operand = next->inputs[next->inputs[0] == node->output];
    tensor_t bias = {0};
    if (!is_constant(operand) || value_read_constant(operand, &bias) != OK || bias.rank != 1 ||
        bias.count != layer->n || !has_layer_type(layer, &bias))
        return false;
    layer->bias = bias;
    return true;
}
