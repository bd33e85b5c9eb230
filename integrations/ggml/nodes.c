/* Decides which weights the plug-in takes, and which of their nodes it computes. */
#include "integrations/ggml/nodes.h"

#include "integrations/ggml/attention.h"
#include "integrations/ggml/buffer.h"
#include "integrations/ggml/product.h"
#include "integrations/ggml/summary.h"
#include "integrations/pages.h"

/* With fewer channels, so much of a tile is padding that ggml is faster. */
enum { MIN_QUANTIZED_CHANNELS = 16, MIN_FLOAT_CHANNELS = 64 };

static bool is_product(const struct ggml_tensor *node) {
    return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
}

/* ggml can run a model that is larger than memory, from its mapped file, but packed weights cannot
 * be read again from there. A quarter is left for that, and for the context. */
static bool fits_in_memory(size_t taken_bytes, size_t size) {
    static _Thread_local size_t budget;
    if (!taken_bytes)
        budget = pages_available() / 4 * 3;
    return taken_bytes + size <= budget;
}

static verdict_t judge(const struct ggml_tensor *node, size_t taken_bytes) {
    const kernels_t *kernels = kernels_for(node->src[0]);
    if (!kernels)
        return DECLINED_TYPE;
    const bool is_quantized = host.ggml_is_quantized(node->src[0]->type);
    if (kernels->matrix.rows < (is_quantized ? MIN_QUANTIZED_CHANNELS : MIN_FLOAT_CHANNELS))
        return DECLINED_SHAPE;
    product_t product;
    if (!product_describe(node, kernels, NULL, &product))
        return DECLINED_USE;
    return fits_in_memory(taken_bytes, kernels->packed_size) ? TAKEN : DECLINED_MEMORY;
}

static bool takes_weight(const struct ggml_tensor *node) {
    if (!is_product(node) || !is_in_our_buffer(node->src[0]))
        return false;
    const verdict_t verdict = judge(node, summary_offer(node->src[0]));
    summary_count(node->src[0], verdict);
    return verdict == TAKEN;
}

/* What ggml would say if the weights were in its own memory. */
static bool ggml_supports(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    struct ggml_tensor copy = *node, sources[GGML_MAX_SRC];
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (is_in_our_buffer(node->src[i])) {
            sources[i] = *node->src[i];
            sources[i].buffer = NULL;
            copy.src[i] = &sources[i];
        }
    return host.ggml_backend_dev_supports_op(device, &copy);
}

/* llama.cpp offers a weight by asking about a typical node, with the weight in an empty buffer. It
 * also measures whole graphs on an empty buffer, but marks that one as holding weights. */
bool node_is_supported(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        if (!is_in_our_buffer(node->src[i]) || node->src[i]->buffer->size)
            continue;
        if (node->src[i]->buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
            return takes_weight(node);
        summary_reset();
    }
    return ggml_supports(device, node);
}

/* The weight of a node that our kernels can compute once it is packed; otherwise NULL. */
static weight_t *find_product(const struct ggml_tensor *node, product_t *product) {
    weight_t *weight = is_product(node) ? weight_of(node->src[0]) : NULL;
    const bool is_ours = weight && weight->kernels && !node->src[0]->view_src &&
                         product_describe(node, weight->kernels, weight->packed, product);
    return is_ours ? weight : NULL;
}

static _Thread_local bool is_asking_ggml;

/* ggml may compute a node after all, as when a weight loses its packed form after planning. */
static size_t or_ggmls_work_size(size_t ours, int threads, const struct ggml_tensor *node) {
    struct ggml_tensor *nodes[] = {(struct ggml_tensor *)node};
    const struct ggml_cgraph graph = {.size = 1, .n_nodes = 1, .nodes = nodes};
    is_asking_ggml = true;
    const size_t ggmls = host.ggml_graph_plan(&graph, threads, NULL).work_size;
    is_asking_ggml = false;
    return MAX(ours, ggmls);
}

static bool touches_no_values(const struct ggml_tensor *node) {
    return node->op == GGML_OP_NONE || node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE ||
           node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE;
}

static void lend(const struct ggml_tensor *tensor, const struct ggml_tensor *node) {
    weight_t *weight = weight_of(tensor);
    if (!weight)
        return;
    if (!weight->keeps_plain)
        host.ggml_log_internal(GGML_LOG_LEVEL_DEBUG, "opscope: unpacking %s for ggml's %s\n",
                               tensor->name, host.ggml_op_name(node->op));
    weight_lend(weight, tensor == node);
}

bool node_plan(int threads, const struct ggml_tensor *node, size_t *work_size) {
    if (touches_no_values(node) || is_asking_ggml)
        return false;
    product_t product;
    weight_t *weight = find_product(node, &product);
    for (int i = weight ? 1 : 0; i < GGML_MAX_SRC; i++)
        lend(node->src[i], node);
    lend(node, node); /* an operation in place writes to a view */
    attention_t attention;
    /* The graph may run on fewer threads than it is planned for. */
    if (attention_find(node, 1, &attention)) {
        *work_size =
            or_ggmls_work_size(attention_work_size(&attention, (size_t)threads), threads, node);
        return true;
    }
    if (!weight) {
        if (is_product(node))
            summary_print_if_none_taken();
        return false;
    }
    weight_prepare(weight);
    *work_size = or_ggmls_work_size(product_work_size(&product, (size_t)threads), threads, node);
    return true;
}

bool node_compute(const struct ggml_compute_params *params, const struct ggml_tensor *node) {
    attention_t attention;
    if (attention_find(node, (size_t)params->nth, &attention))
        return attention_compute(&attention, params);
    product_t product;
    const weight_t *weight = find_product(node, &product);
    if (!weight || !weight->is_packed)
        return false;
    product_compute(&product, params);
    return true;
}
