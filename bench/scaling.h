/* What the studies of scaling share: timing one call against another that differs in its batch,
 * shape or threads. */
#ifndef BENCH_SCALING_H
#define BENCH_SCALING_H

#include "bench/study.h"

enum { MOST_TRIAL_ROUNDS = 100 };

/* A call to be timed. Several trials may share a side. */
typedef struct {
    side *side;
    dimensions shape;
    size_t m, threads;
    bool is_cold;
    size_t rounds;
    float seconds[MOST_TRIAL_ROUNDS]; /* of the mean call, in each round */
} trial;

/* Times every trial in turn, `rounds` times over. A sample is one call, or as many as fill
 * `sample_seconds`. */
status trials_run(trial *trials, size_t count, size_t rounds, double sample_seconds);

/* Over all rounds, so that rare stalls count. */
double trial_mean(const trial *subject);

/* The median of the rounds' own ratios, from which the machine's drift has cancelled. */
double trial_ratio(const trial *over, const trial *under);

/* Prints a table for each shape, by default 4096 x 4096, with a row for each main format or each
 * that --format names. `heading` follows the shape, and ends with the table's head. */
typedef status row_writer(const study_options *options, const pairing *subject, weight_shelf *shelf,
                          buffer *table);
status print_tables(const study_options *options, const char *heading, row_writer *write_row);

/* What bundles are tuned for. */
batch_list batches_of(const study_options *options);

/* The caller closes the side with side_free(), even after a failure. */
status open_on_shelf(const study_options *options, const pairing *subject, weight_shelf *shelf,
                     size_t threads, side *out);

#endif
