/* softmax(scale Q K^T + mask) V, with an online softmax:
 *
 *     for each item: some tokens, of one head of K and V        threads claim these
 *         for each block of keys                                packed once, if any token sees it
 *             for each tile of the tokens that see it           with all their query heads as rows
 *                 scores = Q K^T;  weights = exp(scores + mask - max);  outputs += weights V
 *         divide the outputs by the sums of their weights
 *
 * All arithmetic is f32, as in ggml's own code for batches. */
#include "integrations/ggml/attention.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>

#include "base/simd.h"
#include "integrations/ggml/threads.h"
#include "libpack/opscope_pack.h"

enum {
    BLOCK_KEYS = 64,
    TILE_ROWS = 128,
    SQUARE = 8,             /* V is transposed in squares of this side */
    MIN_ITEM_ROWS = 16,     /* fewer do not repay packing K and V */
    ITEM_BYTES = 512 << 10, /* of queries and outputs, which are to stay in L2 */
    ITEMS_PER_THREAD = 3,
    F16_MINUS_INFINITY = 0xfc00
};

/* With fewer tokens, ggml takes one row at a time. That is several times slower for each key, but
 * costs nothing for a key that is masked, as most are in a cache of llama.cpp's smallest size. */
enum { GGML_TILE_TOKENS = 64, SMALLEST_CACHE = 256 };

/* CACHE_ROWS, in a cache that sequences share, lists where each sequence's keys are. */
enum { QUERIES, KEYS, VALUES, MASK, SINKS, CACHE_ROWS };

static const kernels_t *f16_kernels(int64_t n, int64_t k) {
    const size_t row = (size_t)k * sizeof(ggml_fp16_t), size = (size_t)n * row;
    return kernels_for(&(struct ggml_tensor){
        .type = GGML_TYPE_F16, .ne = {k, n, 1, 1}, .nb = {sizeof(ggml_fp16_t), row, size, size}});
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
           has_rows_of(node, GGML_TYPE_F32, sizeof(float)) && node->ne[0] % SQUARE == 0 &&
           parameters[1] == 0 && parameters[2] == 0 &&
           (!sources[MASK] || sources[MASK]->ne[2] == 1);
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
    const bool gains = tokens >= GGML_TILE_TOKENS ? tokens * group >= TILE_ROWS
                                                  : count_keys(node) > SMALLEST_CACHE;
    return gains && tokens / divide_up(MIN_ITEM_ROWS, group) * count_heads(node) >= threads;
}

bool attention_find(const struct ggml_tensor *node, size_t threads, attention_t *out) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT || count_tokens(node) == 1 || !count_heads(node))
        return false;
    const size_t group = (size_t)(node->src[QUERIES]->ne[2] / node->src[KEYS]->ne[2]);
    float parameters[3];
    memcpy(parameters, node->op_params, sizeof parameters);
    if (!group || !is_large_enough(node, group, threads) || !is_plain_attention(node, parameters))
        return false;
    *out = (attention_t){.node = node,
                         .keys = f16_kernels(BLOCK_KEYS, node->src[KEYS]->ne[0]),
                         .values = f16_kernels(node->src[VALUES]->ne[0], BLOCK_KEYS),
                         .scale = parameters[0],
                         .group = group};
    return out->keys && out->values && strcmp(out->keys->strided.activations, "float") == 0 &&
           strcmp(out->values->strided.activations, "float") == 0;
}

static size_t key_width(const attention_t *attention) {
    return attention->keys->matrix.cols;
}

static size_t value_width(const attention_t *attention) {
    return attention->values->matrix.rows;
}

static size_t tile_tokens(const attention_t *attention) {
    return MAX(TILE_ROWS / attention->group, 1);
}

static size_t max_item_tokens(const attention_t *attention) {
    const size_t token_bytes =
        attention->group * (key_width(attention) + value_width(attention)) * sizeof(float);
    return MAX(ITEM_BYTES / token_bytes, tile_tokens(attention));
}

/* Each item packs K and V for itself, so they are as long as keeps the threads busy. */
static size_t item_tokens(const attention_t *attention, size_t threads) {
    const size_t tokens = count_tokens(attention->node), heads = count_heads(attention->node);
    const size_t for_balance = threads > 1 ? divide_up(threads * ITEMS_PER_THREAD, heads) : 1;
    const size_t for_threads =
        MAX(divide_up(threads, heads), MIN(for_balance, tokens / tile_tokens(attention)));
    return divide_up(tokens, MAX(for_threads, divide_up(tokens, max_item_tokens(attention))));
}

