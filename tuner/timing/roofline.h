/* This CPU's roofline: its peak read bandwidth, and its peak arithmetic rates. */
#ifndef TUNER_TIMING_ROOFLINE_H
#define TUNER_TIMING_ROOFLINE_H

#include "base/json.h"
#include "tuner/timing/timing.h"

typedef struct {
    size_t streams, prefetch_bytes;
    bool is_nontemporal;
} read_pattern_t;

/* Memory that is allocated like the cold copies of weights, and is as large. */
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

typedef struct {
    const char *instructions; /* such as "AVX2" */
    bool is_integer;
    uint64_t feature;
    size_t operations; /* in one task, which takes no argument */
    opscope_task *task;
} arithmetic_peak_t;

/* This CPU's fastest int8 or f32 multiply-add; NULL in an unknown CPU family. */
const arithmetic_peak_t *arithmetic_peak_find(bool integers);

/* Measures the bandwidth and both peaks, in well under a second, as a report's "limits". */
status_t roofline_measure(size_t threads, json_t **out);

#endif
