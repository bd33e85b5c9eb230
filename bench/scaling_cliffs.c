/* Looks for cliffs: batches and shapes that take longer than their size accounts for. */
#include "bench/scaling.h"

enum { MAX_BATCH = 70, BATCH_REPETITIONS = 15, RAGGED_REPETITIONS = 21 };

static const double ragged_sample_seconds = 0.005;

static size_t threads_of(const study_options_t *options) {
    return options->threads.count ? options->threads.sizes[0] : 1;
}

typedef struct {
    double ratio;
    size_t from, to;
} cliff_t;

static void keep_worst(cliff_t *worst, double ratio, const timed_call_t *from,
                       const timed_call_t *to) {
    if (ratio > worst->ratio)
        *worst = (cliff_t){ratio, from->m, to->m};
}

/* Every batch's time goes in a file beside the weights, for whoever has to mend a cliff. */
static status_t save_times(const synthetic_set_t *weight_set, const implementation_t *ours,
                           const timed_call_t *calls) {
    SCOPED(buffer_free) buffer_t text = {0};
    buffer_printf(&text, "m,ms\n");
    for (const timed_call_t *call = calls; call < calls + MAX_BATCH; call++)
        buffer_printf(&text, "%zu,%.4f\n", call->m, 1e3 * mean_call_seconds(call));
    TRY(buffer_status(&text));
    path_t file;
    TRY(path_printf(&file, "%s/%zux%zu/batches of %s.csv", weight_set->folder, weight_set->shape.n,
                    weight_set->shape.k, ours->name.text));
    return file_write(file.text, text.data, text.size);
}

static status_t write_batches(const study_options_t *options, const bench_case_t *bench_case,
                              synthetic_set_t *weight_set, buffer_t *table) {
    SCOPED(implementation_free) implementation_t ours = {0};
    TRY(open_case_on_cpu(options, bench_case, weight_set, threads_of(options), &ours));
    timed_call_t calls[MAX_BATCH];
    for (size_t i = 0; i < MAX_BATCH; i++)
        calls[i] =
            (timed_call_t){&ours, weight_set->shape, i + 1, threads_of(options), .is_cold = true};
    TRY(time_calls_interleaved(
        calls, MAX_BATCH, options->repetitions ? options->repetitions : BATCH_REPETITIONS, 0.001));

    cliff_t drop = {0}, jump = {0};
    for (const timed_call_t *call = calls; call + 1 < calls + MAX_BATCH; call++) {
        const timed_call_t *next = call + 1;
        keep_worst(&jump, median_time_ratio(next, call) * (double)call->m / (double)next->m, call,
                   next);
        for (const timed_call_t *larger = next; larger < calls + MAX_BATCH; larger++)
            keep_worst(&drop, median_time_ratio(call, larger), call, larger);
    }
    buffer_printf(table, "| %-19s | %.2f | %2zu over %2zu | %.2f | %2zu to %2zu |\n",
                  ours.name.text, drop.ratio, drop.from, drop.to, jump.ratio, jump.from, jump.to);
    return save_times(weight_set, &ours, calls);
}

status_t study_batches(const study_options_t *options) {
    return print_tables(options,
                        ", M = 1 to 70, weights cold.\n\n"
                        "| format | worst time over a larger batch's (limit 1.10) | at M "
                        "| worst rise in time per token | at M |\n|---|--:|---|--:|---|",
                        write_batches);
}

static status_t write_ragged(const study_options_t *options, const bench_case_t *bench_case,
                             synthetic_set_t *weight_set, buffer_t *table) {
    const size_t threads = threads_of(options);
    const weight_shape_t ragged_shape = {max_size(weight_set->shape.n - 1, 1),
                                         weight_set->shape.k + 1};
    SCOPED(synthetic_set_free) synthetic_set_t ragged_weights = {weight_set->folder,
                                                                 .shape = ragged_shape};
    SCOPED(implementation_free) implementation_t even = {0};
    SCOPED(implementation_free) implementation_t ragged = {0};
    TRY(open_case_on_cpu(options, bench_case, weight_set, threads, &even));
    TRY(open_case_on_cpu(options, bench_case, &ragged_weights, threads, &ragged));
    buffer_printf(table, "| %-19s |", even.name.text);
    const batch_list_t batches = tuned_batches(options);
    for (const size_t *m = batches.sizes; m < batches.sizes + batches.count; m++) {
        const bool is_cold = *m <= MAX_COLD_BATCH;
        timed_call_t pair[] = {{&ragged, ragged_shape, *m, threads, .is_cold = is_cold},
                               {&even, weight_set->shape, *m, threads, .is_cold = is_cold}};
        TRY(time_calls_interleaved(pair, COUNT_OF(pair),
                                   options->repetitions ? options->repetitions : RAGGED_REPETITIONS,
                                   ragged_sample_seconds));
        buffer_printf(table, " %.2f |", median_time_ratio(&pair[0], &pair[1]));
    }
    buffer_printf(table, "\n");
    return OK;
}

status_t study_ragged(const study_options_t *options) {
    SCOPED(buffer_free) buffer_t heading = {0};
    const batch_list_t batches = tuned_batches(options);
    buffer_printf(&heading, ": the time at N - 1 and K + 1, relative to that at N and K "
                            "(limit 1.10).\n\n| format |");
    for (size_t i = 0; i < batches.count; i++)
        buffer_printf(&heading, " M = %zu |", batches.sizes[i]);
    buffer_printf(&heading, "\n|---|");
    for (size_t i = 0; i < batches.count; i++)
        buffer_printf(&heading, "--:|");
    TRY(buffer_status(&heading));
    return print_tables(options, heading.data, write_ragged);
}