/* One thread's. A row is one query head of one token. */
typedef struct {
    float *queries, *outputs, *maxima, *sums; /* of the item's rows */
    float *scores, *mask;                     /* of the tile's rows, and of one token */
    ggml_fp16_t *plain_block;
    void *packed_keys, *packed_values, *workspace;
    size_t size;
} scratch_t;

static void *take(uintptr_t start, scratch_t *scratch, size_t size) {
    const uintptr_t address = start + scratch->size;
    scratch->size += round_up(size, SLICE_ALIGNMENT);
    return (void *)address;
}

static scratch_t place_scratch(const attention_t *attention, uintptr_t start) {
    const size_t rows = max_item_tokens(attention) * attention->group;
    const size_t tile_rows = tile_tokens(attention) * attention->group;
    const size_t width = MAX(key_width(attention), value_width(attention));
    scratch_t out = {0};
    out.queries = take(start, &out, rows * key_width(attention) * sizeof(float));
    out.outputs = take(start, &out, rows * value_width(attention) * sizeof(float));
    out.maxima = take(start, &out, rows * sizeof(float));
    out.sums = take(start, &out, rows * sizeof(float));
    out.scores = take(start, &out, tile_rows * BLOCK_KEYS * sizeof(float));
    out.mask = take(start, &out, BLOCK_KEYS * sizeof(float));
    out.plain_block = take(start, &out, BLOCK_KEYS * width * sizeof(ggml_fp16_t));
    out.packed_keys = take(start, &out, attention->keys->packed_size);
    out.packed_values = take(start, &out, attention->values->packed_size);
    out.workspace = take(start, &out,
                         MAX(opscope_workspace_size(attention->keys->strided.op, tile_rows),
                             opscope_workspace_size(attention->values->strided.op, tile_rows)));
    return out;
}

/* A flag for failure follows the threads' slices. */
size_t attention_work_size(const attention_t *attention, size_t threads) {
    return size_of_slices(place_scratch(attention, 0).size, threads) + sizeof(atomic_bool);
}

typedef struct {
    size_t first, count;
} range_t;

typedef struct {
    const attention_t *attention;
    scratch_t scratch;
    size_t head, sequence; /* the head is of K and V */
    range_t tokens;
} item_t;

static char *row_at(const struct ggml_tensor *tensor, size_t i1, size_t i2, size_t i3) {
    return (char *)tensor->data + i1 * tensor->nb[1] + i2 * tensor->nb[2] + i3 * tensor->nb[3];
}

static const ggml_fp16_t *cache_row(const item_t *item, int source, size_t key) {
    struct ggml_tensor *const *sources = item->attention->node->src;
    if (sources[CACHE_ROWS]) /* a negative row is padding, which the mask hides */
        key = (size_t)MAX(((const int32_t *)row_at(sources[CACHE_ROWS], item->sequence, 0, 0))[key],
                          0);
    const size_t sequence =
        item->sequence / (size_t)(sources[QUERIES]->ne[3] / sources[source]->ne[3]);
    return (const ggml_fp16_t *)row_at(sources[source], key, item->head, sequence);
}

/* NULL if the node has no mask. */
static const ggml_fp16_t *mask_row(const item_t *item, size_t token) {
    const struct ggml_tensor *mask = item->attention->node->src[MASK];
    return mask ? (const ggml_fp16_t *)row_at(mask, token, 0, item->sequence % (size_t)mask->ne[3])
                : NULL;
}

VECTORIZED static bool sees_keys(const item_t *item, size_t token, range_t keys) {
    const ggml_fp16_t *mask = mask_row(item, token);
    ggml_fp16_t differences = !mask;
    for (size_t i = keys.first; mask && i < keys.first + keys.count; i++)
        differences |= mask[i] ^ F16_MINUS_INFINITY;
    return differences;
}

/* Takes the next tile of successive tokens that see any of the keys, from the front of `tokens`. */
static range_t next_tile(const item_t *item, range_t keys, range_t *tokens) {
    const size_t end = tokens->first + tokens->count;
    range_t tile = {tokens->first, 0};
    while (tile.first < end && !sees_keys(item, tile.first, keys))
        tile.first++;
    while (tile.count < tile_tokens(item->attention) && tile.first + tile.count < end &&
           sees_keys(item, tile.first + tile.count, keys))
        tile.count++;
    *tokens = (range_t){tile.first + tile.count, end - tile.first - tile.count};
    return tile;
}

