/* An online softmax:
 *
 *     for each item: some tokens, of one head of K and V        threads claim these
 *         for each block of keys                                packed once, if any token sees it
 *             for each tile of the tokens that see it           with all their query heads as rows
 *                 scores = Q K^T;  weights = exp(scores + mask - max);  outputs += weights V
 *         divide the outputs by the sums of their weights
 *
 * All arithmetic is f32, except that the bf16 kernels round the weights to bf16. */
#include "integrations/attention.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "base/simd.h"
#include "libpack/opscope_pack.h"
#include "weights/formats/half.h"

enum {
    BLOCK_KEYS = ATTENTION_BLOCK_KEYS,
    SQUARE = ATTENTION_WIDTH_MULTIPLE, /* V is transposed in squares of this side */
    ITEM_BYTES = 512 << 10,            /* of queries and outputs, which are to stay in L2 */
    ITEMS_PER_THREAD = 3,
    ALIGNMENT = 64
};

static size_t key_width(const attention_t *attention) {
    return attention->keys.matrix.cols;
}

static size_t value_width(const attention_t *attention) {
    return attention->values.matrix.rows;
}

static size_t cache_element_bytes(const attention_t *attention) {
    return attention->cache_type == OPSCOPE_F32 ? 4 : 2;
}

static size_t tile_tokens(const attention_t *attention) {
    return max_size(ATTENTION_TILE_ROWS / attention->group, 1);
}

static size_t max_item_tokens(const attention_t *attention) {
    const size_t token_bytes =
        attention->group * (key_width(attention) + value_width(attention)) * sizeof(float);
    return min_size(max_size(ITEM_BYTES / token_bytes, tile_tokens(attention)), attention->tokens);
}

/* Each item packs K and V for itself, so they are as long as keeps the threads busy. */
static size_t item_tokens(const attention_t *attention, size_t threads) {
    const size_t tokens = attention->tokens, heads = attention->heads * attention->sequences;
    const size_t for_balance = threads > 1 ? divide_up(threads * ITEMS_PER_THREAD, heads) : 1;
    const size_t for_threads =
        max_size(divide_up(threads, heads), min_size(for_balance, tokens / tile_tokens(attention)));
    return divide_up(tokens, max_size(for_threads, divide_up(tokens, max_item_tokens(attention))));
}

size_t attention_item_count(const attention_t *attention, size_t threads) {
    return divide_up(attention->tokens, item_tokens(attention, threads)) * attention->heads *
           attention->sequences;
}

/* One thread's. */
typedef struct {
    float *queries, *outputs, *maxima, *sums; /* of the item's rows */
    float *scores, *mask;                     /* of the tile's rows, and of one token */
    void *plain_block, *packed_keys, *packed_values, *workspace;
    size_t size;
} scratch_t;

static void *take(uintptr_t start, scratch_t *scratch, size_t size) {
    const uintptr_t address = start + scratch->size;
    scratch->size += round_up(size, ALIGNMENT);
    return (void *)address;
}

static scratch_t place_scratch(const attention_t *attention, uintptr_t start) {
    const size_t rows = max_item_tokens(attention) * attention->group;
    const size_t tile_rows = tile_tokens(attention) * attention->group;
    const size_t width = max_size(key_width(attention), value_width(attention));
    scratch_t out = {0};
    out.queries = take(start, &out, rows * key_width(attention) * sizeof(float));
    out.outputs = take(start, &out, rows * value_width(attention) * sizeof(float));
    out.maxima = take(start, &out, rows * sizeof(float));
    out.sums = take(start, &out, rows * sizeof(float));
    out.scores = take(start, &out, tile_rows * BLOCK_KEYS * sizeof(float));
    out.mask = take(start, &out, BLOCK_KEYS * sizeof(float));
    out.plain_block = take(start, &out, BLOCK_KEYS * width * cache_element_bytes(attention));
    out.packed_keys = take(start, &out, attention->keys.packed_size);
    out.packed_values = take(start, &out, attention->values.packed_size);
    out.workspace = take(start, &out,
                         max_size(opscope_workspace_size(attention->keys.op, tile_rows),
                                  opscope_workspace_size(attention->values.op, tile_rows)));
    return out;
}

