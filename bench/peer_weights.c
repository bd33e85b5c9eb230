/* Spreads a peer's quantizer over the thread pool. */
#include "bench/peer_weights.h"

#include "base/parallel.h"

typedef struct {
    peer_quantizer_t quantizer;
    const matrix_t *weights;
    uint8_t *bytes;
} quantize_task_t;

static status_t quantize_range(void *context, size_t first, size_t last) {
    const quantize_task_t *task = context;
    task->quantizer.quantize(task->quantizer.format, task->weights, first, last - first,
                             task->bytes);
    return OK;
}

status_t quantize_for_peer(peer_quantizer_t quantizer, const matrix_t *weights, size_t size,
                           uint8_t **bytes) {
    TRY(ALLOCATE(*bytes, size));
    const size_t grain = round_up(grain_for(weights->cols), quantizer.channel_multiple);
    return parallel_ranges(weights->rows, grain, quantize_range,
                           &(quantize_task_t){quantizer, weights, *bytes});
}
