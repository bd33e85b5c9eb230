/* Times a set of implementations on one shape, interleaved, and measures their output errors. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "bench/implementation.h"
#include "weights/formats/reference_gemm.h"

enum { MAX_IMPLEMENTATIONS = 128 };

typedef struct {
    implementation_t implementation; /* empty if it is unavailable */
    const matrix_t *weights;         /* NULL for one of the machine's limits */
    double seconds;                  /* of a product, in the median call */
    double error;                    /* of the output, against the original weights in f64 */
    size_t contended_samples;        /* in which its threads waited for cores */
    const float *samples;            /* the seconds of a product in each repetition */
} timing_entry_t;

/* The products in f64 that errors are measured against. */
typedef struct {
    const matrix_t *weights;
    double *products;
} reference_output_t;

typedef struct {
    size_t count;
    timing_entry_t entries[MAX_IMPLEMENTATIONS];
    double time_limit;  /* seconds, after which it stops if it has 3 repetitions; 0 for none */
    size_t repetitions; /* that the last measurement took */
    size_t retries;     /* of a sample in which threads waited for cores */
    bool was_contended; /* the last measurement has a median that may come from such a sample */
    float *samples;
    reference_output_t references[MAX_IMPLEMENTATIONS];
} timing_set_t;

/* Times the entries round-robin, `repetitions` times over, so that drift affects all alike. A
 * matrix must keep its values while it is in the set. */
status_t timing_set_measure(timing_set_t *set, size_t n, size_t k, size_t m, size_t threads,
                            size_t repetitions);
void timing_set_free(timing_set_t *set);

/* Calls until that long has passed, and gives the seconds for each. */
double time_calls(implementation_t *implementation, double min_seconds);

#endif
