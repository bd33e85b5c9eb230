/* Compares one of our formats with its peers (other libraries' kernels for similar weights), and
 * prints and saves the measurements. */
#ifndef BENCH_COMPARISON_H
#define BENCH_COMPARISON_H

#include "bench/study.h"
#include "bench/timing.h"

enum { MAX_PEERS = 16, MAX_COMPARISONS = 64 };
enum { READ_LIMIT, INTEGER_LIMIT, FLOAT_LIMIT, BF16_LIMIT, LIMIT_COUNT };

typedef struct {
    const char *library;
    const char *kind;            /* of the weights that it was given */
    const timing_entry_t *entry; /* may be empty, and may be in other comparisons too */
} compared_entry_t;

typedef struct {
    compared_entry_t ours;
    size_t peer_count;
    compared_entry_t peers[MAX_PEERS];
} peer_comparison_t;

/* The comparisons at one shape. On the CPU, `timings` starts with the machine's limits. */
typedef struct {
    const study_options_t *options;
    synthetic_set_t weight_set;
    timing_set_t timings;
    const cpu_study_t *study; /* NULL on a GPU */
    size_t count;
    peer_comparison_t comparisons[MAX_COMPARISONS];
} shape_comparisons_t;

void shape_comparisons_free(shape_comparisons_t *at_shape);

/* Turns UNAVAILABLE into a warning, given once. The peer's or the limit's entry stays empty. */
status_t warn_if_unavailable(status_t outcome);

/* CHECK_FAILED if an output's error is larger than its weights' precision explains. */
status_t check_output_errors(const timing_set_t *timings);

/* The last measurement, as a Markdown table. */
void print_comparisons(const shape_comparisons_t *at_shape, size_t m);

/* Adds the last measurement to results/STUDY-NxK.json in the work folder, in place of any earlier
 * one of the same format, M and threads. bench/report.py reads those files. */
status_t save_comparisons(const shape_comparisons_t *at_shape, size_t m, size_t threads);

/* Whether that case has such a measurement, from a machine that was not busy. */
bool is_saved(const shape_comparisons_t *at_shape, const bench_case_t *bench_case, size_t m,
              size_t threads);

status_t compare_on_cpu(const study_options_t *options, const cpu_study_t *study);
/* The options must have their batches. */
status_t compare_on_vulkan(const study_options_t *options, const device_t *gpu);

#endif
