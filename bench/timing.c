/* Interleaved timing, and output errors. */
#include "bench/timing.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "probes/select/calibration.h"

enum { MIN_ROUNDS = 3 };
static const double sample_seconds = 0.01, long_call_seconds = 0.04;

/* Each library's threads spin for a while after a call, on the cores that the next side needs. */
static void wait_until_idle(void) {
    enum { PAUSE_MICROSECONDS = 10000, MAX_PAUSES = 100 };
    for (int pauses = 0; pauses < MAX_PAUSES; pauses++) {
        const clock_t before = clock();
        usleep(PAUSE_MICROSECONDS);
        if (clock() - before < CLOCKS_PER_SEC / 1000)
            return;
    }
}

double time_calls(implementation_t *subject, double min_seconds) {
    const double start = clock_seconds();
    for (size_t calls = 1;; calls++) {
        subject->call(subject);
        const double elapsed = clock_seconds() - start;
        if (elapsed >= min_seconds)
            return elapsed / (double)calls;
    }
}

/* The first calls only warm the caches, and let the scheduler spread the threads that they woke,
 * unless one is too long for that to matter. */
static float take_sample(implementation_t *each, size_t threads) {
    if (threads > 1)
        wait_until_idle();
    double seconds = time_calls(each, threads > 1 ? sample_seconds : 0);
    if (seconds <= long_call_seconds * (double)threads)
        seconds = time_calls(each, sample_seconds);
    return (float)(seconds / (double)max_size(each->products, 1));
}

static status_t find_reference(timing_set_t *all, const matrix_t *weights, const matrix_t *x,
                               const double **products) {
    reference_output_t *found = all->references;
    while (found->weights != weights && found->weights &&
           found < all->references + MAX_IMPLEMENTATIONS - 1)
        found++;
    if (found->weights != weights) {
        const row_reader_t reader = matrix_rows(weights);
        free(found->products);
        *found = (reference_output_t){0};
        TRY(reference_gemm_original(&reader, x, &found->products));
        found->weights = weights;
    }
    *products = found->products;
    return OK;
}

/* Y's first rows are those of the `distinct` rows of X. */
static status_t measure_error(timing_set_t *all, timing_entry_t *each, const matrix_t *distinct,
                              const matmul_args_t *now) {
    const double *products;
    TRY(find_reference(all, each->weights, distinct, &products));
    if (each->side.collect)
        each->side.collect(&each->side);
    each->error = relative_output_error(products, now->y,
                                        min_size(distinct->rows, now->m) * each->weights->rows);
    return OK;
}

/* Getting ready and checking the output come with the first round, to save a call. */
static status_t run_round(timing_set_t *all, const matrix_t *distinct, const matmul_args_t *now,
                          size_t max_rounds) {
    const bool is_first = all->rounds == 0;
    for (size_t i = 0; i < all->count; i++) {
        timing_entry_t *each = &all->entries[i];
        if (!each->side.call)
            continue;
        if (is_first)
            TRY(each->side.prepare(&each->side, now));
        if (is_first && each->weights)
            memset(now->y, 0, now->m * each->weights->rows * sizeof(float));
        all->samples[i * max_rounds + all->rounds] = take_sample(&each->side, now->threads);
        if (is_first && each->weights)
            TRY(measure_error(all, each, distinct, now));
    }
    all->rounds++;
    return OK;
}

static status_t take_medians(timing_set_t *all, size_t max_rounds) {
    AUTO_FREE float *sorted = NULL;
    TRY(ALLOCATE(sorted, all->rounds));
    for (size_t i = 0; i < all->count; i++) {
        all->entries[i].samples = all->samples + i * max_rounds;
        memcpy(sorted, all->entries[i].samples, all->rounds * sizeof *sorted);
        all->entries[i].seconds = sort_for_median(sorted, all->rounds);
    }
    return OK;
}

status_t timing_set_measure(timing_set_t *all, size_t rows, size_t cols, size_t m, size_t threads,
                            size_t rounds) {
    SCOPED(matrix_free) matrix_t distinct = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t x = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t y = {0};
    TRY(default_activations(cols, &distinct));
    static const device_context_t host = {.platform = &cpu_platform};
    TRY(guarded_buffer_create(&host, NULL, m * cols * sizeof(float), FOR_SCRATCH, &x));
    TRY(guarded_buffer_create(&host, NULL, m * rows * sizeof(float), FOR_SCRATCH, &y));
    for (size_t row = 0; row < m; row++)
        memcpy(x.bytes + row * cols * sizeof(float), matrix_row(&distinct, row % distinct.rows),
               cols * sizeof(float));
    const matmul_args_t now = {m, threads, (const float *)x.bytes, (float *)y.bytes,
                               m <= MAX_COLD_BATCH};

    free(all->samples);
    TRY(ALLOCATE(all->samples, all->count * rounds));
    all->rounds = 0;
    TRY(run_round(all, &distinct, &now, rounds));
    const double deadline = all->time_limit > 0 ? clock_seconds() + all->time_limit : INFINITY;
    while (all->rounds < rounds && (all->rounds < MIN_ROUNDS || clock_seconds() < deadline))
        TRY(run_round(all, &distinct, &now, rounds));
    return take_medians(all, rounds);
}

void timing_set_free(timing_set_t *all) {
    for (timing_entry_t *each = all->entries; each < all->entries + all->count; each++)
        implementation_free(&each->side);
    for (size_t i = 0; i < MAX_IMPLEMENTATIONS; i++)
        free(all->references[i].products);
    free(all->samples);
    *all = (timing_set_t){0};
}