static bool pack_plain_block(const item_t *item, const kernels_t *kernels, void *packed) {
    opscope_matrix matrix = kernels->matrix;
    matrix.weights = packed;
    return opscope_matrix_from_ggml(&matrix, "f16", item->scratch.plain_block, NULL) == OPSCOPE_OK;
}

/* Eight channels of eight keys, from `channel` on. Three perfect shuffles transpose them. */
INLINE void transpose_square(const ggml_fp16_t *const *rows, size_t channel, ggml_fp16_t *out) {
    typedef ggml_fp16_t halves_t __attribute__((vector_size(SQUARE * sizeof(ggml_fp16_t))));
    halves_t rounds[4][SQUARE];
    for (int i = 0; i < SQUARE; i++)
        memcpy(&rounds[0][i], rows[i] + channel, sizeof(halves_t));
#pragma GCC unroll 12
    for (size_t step = 0; step < 12; step++) {
        const size_t round = step / 4, i = step % 4;
        const halves_t a = rounds[round][i], b = rounds[round][i + 4];
        rounds[round + 1][2 * i] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        rounds[round + 1][2 * i + 1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    }
    for (size_t i = 0; i < SQUARE; i++)
        memcpy(out + (channel + i) * BLOCK_KEYS, &rounds[3][i], sizeof(halves_t));
}

/* K's rows are the output channels of one product, and V's columns those of the other. A short
 * block repeats its last key, which read_mask() hides. */
static bool pack_block(const item_t *item, range_t keys) {
    const attention_t *attention = item->attention;
    ggml_fp16_t *plain = item->scratch.plain_block;
    const ggml_fp16_t *values[BLOCK_KEYS];
    for (size_t i = 0; i < BLOCK_KEYS; i++) {
        const size_t key = keys.first + MIN(i, keys.count - 1);
        memcpy(plain + i * key_width(attention), cache_row(item, KEYS, key),
               key_width(attention) * sizeof *plain);
        values[i] = cache_row(item, VALUES, key);
    }
    if (!pack_plain_block(item, attention->keys, item->scratch.packed_keys))
        return false;
    for (size_t i = 0; i < BLOCK_KEYS; i += SQUARE)
        for (size_t channel = 0; channel < value_width(attention); channel += SQUARE)
            transpose_square(values + i, channel, plain + i);
    return pack_plain_block(item, attention->values, item->scratch.packed_values);
}

static void read_mask(const item_t *item, size_t token, range_t keys) {
    const ggml_fp16_t *mask = mask_row(item, token);
    float *out = item->scratch.mask;
    if (mask)
        host.ggml_cpu_fp16_to_fp32(mask + keys.first, out, (int64_t)keys.count);
    else
        memset(out, 0, keys.count * sizeof *out);
    for (size_t i = keys.count; i < BLOCK_KEYS; i++)
        out[i] = -INFINITY;
}

/* Returns the largest of the sums and `maximum`. */
VECTORIZED static float add_mask(float *scores, const float *mask, float maximum) {
    float_lanes_t maxima[2] = {lanes_broadcast(maximum), lanes_broadcast(maximum)};
    for (size_t i = 0; i < BLOCK_KEYS / LANE_COUNT; i++) {
        const float_lanes_t sum = lanes_load(scores + i * LANE_COUNT, LANE_COUNT) +
                                  lanes_load(mask + i * LANE_COUNT, LANE_COUNT);
        memcpy(scores + i * LANE_COUNT, &sum, sizeof sum);
        maxima[i % 2] = lanes_max(sum, maxima[i % 2]);
    }
    const float_lanes_t both = lanes_max(maxima[0], maxima[1]);
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        maximum = MAX(both[lane], maximum);
    return maximum;
}

VECTORIZED static void scale_row(const float *values, size_t count, float factor, float *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = values[i] * factor;
}

/* Turns a row's scores into weights, relative to its largest score so far. */
static void weigh_scores(const item_t *item, size_t row, float *scores) {
    const scratch_t *scratch = &item->scratch;
    const size_t width = value_width(item->attention);
    const float maximum = add_mask(scores, scratch->mask, scratch->maxima[row]);
    if (maximum > scratch->maxima[row] && scratch->sums[row] != 0) {
        const float factor = expf(scratch->maxima[row] - maximum);
        scale_row(scratch->outputs + row * width, width, factor, scratch->outputs + row * width);
        scratch->sums[row] *= factor;
    }
    scratch->maxima[row] = maximum;
    scratch->sums[row] += (float)host.ggml_vec_soft_max_f32(BLOCK_KEYS, scores, scores, maximum);
}

static void multiply(const kernels_t *kernels, opscope_args args) {
    args.size = sizeof args;
    if (opscope_matmul(kernels->strided.op, &args) != OPSCOPE_OK)
        HOST_ABORT("attention: %s", opscope_last_error());
}

static void attend_tile(const item_t *item, range_t tile, range_t keys) {
    const attention_t *attention = item->attention;
    const scratch_t *scratch = &item->scratch;
    const size_t group = attention->group;
    const size_t first_row = (tile.first - item->tokens.first) * group, rows = tile.count * group;
    multiply(attention->keys,
             (opscope_args){.m = rows,
                            .x.pointer = scratch->queries + first_row * key_width(attention),
                            .y.pointer = scratch->scores,
                            .workspace.pointer = scratch->workspace,
                            .weights = scratch->packed_keys});
    for (size_t row = 0; row < rows; row++) {
        if (row % group == 0)
            read_mask(item, tile.first + row / group, keys);
        weigh_scores(item, first_row + row, scratch->scores + row * BLOCK_KEYS);
    }
    multiply(attention->values,
             (opscope_args){.m = rows,
                            .x.pointer = scratch->scores,
                            .y.pointer = scratch->outputs + first_row * value_width(attention),
                            .workspace.pointer = scratch->workspace,
                            .accumulate = true,
                            .weights = scratch->packed_values});
}

/* The maxima start finite, so that a score of minus infinity always weighs nothing. */
static void begin_rows(const item_t *item) {
    const attention_t *attention = item->attention;
    const size_t group = attention->group, rows = item->tokens.count * group;
    for (size_t row = 0; row < rows; row++) {
        const char *query = row_at(attention->node->src[QUERIES], item->tokens.first + row / group,
                                   item->head * group + row % group, item->sequence);
        scale_row((const float *)query, key_width(attention), attention->scale,
                  item->scratch.queries + row * key_width(attention));
        item->scratch.maxima[row] = -FLT_MAX;
        item->scratch.sums[row] = 0;
    }
    memset(item->scratch.outputs, 0, rows * value_width(attention) * sizeof(float));
}

/* A token that sees no key gets zeros. */
static void finish_rows(const item_t *item) {
    const attention_t *attention = item->attention;
    const size_t group = attention->group, width = value_width(attention);
    for (size_t row = 0; row < item->tokens.count * group; row++) {
        const float sum = item->scratch.sums[row];
        char *output = row_at(attention->node, item->head * group + row % group,
                              item->tokens.first + row / group, item->sequence);
        scale_row(item->scratch.outputs + row * width, width, sum == 0 ? 0 : 1 / sum,
                  (float *)output);
    }
}

static bool attend(const item_t *item) {
    const size_t key_count = count_keys(item->attention->node);
    begin_rows(item);
    for (size_t first = 0; first < key_count; first += BLOCK_KEYS) {
        const range_t keys = {first, MIN(key_count - first, BLOCK_KEYS)};
        range_t tokens = item->tokens, tile = next_tile(item, keys, &tokens);
        if (tile.count && !pack_block(item, keys))
            return false;
        for (; tile.count; tile = next_tile(item, keys, &tokens))
            attend_tile(item, tile, keys);
    }
    finish_rows(item);
    return true;
}

/* Later tokens see more keys, so their items go first. */
bool attention_compute(const attention_t *attention, const struct ggml_compute_params *params) {
    const size_t threads = (size_t)params->nth, size = place_scratch(attention, 0).size;
    atomic_bool *has_failed =
        (atomic_bool *)((char *)params->wdata + size_of_slices(size, threads));
    if (params->ith == 0)
        *has_failed = false;
    begin_claims(params);

    const size_t tokens = count_tokens(attention->node), length = item_tokens(attention, threads);
    const size_t heads = count_heads(attention->node), runs = divide_up(tokens, length);
    const size_t sequence_heads = (size_t)attention->node->src[KEYS]->ne[2];
    item_t item = {.attention = attention,
                   .scratch = place_scratch(attention, (uintptr_t)slice_of(params, size))};
    for (size_t i = (size_t)params->ith; i < runs * heads; i = claim_item(params)) {
        const size_t first = (runs - 1 - i / heads) * length;
        item.tokens = (range_t){first, MIN(tokens - first, length)};
        item.head = i % heads % sequence_heads;
        item.sequence = i % heads / sequence_heads;
        if (!attend(&item))
            *has_failed = true;
    }
    host.ggml_barrier(params->threadpool);
    if (!*has_failed)
        return true;
    host.ggml_barrier(params->threadpool); /* ggml is about to overwrite the flag */
    return false;
}
