/* Keeps two values of each four. */
#include "weights/quantize/pruning.h"

#include <math.h>
#include <stdatomic.h>

#include "base/parallel.h"

/* Keeps the two of `four` with the highest scores; returns whether that drops a non-zero. */
INLINE bool prune_four(const float four[4], const float scores[4], float *kept,
                       uint8_t *kept_positions) {
    uint8_t positions[2];
    two_highest_of_four(scores, positions);
    const float values[2] = {four[positions[0]], four[positions[1]]};
    if (kept)
        memcpy(kept, values, sizeof values);
    if (kept_positions)
        memcpy(kept_positions, positions, sizeof positions);
    return (four[0] != 0) + (four[1] != 0) + (four[2] != 0) + (four[3] != 0) >
           (values[0] != 0) + (values[1] != 0);
}

static size_t kept_cols(size_t cols) {
    return 2 * divide_up(cols, 4);
}

/* Either output may be NULL. Returns whether a non-zero is dropped. */
static bool prune_block(const matrix_t *block, const float *importance, float *kept,
                        uint8_t *kept_positions) {
    bool is_lossy = false;
    for (size_t row = 0, offset = 0; row < block->rows; row++) {
        const float *values = matrix_row(block, row);
        for (size_t col = 0; col < block->cols; col += 4, offset += 2) {
            float four[4] = {0}, scores[4] = {0};
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++) {
                if (col + i >= block->cols)
                    break;
                four[i] = values[col + i];
                scores[i] = fabsf(four[i]) * (importance ? sqrtf(importance[col + i]) : 1);
            }
            is_lossy |= prune_four(four, scores, kept ? kept + offset : NULL,
                                   kept_positions ? kept_positions + offset : NULL);
        }
    }
    return is_lossy;
}

static status_t read_pruned(const row_reader_t *reader, size_t first, size_t last, float *values) {
    const quant_source_t *source = reader->context;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&source->weights, first, last, &block));
    prune_block(&block, source->importance, values, NULL);
    return OK;
}

row_reader_t pruned_rows(const quant_source_t *source) {
    return (row_reader_t){source->weights.rows, kept_cols(source->weights.cols),
                          .read = read_pruned, .context = source};
}

typedef struct {
    const quant_source_t *source;
    uint8_t *positions; /* if NULL, stop at the first dropped non-zero */
    atomic_bool is_lossy;
} pruning_t;

static status_t prune_range(void *context, size_t first, size_t last) {
    pruning_t *pruning = context;
    if (pruning->is_lossy && !pruning->positions)
        return OK;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&pruning->source->weights, first, last, &block));
    uint8_t *kept_positions =
        pruning->positions ? pruning->positions + first * kept_cols(block.cols) : NULL;
    if (prune_block(&block, pruning->source->importance, NULL, kept_positions))
        pruning->is_lossy = true;
    return OK;
}

static status_t prune(pruning_t *pruning) {
    const row_reader_t *weights = &pruning->source->weights;
    return parallel_ranges(weights->rows, rows_per_block(weights), prune_range, pruning);
}

status_t pruned_positions(const quant_source_t *source, uint8_t *positions) {
    return prune(&(pruning_t){source, positions, false});
}

status_t check_pruning_is_lossy(quant_source_t *source, bool *is_lossy) {
    pruning_t pruning = {source, NULL, false};
    if (!source->is_pruning_checked) /* the first row nearly always tells */
        TRY(prune_range(&pruning, 0, 1));
    if (!source->is_pruning_checked && !pruning.is_lossy)
        TRY(prune(&pruning));
    source->is_pruning_checked = true;
    *is_lossy = source->is_pruning_lossy |= pruning.is_lossy;
    return OK;
}
