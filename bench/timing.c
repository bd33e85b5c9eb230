/* Interleaved timing, and output errors. */
#include "bench/timing.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/thread_clock.h"
#include "probes/select/calibration.h"

enum { MIN_REPETITIONS = 3 };
static const double sample_seconds = 0.01, long_call_seconds = 0.04;

/* Each library's threads spin for a while after a call, on the cores that the next one needs. */
static void wait_until_idle(void) {
    enum { PAUSE_MICROSECONDS = 10000, MAX_PAUSES = 100 };
    for (int pauses = 0; pauses < MAX_PAUSES; pauses++) {
        const clock_t before = clock();
        usleep(PAUSE_MICROSECONDS);
        if (clock() - before < CLOCKS_PER_SEC / 1000)
            return;
    }
}

double time_calls(implementation_t *implementation, double min_seconds) {
    const double start = clock_seconds();
    for (size_t calls = 1;; calls++) {
        implementation->call(implementation);
        const double elapsed = clock_seconds() - start;
        if (elapsed >= min_seconds)
            return elapsed / (double)calls;
    }
}

/* The first calls only warm the caches, and let the scheduler spread the threads that they woke,
 * unless one is too long for that to matter. */
static float take_sample(implementation_t *implementation, size_t threads) {
    double seconds = time_calls(implementation, threads > 1 ? sample_seconds : 0);
    if (seconds <= long_call_seconds * (double)threads)
        seconds = time_calls(implementation, sample_seconds);
    return (float)(seconds / (double)max_size(implementation->products, 1));
}

static double seconds_without_cores(void) {
    return thread_runqueue_seconds(gettid()) + other_threads_runqueue_seconds();
}

/* Peers whose threads spin at barriers lose far more than we do when one has no core. */
static float take_undisturbed_sample(const timing_set_t *set, timing_entry_t *entry,
                                     size_t threads) {
    static const double max_waiting_share = 0.1;
    for (size_t attempt = 0;; attempt++) {
        if (threads > 1)
            wait_until_idle();
        const double waited = seconds_without_cores(), start = clock_seconds();
        const float sample = take_sample(&entry->implementation, threads);
        const bool was_contended =
            seconds_without_cores() - waited > max_waiting_share * (clock_seconds() - start);
        if (!was_contended || attempt == set->retries) {
            entry->contended_samples += was_contended;
            return sample;
        }
    }
}

static status_t find_reference(timing_set_t *set, const matrix_t *weights, const matrix_t *x,
                               const double **products) {
    reference_output_t *reference = set->references;
    while (reference->weights != weights && reference->weights &&
           reference < set->references + MAX_IMPLEMENTATIONS - 1)
        reference++;
    if (reference->weights != weights) {
        const row_reader_t reader = matrix_rows(weights);
        free(reference->products);
        *reference = (reference_output_t){0};
        TRY(reference_gemm_original(&reader, x, &reference->products));
        reference->weights = weights;
    }
    *products = reference->products;
    return OK;
}

/* X ends with the tokens of `sample_x`, and only those are checked. */
static status_t measure_error(timing_set_t *set, timing_entry_t *entry, const matrix_t *sample_x,
                              const matmul_args_t *args) {
    const double *products;
    TRY(find_reference(set, entry->weights, sample_x, &products));
    if (entry->implementation.collect)
        entry->implementation.collect(&entry->implementation);
    const size_t n = entry->weights->rows, tokens = min_size(sample_x->rows, args->m);
    entry->error = relative_output_error(products, args->y + (args->m - tokens) * n, tokens * n);
    return OK;
}

/* The first repetition also prepares each implementation and checks its output, to save a call. */
static status_t run_repetition(timing_set_t *set, const matrix_t *sample_x,
                               const matmul_args_t *args, size_t max_repetitions) {
    const bool is_first = set->repetitions == 0;
    for (size_t i = 0; i < set->count; i++) {
        timing_entry_t *entry = &set->entries[i];
        if (!entry->implementation.call)
            continue;
        if (is_first)
            TRY(entry->implementation.prepare(&entry->implementation, args));
        if (is_first && entry->weights)
            memset(args->y, 0, args->m * entry->weights->rows * sizeof(float));
        set->samples[i * max_repetitions + set->repetitions] =
            take_undisturbed_sample(set, entry, args->threads);
        if (is_first && entry->weights)
            TRY(measure_error(set, entry, sample_x, args));
    }
    set->repetitions++;
    return OK;
}

static status_t take_medians(timing_set_t *set, size_t max_repetitions) {
    AUTO_FREE float *sorted = NULL;
    TRY(ALLOCATE(sorted, set->repetitions));
    set->was_contended = false;
    for (size_t i = 0; i < set->count; i++) {
        set->was_contended |= 2 * set->entries[i].contended_samples >= set->repetitions;
        set->entries[i].contended_samples = 0;
        set->entries[i].samples = set->samples + i * max_repetitions;
        memcpy(sorted, set->entries[i].samples, set->repetitions * sizeof *sorted);
        set->entries[i].seconds = sort_for_median(sorted, set->repetitions);
    }
    return OK;
}

status_t timing_set_measure(timing_set_t *set, size_t n, size_t k, size_t m, size_t threads,
                            size_t repetitions) {
    SCOPED(matrix_free) matrix_t sample_x = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t x = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t y = {0};
    TRY(default_activations(k, &sample_x));
    static const device_context_t host = {.platform = &cpu_platform};
    TRY(guarded_buffer_create(&host, NULL, m * k * sizeof(float), FOR_SCRATCH, &x));
    TRY(guarded_buffer_create(&host, NULL, m * n * sizeof(float), FOR_SCRATCH, &y));
    const size_t checked = min_size(sample_x.rows, m) * k, earlier = m * k - checked;
    random_fill_gaussian(&(rng_t){0}, (float *)x.bytes, earlier);
    memcpy((float *)x.bytes + earlier, sample_x.values, checked * sizeof(float));
    const matmul_args_t args = {m, threads, (const float *)x.bytes, (float *)y.bytes,
                                m <= MAX_COLD_BATCH};

    free(set->samples);
    TRY(ALLOCATE(set->samples, set->count * repetitions));
    set->repetitions = 0;
    TRY(run_repetition(set, &sample_x, &args, repetitions));
    const double deadline = set->time_limit > 0 ? clock_seconds() + set->time_limit : INFINITY;
    while (set->repetitions < repetitions &&
           (set->repetitions < MIN_REPETITIONS || clock_seconds() < deadline))
        TRY(run_repetition(set, &sample_x, &args, repetitions));
    return take_medians(set, repetitions);
}

void timing_set_free(timing_set_t *set) {
    for (timing_entry_t *entry = set->entries; entry < set->entries + set->count; entry++)
        implementation_free(&entry->implementation);
    for (size_t i = 0; i < MAX_IMPLEMENTATIONS; i++)
        free(set->references[i].products);
    free(set->samples);
    *set = (timing_set_t){0};
}
