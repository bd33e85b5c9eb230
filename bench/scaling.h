/* What the studies of scaling share: timing one call against another that differs in its batch,
 * shape or threads. */
#ifndef BENCH_SCALING_H
#define BENCH_SCALING_H

#include "bench/study.h"

enum { MAX_SCALING_REPETITIONS = 100 };

/* A call to be timed. Several may share an implementation. */
typedef struct {
    implementation_t *implementation;
    weight_shape_t shape;
    size_t m, threads;
    bool is_cold;
    size_t repetitions;
    float seconds[MAX_SCALING_REPETITIONS]; /* the mean call's, in each repetition */
} timed_call_t;

/* Times the calls round-robin, `repetitions` times over. A sample is one call, or as many as fill
 * `sample_seconds`. */
status_t time_calls_interleaved(timed_call_t *calls, size_t count, size_t repetitions,
                                double sample_seconds);

/* The mean over all repetitions, so that rare stalls count. */
double mean_call_seconds(const timed_call_t *call);

/* The median of each repetition's ratio, in which the machine's drift cancels. */
double median_time_ratio(const timed_call_t *numerator, const timed_call_t *denominator);

/* Prints a table for each shape, by default 4096 x 4096, with a line for each format that has a
 * speed goal, or each that --format names. `heading` follows the shape, and ends with the table's
 * head. */
typedef status_t row_writer_t(const study_options_t *options, const bench_case_t *bench_case,
                              synthetic_set_t *weight_set, buffer_t *table);
status_t print_tables(const study_options_t *options, const char *heading, row_writer_t *write_row);

/* The batch sizes that bundles are tuned for. */
batch_list_t tuned_batches(const study_options_t *options);

/* The caller calls implementation_free(), even after a failure. */
status_t open_case_on_cpu(const study_options_t *options, const bench_case_t *bench_case,
                          synthetic_set_t *weight_set, size_t threads, implementation_t *out);

#endif
