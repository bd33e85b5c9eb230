/* Keeps two values of each four. */
#include "weights/quantize/pruning.h"

#include <math.h>
#include <stdatomic.h>

#include "base/parallel.h"
#include "base/simd.h"

/* Keeps the two of `four` with the highest scores; returns whether that drops a non-zero. */
INLINE bool prune_four(const float four[4], const float scores[4], float *kept, uint8_t *places) {
    bool loses = false;
    size_t count = 0;
    float values[4];
    uint8_t positions[4];
#pragma GCC unroll 4
    for (uint8_t i = 0; i < 4; i++) {
        int beaten_by = 0;
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++)
            beaten_by += j < i ? scores[j] >= scores[i] : scores[j] > scores[i];
        values[count] = four[i];
        positions[count] = i;
        count += beaten_by < 2;
        loses |= (beaten_by >= 2) & (four[i] != 0);
    }
    if (kept)
        memcpy(kept, values, 2 * sizeof *kept);
    if (places)
        memcpy(places, positions, 2);
    return loses;
}

static size_t kept_cols(size_t cols) {
    return 2 * divide_up(cols, 4);
}

/* Either output may be NULL. Returns whether a non-zero is dropped. */
static bool prune_block(const matrix_t *block, const float *importance, float *kept,
                        uint8_t *places) {
    bool loses = false;
    for (size_t row = 0, at = 0; row < block->rows; row++) {
        const float *values = matrix_row(block, row);
        for (size_t col = 0; col < block->cols; col += 4, at += 2) {
            float four[4] = {0}, scores[4] = {0};
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++) {
                if (col + i >= block->cols)
                    break;
                four[i] = values[col + i];
                scores[i] = fabsf(four[i]) * (importance ? sqrtf(importance[col + i]) : 1);
            }
            loses |= prune_four(four, scores, kept ? kept + at : NULL, places ? places + at : NULL);
        }
    }
    return loses;
}

static status_t read_pruned(const row_reader_t *self, size_t first, size_t last, float *values) {
    const quant_source_t *from = self->context;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&from->weights, first, last, &block));
    prune_block(&block, from->importance, values, NULL);
    return OK;
}

row_reader_t pruned_rows(const quant_source_t *from) {
    return (row_reader_t){from->weights.rows, kept_cols(from->weights.cols), .read = read_pruned,
                          .context = from};
}

typedef struct {
    const quant_source_t *from;
    uint8_t *positions; /* with none, the first loss ends the work */
    atomic_bool loses;
} pruning_t;

static status_t prune_range(void *context, size_t first, size_t last) {
    pruning_t *job = context;
    if (job->loses && !job->positions)
        return OK;
    SCOPED(matrix_free) matrix_t block = {0};
    TRY(rows_read(&job->from->weights, first, last, &block));
    uint8_t *places = job->positions ? job->positions + first * kept_cols(block.cols) : NULL;
    if (prune_block(&block, job->from->importance, NULL, places))
        job->loses = true;
    return OK;
}

static status_t prune(pruning_t *job) {
    const row_reader_t *weights = &job->from->weights;
    return parallel_ranges(weights->rows, rows_per_block(weights), prune_range, job);
}

status_t pruned_positions(const quant_source_t *from, uint8_t *positions) {
    return prune(&(pruning_t){from, positions, false});
}

status_t check_pruning_is_lossy(quant_source_t *from, bool *loses) {
    pruning_t job = {from, NULL, false};
    if (!from->is_pruning_checked)
        TRY(prune(&job));
    from->is_pruning_checked = true;
    *loses = from->is_pruning_lossy |= job.loses;
    return OK;
}
