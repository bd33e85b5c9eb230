/* softmax(scale Q K^T + mask) V for a batch of tokens, as two products on the float kernels. Once
 * a model's linear layers are fast, a runtime's own attention is a third to two thirds of a prompt.
 *
 * The work is cut into items, which the host's threads claim. */
#ifndef INTEGRATIONS_ATTENTION_H
#define INTEGRATIONS_ATTENTION_H

#include <stdbool.h>

#include "runtime/opscope.h"

enum {
    ATTENTION_BLOCK_KEYS = 64,
    ATTENTION_TILE_ROWS = 128,    /* a row is one query head of one token */
    ATTENTION_MIN_ITEM_ROWS = 16, /* fewer do not repay packing K and V */
    ATTENTION_WIDTH_MULTIPLE = 8  /* of V's rows */
};

typedef enum { QUERIES, KEYS, VALUES, MASK, OUTPUTS } operand_t;

/* A causal mask has no operand, and lets token i see keys 0 to i. A boolean one has a byte for each
 * key, which is 0 to hide it. An additive one is of the type of K. All heads share the mask. */
typedef enum { NO_MASK, CAUSAL_MASK, BOOLEAN_MASK, ADDITIVE_MASK } mask_kind_t;

/* An operation with f32 X and Y, whose weights are a block of K, or of V transposed. */
typedef struct {
    const opscope_op *op;
    opscope_matrix matrix; /* its storage is the name of `cache_type` */
    size_t packed_size;
} block_product_t;

typedef struct {
    block_product_t keys, values;
    opscope_type cache_type, io_type; /* of K and V; of Q and the outputs */
    mask_kind_t mask_kind;
    float scale;
    size_t sequences, heads, tokens, key_count; /* the heads are those of K and V */
    size_t group;                               /* the query heads that share one of them */

    /* Where a contiguous row is. `index` is a key's or a token's, and `head` is the operand's own.
     */
    void *(*row_at)(const void *context, operand_t operand, size_t index, size_t head,
                    size_t sequence);
    const void *context;

    /* Sets each weight to exp(score - maximum), and returns their sum. NULL takes ours. */
    double (*exponentiate)(int count, float *weights, const float *scores, float maximum);
} attention_t;

size_t attention_item_count(const attention_t *attention, size_t threads);

/* For each thread, at a multiple of 64. */
size_t attention_scratch_size(const attention_t *attention);

/* False if K or V holds an infinity or a NaN, which cannot be packed. The host must then compute
 * all the outputs itself. */
bool attention_run_item(const attention_t *attention, size_t threads, size_t item, void *scratch);

#endif
