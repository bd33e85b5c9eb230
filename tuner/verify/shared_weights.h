/* Packed weights that the tuner and its workers all map, so that memory holds them once. Each
 * mapping is read-only, ends at an inaccessible page, and begins after a band of poison. */
#ifndef TUNER_VERIFY_SHARED_WEIGHTS_H
#define TUNER_VERIFY_SHARED_WEIGHTS_H

#include "weights/layout/packer.h"

/* `view` borrows the mapping: it has no capacity, and no NUL follows it. The two are set together
 * or not at all. */
status_t shared_weights_pack(const packer_t *packer, const encoded_t *tensor, buffer_t *view,
                             int *descriptor);
/* Gives the memory back at once, even if a worker still maps it. */
void shared_weights_release(buffer_t *view, int descriptor);

/* A worker's side. This closes the descriptor, after which nothing that the worker does can change
 * what the tuner sees. */
status_t shared_weights_map(int descriptor, size_t size, buffer_t *view);
void shared_weights_unmap(buffer_t *view);

#endif
