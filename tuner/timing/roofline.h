/* This CPU's roofline: its peak read bandwidth, and its peak arithmetic rates. */
#ifndef TUNER_TIMING_ROOFLINE_H
#define TUNER_TIMING_ROOFLINE_H

#include "base/json.h"
#include "tuner/timing/timing.h"

typedef struct {
    size_t streams; /* 1, 2, 4, 6 or 8 */
    size_t prefetch_bytes;
    bool is_nontemporal;
} read_pattern_t;

/* Memory that is allocated like the cold copies of weights, and is at least as large. */
typedef struct {
    size_t size, pieces;
    /* copies[1] is only for nontemporal reads, which would otherwise hit what other patterns left
     * in the cache, and never evict it. Without it, they are not tried. */
    weight_copies_t copies[2];
    read_pattern_t pattern;
} cold_memory_t;

/* One read of the memory is split into `pieces` tasks. */
status_t cold_memory_create(size_t pieces, bool with_nontemporal, cold_memory_t *out);
void cold_memory_free(cold_memory_t *memory);

/* The best read pattern differs between machines, by up to 50% in bandwidth. This times the
 * patterns for at most about `seconds`, and sets memory->pattern to the fastest. */
void cold_memory_choose_pattern(cold_memory_t *memory, opscope_pool *pool, double seconds);
void cold_memory_read(cold_memory_t *memory, opscope_pool *pool);

typedef enum { PEAK_F32, PEAK_INT8, PEAK_BF16 } peak_type_t;

typedef struct {
    const char *instructions; /* such as "AVX2" */
    peak_type_t type;
    uint64_t feature;
    size_t operations; /* in one task, which takes no argument */
    opscope_task *task;
} arithmetic_peak_t;

/* This CPU's fastest multiply-add of a type; NULL if it has none that kernels use. */
const arithmetic_peak_t *arithmetic_peak_find(peak_type_t type);

/* Measures the bandwidth and the peaks, in well under a second, as a report's "limits". */
status_t roofline_measure(size_t threads, json_t **out);

#endif
