/* FLASH_ATTN_EXT for a batch of tokens, as two products on the f16 kernels. ggml converts K and V
 * again for each query head and each 64 tokens, and would take a third of a small model's prompt.
 */
#ifndef INTEGRATIONS_GGML_ATTENTION_H
#define INTEGRATIONS_GGML_ATTENTION_H

#include "integrations/attention.h"
#include "integrations/ggml/kernels.h"

/* False if the node is not plain attention over an f16 cache, or is too small to gain. */
bool attention_find(const struct ggml_tensor *node, size_t threads, attention_t *out);

size_t attention_work_size(const attention_t *attention, size_t threads);

/* On every thread. False, on all of them, if K or V holds an infinity or a NaN, which cannot be
 * packed. ggml must then compute the whole node. */
bool attention_compute(const attention_t *attention, const struct ggml_compute_params *params);

#endif
