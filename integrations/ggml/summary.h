/* The line that says what the plug-in did with a model's weights. A model is loaded by one thread,
 * so each thread has its own count. */
#ifndef INTEGRATIONS_GGML_SUMMARY_H
#define INTEGRATIONS_GGML_SUMMARY_H

#include "integrations/ggml/weight.h"

typedef enum {
    TAKEN,
    DECLINED_TYPE,
    DECLINED_SHAPE,
    DECLINED_USE,
    DECLINED_MEMORY,
    DECLINED_VALUES,
    VERDICT_COUNT
} verdict_t;

/* Notes that llama.cpp is offering a weight, and returns the bytes of those taken before it. */
size_t summary_offer(const struct ggml_tensor *tensor);

/* Then counts it. */
void summary_count(const struct ggml_tensor *tensor, verdict_t verdict);

/* Forgets those counted, after a pass that only measured a model. */
void summary_reset(void);

/* For a model whose weights, this list, have all been set. */
void summary_print(const weight_t *weights);

/* For a model of which none was taken, and which therefore has no buffer. Otherwise nothing. */
void summary_print_if_none_taken(void);

#endif
