/* Interleaved timing, and output errors. */
#include "bench/lineup.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "probes/calibration.h"

static const double sample_seconds = 0.02;

/* Each library's threads spin for a while after a call, on the cores that the next side needs. */
static void wait_until_idle(void) {
    enum { PAUSE_MICROSECONDS = 10000, MOST_PAUSES = 100 };
    for (int pauses = 0; pauses < MOST_PAUSES; pauses++) {
        const clock_t before = clock();
        usleep(PAUSE_MICROSECONDS);
        if (clock() - before < CLOCKS_PER_SEC / 1000)
            return;
    }
}

static float take_sample(side *each, size_t threads) {
    if (!each->call)
        return 0;
    if (threads > 1)
        wait_until_idle();
    double start = clock_seconds();
    each->call(each);
    double elapsed = clock_seconds() - start;
    if (elapsed > 5 * sample_seconds) /* too long for waking up to matter */
        return (float)elapsed;
    size_t calls = 0;
    start = clock_seconds();
    do {
        each->call(each);
        calls++;
        elapsed = clock_seconds() - start;
    } while (elapsed < sample_seconds);
    return (float)(elapsed / (double)calls);
}

static status measure_error(entry *each, const matrix *x, const setting *now) {
    side *subject = &each->side;
    AUTO_FREE double *products = NULL;
    const row_reader reader = matrix_rows(each->weights);
    TRY(product_of_original(&reader, x, &products));
    memset(now->y, 0, now->m * each->weights->rows * sizeof(float));
    subject->call(subject);
    if (subject->collect)
        subject->collect(subject);
    each->error = outputs_error(products, now->y, x->rows * each->weights->rows);
    return OK;
}

status lineup_measure(lineup *all, size_t rows, size_t cols, size_t m, size_t threads,
                      size_t rounds) {
    SCOPED(matrix_free) matrix distinct = {0};
    SCOPED(guarded_free) guarded x = {0};
    SCOPED(guarded_free) guarded y = {0};
    AUTO_FREE float *samples = NULL;
    TRY(default_activations(cols, &distinct));
    static const machine host = {.platform = &cpu_platform};
    TRY(guarded_create(&host, NULL, m * cols * sizeof(float), FOR_SCRATCH, &x));
    TRY(guarded_create(&host, NULL, m * rows * sizeof(float), FOR_SCRATCH, &y));
    TRY(ALLOCATE(samples, all->count * rounds));
    for (size_t row = 0; row < m; row++)
        memcpy(x.bytes + row * cols * sizeof(float), matrix_row(&distinct, row % distinct.rows),
               cols * sizeof(float));
    distinct.rows = min_size(distinct.rows, m);

    const setting now = {m, threads, (const float *)x.bytes, (float *)y.bytes,
                         m <= LARGEST_COLD_BATCH};
    for (entry *each = all->entries; each < all->entries + all->count; each++) {
        if (!each->side.call)
            continue;
        TRY(each->side.prepare(&each->side, &now));
        if (each->weights)
            TRY(measure_error(each, &distinct, &now));
    }
    for (size_t round = 0; round < rounds; round++)
        for (size_t i = 0; i < all->count; i++)
            samples[i * rounds + round] = take_sample(&all->entries[i].side, threads);
    for (size_t i = 0; i < all->count; i++) {
        qsort(samples + i * rounds, rounds, sizeof *samples, compare_floats);
        all->entries[i].seconds =
            samples[i * rounds + rounds / 2] / (double)max_size(all->entries[i].side.products, 1);
    }
    return OK;
}

void lineup_free(lineup *all) {
    for (entry *each = all->entries; each < all->entries + all->count; each++)
        if (each->side.close)
            each->side.close(&each->side);
    all->count = 0;
}
