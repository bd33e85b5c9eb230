/* Quantizes weights into a peer library's own layout, on all threads. */
#ifndef BENCH_PEER_WEIGHTS_H
#define BENCH_PEER_WEIGHTS_H

#include "bench/implementation.h"

typedef struct {
    /* Quantizes `count` output channels from `first` on, into their place in `bytes`. */
    void (*quantize)(const void *format, const matrix_t *weights, size_t first, size_t count,
                     uint8_t *bytes);
    const void *format;
    size_t channel_multiple; /* of `first`, for layouts that interleave channels; else 1 */
} peer_quantizer_t;

/* `*bytes` gets `size` bytes, zeroed before the quantizer runs. The caller frees them. */
status_t quantize_for_peer(peer_quantizer_t quantizer, const matrix_t *weights, size_t size,
                           uint8_t **bytes);

#endif
