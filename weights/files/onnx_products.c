/* The operators that multiply by weights or look them up, and which way round each takes them. */
#include <fnmatch.h>
#include <string.h>

#include "weights/files/onnx_node.h"

#define REMEDY "export the model dequantized"

typedef struct weight_operator weight_operator_t;
struct weight_operator {
    const char *names; /* a glob */
    status_t (*find)(const node_t *node, const weight_operator_t *entry);
    /* Which inputs these are. No scale or zero point is ever input 0. */
    size_t weights, scales, zero_points;
    /* A glob for the attributes that are read, or that do not bear on the weights; NULL for all. */
    const char *attributes;
};

static bool matches(const char *glob, const char *name) {
    return fnmatch(glob, name, FNM_EXTMATCH) == 0;
}

status_t add_use(const node_t *node, const weight_use_t *weights, status_t status) {
    weight_uses_t *uses = &node->file->uses;
    TRY(GROW(uses->items, uses->count));
    weight_use_t *use = &uses->items[uses->count++];
    *use = *weights;
    use->output = strndup(node->message->output[0], MAX_TENSOR_NAME_LENGTH);
    use->refusal = status == OK ? NULL : strdup(failure_message());
    return use->output && (use->refusal || status == OK) ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t require_known_attributes(const node_t *node, const weight_operator_t *entry) {
    for (size_t i = 0; entry->attributes && i < node->message->n_attribute; i++) {
        const Onnx__Attribute *attribute = node->message->attribute[i];
        const bool is_off = attribute->has_integer && attribute->integer == 0;
        if (!is_off && (strlen(attribute->name) > MAX_TENSOR_NAME_LENGTH ||
                        !matches(entry->attributes, attribute->name)))
            return FAIL(BAD_INPUT, "%s's attribute %.60s is not supported; export it without that",
                        node->name, attribute->name);
    }
    return OK;
}

/* `index` is 0 if the operator has no such input. */
static status_t take_stored(const node_t *node, size_t index, tensor_number_t *number) {
    const traced_t *input = node_input(node, index);
    if (index == 0 || input->kind == TRACED_ABSENT)
        return OK;
    *number = input->weights.values;
    if (!is_as_stored(input))
        return FAIL(BAD_INPUT, "%s's scales or zero points are computed as the model runs; " REMEDY,
                    node->name);
    return OK;
}

/* Gives the weights in input `index`. `is_k_by_n` is the way round that the operator takes them. */
static status_t take_weights(const node_t *node, const weight_operator_t *entry, size_t index,
                             bool is_k_by_n, weight_use_t *out) {
    const traced_t *input = node_input(node, index);
    const Onnx__Attribute *alpha = onnx_attribute(node->message, "alpha");
    *out = input->weights;
    out->is_transposed ^= is_k_by_n;
    out->multiplier = alpha ? alpha->real : 1;
    if (input->kind == TRACED_COMPUTED)
        return FAIL(BAD_INPUT,
                    "%s takes it by way of %.60s, which is not followed; fold the model's "
                    "constants, as onnxslim does, or " REMEDY,
                    node->name, input->computed_by);
    TRY(require_known_attributes(node, entry));
    if (!entry->zero_points)
        return OK;
    if (out->scales)
        return FAIL(BAD_INPUT, "%s takes codes, and it is dequantized already", node->name);
    out->scale_axis = out->is_transposed;
    TRY(take_stored(node, entry->zero_points, &out->zero_points));
    TRY(take_stored(node, entry->scales, &out->scales));
    return out->scales || !entry->scales
               ? OK
               : FAIL(BAD_INPUT, "%s lacks its scales; export the model again", node->name);
}

/* The tensor that a constant input comes from, if it has two dimensions or more. */
static const stored_tensor_t *source_of(const node_t *node, size_t index) {
    const traced_t *input = node_input(node, index);
    const stored_tensor_t *source = is_constant(input) && input->weights.values
                                        ? node_tensor(node, input->weights.values)
                                        : NULL;
    return source && source->rank >= 2 ? source : NULL;
}

/* An integer product is refused until onnx_operators.c finds the scale that is applied to it. */
static status_t add_product(const node_t *node, const weight_operator_t *entry,
                            const weight_use_t *weights, status_t status) {
    if (status != OK || !entry->zero_points || entry->scales)
        return add_use(node, weights, status);
    *node->output =
        (traced_t){TRACED_INTEGER_PRODUCT, *weights, .pending_use = node->file->uses.count};
    return add_use(
        node, weights,
        FAIL(BAD_INPUT, "no scale is found for the codes that %s takes; " REMEDY, node->name));
}

/* Y = A B. If only A is stored, that is W X, and so A is N x K. A product of two values that are
 * computed from constants has no weights. */
static status_t find_product(const node_t *node, const weight_operator_t *entry) {
    const traced_t *a = node_input(node, 0), *b = node_input(node, entry->weights);
    weight_use_t weights;
    status_t status;
    if (source_of(node, entry->weights) && (b->kind == TRACED_STORED || !is_constant(a)))
        status =
            take_weights(node, entry, entry->weights, !node_integer(node, "transB", 0), &weights);
    else if (source_of(node, 0) && a->kind == TRACED_STORED && !is_constant(b) &&
             matches("@(MatMul|Gemm|ms.Fused*)", node->name))
        status = take_weights(node, entry, 0, node_integer(node, "transA", 0), &weights);
    else
        return OK;
    return add_product(node, entry, &weights, status);
}

static status_t find_convolution(const node_t *node, const weight_operator_t *entry) {
    const stored_tensor_t *kernel = source_of(node, entry->weights);
    bool is_pointwise = kernel && kernel->rank > 2 && node_integer(node, "group", 1) == 1;
    for (size_t i = 2; is_pointwise && i < kernel->rank; i++)
        is_pointwise = kernel->shape[i] == 1;
    if (!is_pointwise)
        return OK;
    weight_use_t weights;
    const status_t status = take_weights(node, entry, entry->weights, false, &weights);
    weights.is_convolution = true;
    return add_product(node, entry, &weights, status);
}

/* A table of integers is one of indices, unless its rows go on to be dequantized. */
static status_t find_table(const node_t *node, const weight_operator_t *entry, size_t index) {
    const stored_tensor_t *table = source_of(node, index);
    const int64_t axis = node_integer(node, "axis", 0);
    if (!table || table->rank != 2 || node_input(node, index)->kind != TRACED_STORED ||
        (axis != 0 && axis != -2))
        return OK;
    weight_use_t weights;
    const status_t status = take_weights(node, entry, index, false, &weights);
    if (weights.scales || dtype_is_float(table->type))
        return add_use(node, &weights, status);
    *node->output = (traced_t){TRACED_GATHERED_CODES, .weights = weights};
    return OK;
}

static status_t find_gathered(const node_t *node, const weight_operator_t *entry) {
    return find_table(node, entry, entry->weights);
}

/* Of words, positions and segments. */
static status_t find_embeddings(const node_t *node, const weight_operator_t *entry) {
    for (size_t i = 0; i < 3; i++)
        TRY(find_table(node, entry, entry->weights + i));
    return OK;
}

static status_t take_nbits(const node_t *node, const weight_operator_t *entry, weight_use_t *out) {
    enum { G_IDX_INPUT = 4 };
    TRY(take_weights(node, entry, entry->weights, false, out));
    out->nbits.is_used = true;
    out->nbits.bits = node_integer(node, "bits", 4);
    out->nbits.n = node_integer(node, "N", 0);
    out->nbits.k = node_integer(node, "K", 0);
    out->block_size = node_integer(node, "block_size", 0);
    return take_stored(node, G_IDX_INPUT, &out->g_idx);
}

static status_t find_nbits(const node_t *node, const weight_operator_t *entry) {
    const traced_t *codes = node_input(node, entry->weights);
    weight_use_t weights;
    if (!is_constant(codes) || !codes->weights.values)
        return OK;
    const status_t status = take_nbits(node, entry, &weights);
    return add_use(node, &weights, status);
}

/* Its weights are the largest of its stored inputs. */
static status_t refuse_operator(const node_t *node, const weight_operator_t *entry) {
    (void)entry;
    weight_use_t weights = {0};
    for (size_t i = 0, largest = 0; i < node->message->n_input; i++) {
        const tensor_number_t number = node_input(node, i)->weights.values;
        if (is_constant(node_input(node, i)) && number &&
            node_tensor(node, number)->size > largest) {
            largest = node_tensor(node, number)->size;
            weights.values = number;
        }
    }
    return add_use(node, &weights,
                   FAIL(BAD_INPUT,
                        "the weights of %s are not supported; export the model with MatMul or "
                        "MatMulNBits in its place",
                        node->name));
}

#define GEMM_ATTRIBUTES "@(alpha|beta|transA|transB|activation*)"

/* The first match counts. */
static const weight_operator_t operators[] = {
    {"@(MatMul|Gemm|ms.@(FusedMatMul?(Activation)|TransposeMatMul|FusedGemm|GemmFastGelu))",
     find_product, 1, 0, 0, GEMM_ATTRIBUTES},
    {"ms.?(Packed)Attention", find_product, 1, 0, 0, NULL},
    {"MatMulInteger", find_product, 1, 0, 3, ""},
    {"@(QLinearMatMul|ms.QGemm)", find_product, 3, 4, 5, GEMM_ATTRIBUTES},
    {"ms.DynamicQuantizeMatMul", find_product, 1, 2, 3, ""},
    {"ms.MatMulIntegerToFloat", find_product, 1, 3, 5, ""},
    {"ms.QAttention", find_product, 1, 4, 7, NULL},
    {"ms.MatMulNBits", find_nbits, 1, 2, 3, "@(K|N|bits|block_size|accuracy_level)"},
    {"@(Conv|ms.FusedConv)", find_convolution, 1, 0, 0, NULL},
    {"ConvInteger", find_convolution, 1, 0, 3, NULL},
    {"QLinearConv", find_convolution, 3, 4, 5, NULL},
    {"Gather", find_gathered, 0, 0, 0, NULL},
    {"ms.EmbedLayerNormalization", find_embeddings, 2, 0, 0, NULL},
    {"ms.@(*MatMul*|*Gemm*|?(Q)MoE?(Packed)|GatherBlockQuantized|QEmbed*|QOrdered*Attention)",
     refuse_operator, 0, 0, 0, NULL}};

status_t find_uses(const node_t *node) {
    bool has_stored_input = false;
    for (size_t i = 0; i < node->message->n_input; i++)
        has_stored_input |= is_constant(node_input(node, i)) && node_input(node, i)->weights.values;
    for (size_t i = 0; has_stored_input && i < COUNT_OF(operators); i++)
        if (matches(operators[i].names, node->name))
            return operators[i].find(node, &operators[i]);
    return OK;
}
