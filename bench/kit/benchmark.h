/* Tunes each family at a real shape, and times the winners. On CUDA, it compares them with cuBLAS
 * and the read bandwidth. */
#ifndef BENCH_KIT_BENCHMARK_H
#define BENCH_KIT_BENCHMARK_H

#include "bench/kit/standalone_tuner.h"
#include "cli/option_values.h"

typedef struct {
    const char *families; /* a glob, or NULL for all */
    size_t n, k;
    batch_list_t batches;
    const char *report_path; /* rewritten after each family */
} benchmark_options_t;

status_t save_report(const json_t *report, const char *name);

/* Adds "speeds" to the report; on the simulator they are all null. Families not begun by the
 * tuner's deadline are left out. Wrong kernels are counted in `failures`. */
status_t run_benchmark(standalone_tuner_t *standalone, const benchmark_options_t *options,
                       json_t *report, size_t *failures);

#endif
