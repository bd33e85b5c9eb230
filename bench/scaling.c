/* Paired timing, and the tables of the studies of scaling. */
#include "bench/scaling.h"

#include <stdio.h>

#include "base/log.h"
#include "base/random.h"
#include "bench/timing.h"

static status_t take_sample(timed_call_t *call, const guarded_buffer_t *x,
                            const guarded_buffer_t *y, double seconds) {
    const matmul_args_t args = {.m = call->m,
                                .threads = call->threads,
                                .x = (const float *)x->bytes,
                                .y = (float *)y->bytes,
                                .is_cold = call->is_cold};
    TRY(call->implementation->prepare(call->implementation, &args));
    if (call->threads > 1) /* until the scheduler has spread the threads that just woke */
        time_calls(call->implementation, seconds / 2);
    call->seconds[call->repetitions++] = (float)time_calls(call->implementation, seconds);
    return OK;
}

status_t time_calls_interleaved(timed_call_t *calls, size_t count, size_t repetitions,
                                double sample_seconds) {
    if (repetitions > MAX_SCALING_REPETITIONS)
        return FAIL(BAD_INPUT, "this study takes at most %d rounds", MAX_SCALING_REPETITIONS);
    size_t values = 0;
    for (timed_call_t *call = calls; call < calls + count; call++) {
        values = max_size(values, call->m * max_size(call->shape.n, call->shape.k));
        call->repetitions = 0;
    }
    static const device_context_t host = {.platform = &cpu_platform};
    const size_t size = round_up(values * sizeof(float), 64); /* they end at a page's edge */
    SCOPED(guarded_buffer_free) guarded_buffer_t x = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t y = {0};
    TRY(guarded_buffer_create(&host, NULL, size, FOR_SCRATCH, &x));
    TRY(guarded_buffer_create(&host, NULL, size, FOR_SCRATCH, &y));
    random_fill_gaussian(&(rng_t){0}, (float *)x.bytes, values);
    for (size_t repetition = 0; repetition < repetitions; repetition++)
        for (size_t i = 0; i < count; i++)
            TRY(take_sample(&calls[i], &x, &y, sample_seconds));
    return OK;
}

double mean_call_seconds(const timed_call_t *call) {
    double sum = 0;
    for (size_t repetition = 0; repetition < call->repetitions; repetition++)
        sum += call->seconds[repetition];
    return sum / (double)call->repetitions;
}

double median_time_ratio(const timed_call_t *numerator, const timed_call_t *denominator) {
    float ratios[MAX_SCALING_REPETITIONS];
    for (size_t repetition = 0; repetition < numerator->repetitions; repetition++)
        ratios[repetition] = numerator->seconds[repetition] / denominator->seconds[repetition];
    return sort_for_median(ratios, numerator->repetitions);
}

status_t print_tables(const study_options_t *options, const char *heading,
                      row_writer_t *write_row) {
    for (size_t i = 0; i < max_size(options->shapes.count, 1); i++) {
        const weight_shape_t shape =
            (options->shapes.count ? options->shapes : default_shapes).items[i];
        SCOPED(synthetic_set_free) synthetic_set_t weight_set = {options->folder, .shape = shape};
        SCOPED(buffer_free) buffer_t table = {0};
        for (const bench_case_t *bench_case = bench_cases; bench_case->format; bench_case++)
            if (case_is_selected(options, bench_case, false) &&
                (bench_case->has_speed_goal || options->formats.count))
                TRY(write_row(options, bench_case, &weight_set, &table));
        TRY(buffer_status(&table));
        if (!table.size)
            return FAIL(BAD_INPUT, "--format names none of the benchmark's CPU formats");
        log_clear();
        printf("\n%zu x %zu%s\n%s", shape.n, shape.k, heading, table.data);
        fflush(stdout);
    }
    return OK;
}

batch_list_t tuned_batches(const study_options_t *options) {
    return options->batches.count ? options->batches : DEFAULT_BATCHES;
}

status_t open_case_on_cpu(const study_options_t *options, const bench_case_t *bench_case,
                          synthetic_set_t *weight_set, size_t threads, implementation_t *out) {
    const synthetic_weights_t *weights;
    TRY(synthetic_set_get(weight_set, bench_case, &weights));
    const batch_list_t batches = tuned_batches(options);
    const opscope_request_t request = cpu_request(options, bench_case, weights, &batches, threads);
    return open_opscope_cpu(&request, out);
}
