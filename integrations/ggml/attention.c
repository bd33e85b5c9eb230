/* Recognizes the nodes that integrations/attention.c can compute, and runs it on ggml's threads. */
#include "integrations/ggml/attention.h"

#include <stdatomic.h>

#include "integrations/ggml/threads.h"

/* With fewer tokens, ggml takes one row at a time. That is several times slower for each key, but
 * costs nothing for a key that is masked, as most are in a cache of llama.cpp's smallest size. */
enum { GGML_TILE_TOKENS = 64, SMALLEST_CACHE = 256 };

/* A node's first sources are in operand_t's order. CACHE_ROWS, in a cache that sequences share,
 * lists where each sequence's keys are. */
enum { SINKS = MASK + 1, CACHE_ROWS };

static bool find_product(int64_t n, int64_t k, block_product_t *out) {
    const size_t row = (size_t)k * sizeof(ggml_fp16_t), size = (size_t)n * row;
    const kernels_t *kernels = kernels_for(&(struct ggml_tensor){
        .type = GGML_TYPE_F16, .ne = {k, n, 1, 1}, .nb = {sizeof(ggml_fp16_t), row, size, size}});
    if (!kernels || strcmp(kernels->strided.activations, "float") != 0)
        return false;
    *out = (block_product_t){kernels->strided.op, kernels->matrix, kernels->packed_size};
    return true;
}

static void *address_of(const struct ggml_tensor *tensor, size_t i1, size_t i2, size_t i3) {
    return (char *)tensor->data + i1 * tensor->nb[1] + i2 * tensor->nb[2] + i3 * tensor->nb[3];
}

static void *row_at(const void *context, operand_t operand, size_t index, size_t head,
                    size_t sequence) {
    const struct ggml_tensor *node = context;
    if (operand == OUTPUTS)
        return address_of(node, head, index, sequence);
    const struct ggml_tensor *source = node->src[operand], *cache_rows = node->src[CACHE_ROWS];
    if (operand == MASK)
        return address_of(source, index, 0, sequence % (size_t)source->ne[3]);
    if (operand != QUERIES && cache_rows) /* a negative row is padding, which the mask hides */
        index = (size_t)MAX(((const int32_t *)address_of(cache_rows, sequence, 0, 0))[index], 0);
    return address_of(source, index, head,
                      sequence / (size_t)(node->src[QUERIES]->ne[3] / source->ne[3]));
}

static bool has_rows_of(const struct ggml_tensor *tensor, enum ggml_type type, size_t element) {
    return tensor->type == type && tensor->nb[0] == element;
}

/* The parameters are the scale, ALiBi's bias and the cap on scores. */
static bool is_plain_attention(const struct ggml_tensor *node, const float parameters[3]) {
    struct ggml_tensor *const *sources = node->src;
    for (int i = SINKS; i < GGML_MAX_SRC; i++)
        if (sources[i] &&
            (i != CACHE_ROWS || !has_rows_of(sources[i], GGML_TYPE_I32, sizeof(int32_t))))
            return false;
    for (int i = KEYS; i <= MASK; i++)
        if (sources[i] && !has_rows_of(sources[i], GGML_TYPE_F16, sizeof(ggml_fp16_t)))
            return false;
    for (int axis = 1; axis < GGML_MAX_DIMS; axis++)
        if (sources[KEYS]->ne[axis] != sources[VALUES]->ne[axis] || !sources[KEYS]->ne[axis])
            return false;
    return has_rows_of(sources[QUERIES], GGML_TYPE_F32, sizeof(float)) &&
           has_rows_of(node, GGML_TYPE_F32, sizeof(float)) &&
           node->ne[0] % ATTENTION_WIDTH_MULTIPLE == 0 && parameters[1] == 0 &&
           parameters[2] == 0 && (!sources[MASK] || sources[MASK]->ne[2] == 1);
}

static size_t count_keys(const struct ggml_tensor *node) {
    return (size_t)(node->src[CACHE_ROWS] ? node->src[CACHE_ROWS]->ne[0] : node->src[KEYS]->ne[1]);
}

/* Of K and V, over all the sequences. */
static size_t count_heads(const struct ggml_tensor *node) {
    return (size_t)(node->src[KEYS]->ne[2] * node->src[QUERIES]->ne[3]);
}

static size_t count_tokens(const struct ggml_tensor *node) {
    return (size_t)node->src[QUERIES]->ne[1];
}

/* ggml can give each thread a single row, so it is faster unless ours all have an item. */
static bool is_large_enough(const struct ggml_tensor *node, size_t group, size_t threads) {
    const size_t tokens = count_tokens(node);
    const bool gains = tokens >= GGML_TILE_TOKENS ? tokens * group >= ATTENTION_TILE_ROWS
                                                  : count_keys(node) > SMALLEST_CACHE;
    return gains &&
           tokens / divide_up(ATTENTION_MIN_ITEM_ROWS, group) * count_heads(node) >= threads;
}

bool attention_find(const struct ggml_tensor *node, size_t threads, attention_t *out) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT || count_tokens(node) == 1 || !count_heads(node))
        return false;
    const size_t group = (size_t)(node->src[QUERIES]->ne[2] / node->src[KEYS]->ne[2]);
    float parameters[3];
    memcpy(parameters, node->op_params, sizeof parameters);
    if (!group || !is_large_enough(node, group, threads) || !is_plain_attention(node, parameters))
        return false;
    *out = (attention_t){.cache_type = OPSCOPE_F16,
                         .io_type = OPSCOPE_F32,
                         .mask_kind = node->src[MASK] ? ADDITIVE_MASK : NO_MASK,
                         .scale = parameters[0],
                         .sequences = (size_t)node->src[QUERIES]->ne[3],
                         .heads = (size_t)node->src[KEYS]->ne[2],
                         .tokens = count_tokens(node),
                         .key_count = count_keys(node),
                         .group = group,
                         .row_at = row_at,
                         .context = node,
                         .exponentiate = host.ggml_vec_soft_max_f32};
    return find_product(ATTENTION_BLOCK_KEYS, node->src[KEYS]->ne[0], &out->keys) &&
           find_product(node->src[VALUES]->ne[0], ATTENTION_BLOCK_KEYS, &out->values);
}

/* A flag for failure follows the threads' slices. */
size_t attention_work_size(const attention_t *attention, size_t threads) {
    return size_of_slices(attention_scratch_size(attention), threads) + sizeof(atomic_bool);
}

bool attention_compute(const attention_t *attention, const struct ggml_compute_params *params) {
    const size_t threads = (size_t)params->nth, size = attention_scratch_size(attention);
    atomic_bool *has_failed =
        (atomic_bool *)((char *)params->wdata + size_of_slices(size, threads));
    if (params->ith == 0)
        *has_failed = false;
    begin_claims(params);

    const size_t count = attention_item_count(attention, threads);
    for (size_t i = (size_t)params->ith; i < count; i = claim_item(params))
        if (!attention_run_item(attention, threads, i, slice_of(params, size)))
            *has_failed = true;
    host.ggml_barrier(params->threadpool);
    if (!*has_failed)
        return true;
    host.ggml_barrier(params->threadpool); /* ggml is about to overwrite the flag */
    return false;
}
