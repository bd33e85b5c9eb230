/* What this CPU can do at most: read memory, and multiply in registers. */
#ifndef TUNER_TIMING_ROOFLINE_H
#define TUNER_TIMING_ROOFLINE_H

#include "base/json.h"
#include "tuner/timing/timing.h"

typedef struct {
    size_t streams, prefetch_bytes; /* the second in bytes */
    bool is_nontemporal;
} read_pattern_t;

/* Memory that is allocated as cold weights are, and of which there is as much. */
typedef struct {
    size_t size, pieces;
    /* The second is for nontemporal reads, which would find what others left in the cache and never
     * evict it. Without it they are not tried. */
    weight_copies_t copies[2];
    read_pattern_t pattern;
} cold_memory_t;

/* A read of it is `pieces` tasks. */
status_t cold_memory_create(size_t pieces, bool with_nontemporal, cold_memory_t *out);
void cold_memory_free(cold_memory_t *memory);

/* Machines differ by half again in how they like to be read, so the patterns race, for no more than
 * about `seconds`. The winner becomes the memory's. */
void cold_memory_choose_pattern(cold_memory_t *memory, opscope_pool *pool, double seconds);
void cold_memory_read(cold_memory_t *memory, opscope_pool *pool);

typedef struct {
    const char *instructions; /* such as "AVX2" */
    bool is_integer;
    uint64_t feature;
    size_t operations; /* in one task, which takes no argument */
    opscope_task *task;
} arithmetic_peak_t;

/* This CPU's fastest products of bytes, or of f32; NULL in an unknown family. */
const arithmetic_peak_t *arithmetic_peak_find(bool integers);

/* Measures all three, in well under a second, as a report's "limits". */
status_t roofline_measure(size_t threads, json_t **out);

#endif