size_t attention_scratch_size(const attention_t *attention) {
    return place_scratch(attention, 0).size;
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

static const void *cache_row(const item_t *item, operand_t operand, size_t key) {
    const attention_t *attention = item->attention;
    return attention->row_at(attention->context, operand, key, item->head, item->sequence);
}

/* Of the queries or the outputs. `row` counts from the item's first. */
static void *item_row(const item_t *item, operand_t operand, size_t row) {
    const attention_t *attention = item->attention;
    return attention->row_at(
        attention->context, operand, item->tokens.first + row / attention->group,
        item->head * attention->group + row % attention->group, item->sequence);
}

static const char *mask_at(const item_t *item, size_t token, size_t key) {
    const attention_t *attention = item->attention;
    const char *row = attention->row_at(attention->context, MASK, token, 0, item->sequence);
    return row + key * (attention->mask_kind == BOOLEAN_MASK ? 1 : cache_element_bytes(attention));
}

VECTORIZED static void widen(opscope_type type, const void *row, size_t count, float *out) {
    const uint16_t *halves = row;
    if (type == OPSCOPE_F32)
        memcpy(out, row, count * sizeof *out);
    for (size_t i = 0; type == OPSCOPE_F16 && i < count; i++)
        out[i] = f16_to_float(halves[i]);
    for (size_t i = 0; type == OPSCOPE_BF16 && i < count; i++)
        out[i] = bf16_to_float(halves[i]);
}

VECTORIZED static void store_scaled(opscope_type type, const float *values, size_t count,
                                    float factor, void *row) {
    for (size_t i = 0; type == OPSCOPE_F32 && i < count; i++)
        ((float *)row)[i] = values[i] * factor;
    for (size_t i = 0; type == OPSCOPE_F16 && i < count; i++)
        ((uint16_t *)row)[i] = f16_from_float(values[i] * factor);
    for (size_t i = 0; type == OPSCOPE_BF16 && i < count; i++)
        ((uint16_t *)row)[i] = bf16_from_float(values[i] * factor);
}

VECTORIZED static bool sees_keys(const item_t *item, size_t token, range_t keys) {
    const mask_kind_t kind = item->attention->mask_kind;
    const opscope_type type = item->attention->cache_type;
    if (kind == NO_MASK || kind == CAUSAL_MASK)
        return kind == NO_MASK || keys.first <= token;
    const void *mask = mask_at(item, token, keys.first);
    const uint16_t minus_infinity = type == OPSCOPE_F16 ? 0xfc00 : 0xff80;
    int seen = 0;
    if (kind == BOOLEAN_MASK)
        for (size_t i = 0; i < keys.count; i++)
            seen |= ((const uint8_t *)mask)[i];
    else if (type == OPSCOPE_F32)
        for (size_t i = 0; i < keys.count; i++)
            seen |= ((const float *)mask)[i] != -INFINITY;
    else
        for (size_t i = 0; i < keys.count; i++)
            seen |= ((const uint16_t *)mask)[i] ^ minus_infinity;
    return seen;
}

/* Whether the tile's tokens all have the same mask for these keys. */
static bool has_uniform_mask(const item_t *item, range_t tile, range_t keys) {
    const mask_kind_t kind = item->attention->mask_kind;
    if (kind == NO_MASK || kind == CAUSAL_MASK)
        return kind == NO_MASK || keys.first + keys.count <= tile.first + 1;
    return mask_at(item, tile.first, 0) == mask_at(item, tile.first + tile.count - 1, 0);
}

/* Takes the next tile of successive tokens that see any of the keys, from the front of `tokens`. */
static range_t next_tile(const item_t *item, range_t keys, range_t *tokens) {
    const size_t end = tokens->first + tokens->count;
    range_t tile = {tokens->first, 0};
    while (tile.first < end && !sees_keys(item, tile.first, keys))
        tile.first++;
    const range_t longest = {tile.first, min_size(tile_tokens(item->attention), end - tile.first)};
    if (longest.count && has_uniform_mask(item, longest, keys))
        tile = longest;
    while (tile.count < longest.count && sees_keys(item, tile.first + tile.count, keys))
        tile.count++;
    *tokens = (range_t){tile.first + tile.count, end - tile.first - tile.count};
    return tile;
}

static bool pack_plain_block(const item_t *item, const block_product_t *product, void *packed) {
    opscope_matrix matrix = product->matrix;
    matrix.weights = packed;
    return opscope_matrix_from_ggml(&matrix, matrix.storage, item->scratch.plain_block, NULL) ==
           OPSCOPE_OK;
}

/* Eight channels of eight keys, from `channel` on. Three perfect shuffles transpose them. */
INLINE void transpose_square(const void *const *rows, size_t channel, uint16_t *out) {
    typedef uint16_t halves_t __attribute__((vector_size(SQUARE * sizeof(uint16_t))));
    halves_t rounds[4][SQUARE];
    for (int i = 0; i < SQUARE; i++)
        memcpy(&rounds[0][i], (const uint16_t *)rows[i] + channel, sizeof(halves_t));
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

static void transpose_values(const attention_t *attention, const void *const *rows, void *out) {
    const size_t width = value_width(attention);
    for (size_t i = 0; i < BLOCK_KEYS; i += SQUARE)
        if (attention->cache_type == OPSCOPE_F32)
            for (size_t channel = 0; channel < width; channel++)
                for (size_t key = i; key < i + SQUARE; key++)
                    ((float *)out)[channel * BLOCK_KEYS + key] =
                        ((const float *)rows[key])[channel];
        else
            for (size_t channel = 0; channel < width; channel += SQUARE)
                transpose_square(rows + i, channel, (uint16_t *)out + i);
}

/* K's rows are the output channels of one product, and V's columns those of the other. A short
 * block repeats its last key, which read_mask() hides. */
static bool pack_block(const item_t *item, range_t keys) {
    const attention_t *attention = item->attention;
    const size_t key_bytes = key_width(attention) * cache_element_bytes(attention);
    char *plain = item->scratch.plain_block;
    const void *values[BLOCK_KEYS];
    for (size_t i = 0; i < BLOCK_KEYS; i++) {
        const size_t key = keys.first + min_size(i, keys.count - 1);
        memcpy(plain + i * key_bytes, cache_row(item, KEYS, key), key_bytes);
        values[i] = cache_row(item, VALUES, key);
    }
    if (!pack_plain_block(item, &attention->keys, item->scratch.packed_keys))
        return false;
    transpose_values(attention, values, plain);
    return pack_plain_block(item, &attention->values, item->scratch.packed_values);
}

VECTORIZED static void read_mask(const item_t *item, size_t token, range_t keys) {
    const mask_kind_t kind = item->attention->mask_kind;
    const size_t count =
        kind == CAUSAL_MASK ? min_size(keys.count, token + 1 - keys.first) : keys.count;
    float *restrict out = item->scratch.mask;
    for (int i = 0; i < BLOCK_KEYS; i++)
        out[i] = i < (int)count ? 0 : -INFINITY;
    if (kind == ADDITIVE_MASK)
        widen(item->attention->cache_type, mask_at(item, token, keys.first), count, out);
    const char *is_seen = kind == BOOLEAN_MASK ? mask_at(item, token, keys.first) : NULL;
    for (size_t i = 0; is_seen && i < count; i++)
        out[i] = is_seen[i] ? 0 : -INFINITY;
}

/* Returns the largest of the sums and `maximum`. */
VECTORIZED static float add_mask(float *scores, float scale, const float *mask, float maximum) {
    float_lanes_t maxima[2] = {lanes_broadcast(maximum), lanes_broadcast(maximum)};
    for (size_t i = 0; i < BLOCK_KEYS / LANE_COUNT; i++) {
        const float_lanes_t sum = lanes_load(scores + i * LANE_COUNT, LANE_COUNT) * scale +
                                  lanes_load(mask + i * LANE_COUNT, LANE_COUNT);
        memcpy(scores + i * LANE_COUNT, &sum, sizeof sum);
        maxima[i % 2] = lanes_max(sum, maxima[i % 2]);
    }
    const float_lanes_t both = lanes_max(maxima[0], maxima[1]);
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        maximum = both[lane] > maximum ? both[lane] : maximum;
    return maximum;
}

/* For x <= 0, as 2^n e^r with |r| <= ln(2) / 2, to within 3e-7. A NaN stays one. */
INLINE float exp_of_negative(float x) {
    const float shifted = x * (float)M_LOG2E + 0x1.8p23f, n = shifted - 0x1.8p23f;
    const float r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;
    const float low = 1 + r + r * r * (1 / 2.f + r * (1 / 6.f));
    const float high = 1 / 24.f + r * (1 / 120.f) + r * r * (1 / 720.f);
    const float power = float_from_bits((float_bits(shifted) + 127) << 23);
    return x < -87 ? 0 : (low + (r * r) * (r * r) * high) * power;
}

VECTORIZED_WIDE static float exponentiate(float *scores, float maximum) {
    for (int i = 0; i < BLOCK_KEYS; i++)
        scores[i] = exp_of_negative(scores[i] - maximum);
    float_lanes_t sums = {0};
    for (size_t i = 0; i < BLOCK_KEYS; i += LANE_COUNT)
        sums += lanes_load(scores + i, LANE_COUNT);
    return lanes_sum(sums);
}

/* Turns a tile's scores into weights, relative to each row's largest score so far. The maxima come
 * first, in a loop of their own, so that several rows' exponentials can overlap. */
static void weigh_scores(const item_t *item, range_t tile, range_t keys, size_t first_row) {
    const attention_t *attention = item->attention;
    const scratch_t *scratch = &item->scratch;
    const size_t width = value_width(attention);
    const bool is_uniform = has_uniform_mask(item, tile, keys);
    float *scores = scratch->scores;
    size_t row = first_row;
    for (size_t token = tile.first; token < tile.first + tile.count; token++) {
        if (token == tile.first || !is_uniform)
            read_mask(item, token, keys);
        for (size_t i = 0; i < attention->group; i++, row++, scores += BLOCK_KEYS) {
            const float maximum =
                add_mask(scores, attention->scale, scratch->mask, scratch->maxima[row]);
            if (maximum > scratch->maxima[row] && scratch->sums[row] != 0) {
                const float factor = expf(scratch->maxima[row] - maximum);
                float *outputs = scratch->outputs + row * width;
                store_scaled(OPSCOPE_F32, outputs, width, factor, outputs);
                scratch->sums[row] *= factor;
            }
            scratch->maxima[row] = maximum;
        }
    }
    scores = scratch->scores;
    for (size_t i = first_row; i < row; i++, scores += BLOCK_KEYS)
        scratch->sums[i] +=
            attention->exponentiate
                ? (float)attention->exponentiate(BLOCK_KEYS, scores, scores, scratch->maxima[i])
                : exponentiate(scores, scratch->maxima[i]);
}

static bool multiply(const block_product_t *product, opscope_args args) {
    args.size = sizeof args;
    return opscope_matmul(product->op, &args) == OPSCOPE_OK;
}

static bool attend_tile(const item_t *item, range_t tile, range_t keys) {
    const attention_t *attention = item->attention;
    const scratch_t *scratch = &item->scratch;
    const size_t group = attention->group;
    const size_t first_row = (tile.first - item->tokens.first) * group, rows = tile.count * group;
    if (!multiply(&attention->keys,
                  (opscope_args){.m = rows,
                                 .x.pointer = scratch->queries + first_row * key_width(attention),
                                 .y.pointer = scratch->scores,
                                 .workspace.pointer = scratch->workspace,
                                 .weights = scratch->packed_keys}))
        return false;
    weigh_scores(item, tile, keys, first_row);
    return multiply(
        &attention->values,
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
    const size_t rows = item->tokens.count * attention->group, width = key_width(attention);
    for (size_t row = 0; row < rows; row++) {
        widen(attention->io_type, item_row(item, QUERIES, row), width,
              item->scratch.queries + row * width);
        item->scratch.maxima[row] = -FLT_MAX;
        item->scratch.sums[row] = 0;
    }
    memset(item->scratch.outputs, 0, rows * value_width(attention) * sizeof(float));
}

/* A token that sees no key gets zeros. */
static void finish_rows(const item_t *item) {
    const attention_t *attention = item->attention;
    const size_t width = value_width(attention);
    for (size_t row = 0; row < item->tokens.count * attention->group; row++) {
        const float sum = item->scratch.sums[row];
        store_scaled(attention->io_type, item->scratch.outputs + row * width, width,
                     sum == 0 ? 0 : 1 / sum, item_row(item, OUTPUTS, row));
    }
}

static bool attend(const item_t *item) {
    const size_t key_count = item->attention->key_count;
    begin_rows(item);
    for (size_t first = 0; first < key_count; first += BLOCK_KEYS) {
        const range_t keys = {first, min_size(key_count - first, BLOCK_KEYS)};
        range_t tokens = item->tokens, tile = next_tile(item, keys, &tokens);
        if (tile.count && !pack_block(item, keys))
            return false;
        for (; tile.count; tile = next_tile(item, keys, &tokens))
            if (!attend_tile(item, tile, keys))
                return false;
    }
    finish_rows(item);
    return true;
}

/* Later tokens see more keys, so their items go first. */
bool attention_run_item(const attention_t *attention, size_t threads, size_t item, void *scratch) {
    const size_t length = item_tokens(attention, threads);
    const size_t heads = attention->heads * attention->sequences;
    const size_t first = (divide_up(attention->tokens, length) - 1 - item / heads) * length;
    return attend(&(item_t){.attention = attention,
                            .scratch = place_scratch(attention, (uintptr_t)scratch),
                            .head = item % heads % attention->heads,
                            .sequence = item % heads / attention->heads,
                            .tokens = {first, min_size(attention->tokens - first, length)}});
}
