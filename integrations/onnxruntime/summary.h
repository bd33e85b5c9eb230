/* The line that says what the provider did with a model's weights. */
#ifndef INTEGRATIONS_ONNXRUNTIME_SUMMARY_H
#define INTEGRATIONS_ONNXRUNTIME_SUMMARY_H

#include "base/buffer.h"
#include "integrations/libraries.h"

typedef enum {
    TAKEN,
    DECLINED_BY_OPTION,
    DECLINED_OPERATOR,
    DECLINED_SUBGRAPH,
    DECLINED_VARIABLE,
    DECLINED_FORM,
    DECLINED_SIZE,
    DECLINED_KERNEL,
    DECLINED_BUDGET,
    DECLINED_VALUES,
    DECLINED_FAILURE,
    VERDICT_COUNT
} verdict_t;

enum { MAX_ARCHS = 8 };

/* A weight counts once for each node that multiplies by it. */
typedef struct {
    size_t counts[VERDICT_COUNT];
    size_t tuned;
    const char *archs[MAX_ARCHS];
} summary_t;

void summary_count_taken(summary_t *summary, const operation_t *operation);

/* Appends nothing if no weight was offered. */
void summary_write(const summary_t *summary, size_t packed_bytes, buffer_t *line);

#endif
