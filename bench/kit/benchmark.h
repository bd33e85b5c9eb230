/* Tunes each family at a real shape, and times the winners; on CUDA, beside cuBLAS and the
 * bandwidth. */
#ifndef BENCH_KIT_BENCHMARK_H
#define BENCH_KIT_BENCHMARK_H

#include "bench/kit/standalone_tuner.h"
#include "cli/option_values.h"

typedef struct {
    const char *families; /* a glob, or NULL for all */
    size_t rows, cols;
    batch_list_t batches;
    const char *report_path; /* rewritten after each family */
} speed_choice_t;

status_t save_report(const json_t *report, const char *name);

/* Adds "speeds" to the report; on the simulator they are all null. Families not begun by the rig's
 * deadline are left out. Wrong kernels are counted in `failures`. */
status_t run_speeds(rig_t *owner, const speed_choice_t *choice, json_t *report, size_t *failures);

#endif
