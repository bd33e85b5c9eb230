/* Paired timing, and the tables of the studies of scaling. */
#include "bench/scaling.h"

#include <stdio.h>

#include "base/log.h"
#include "base/random.h"
#include "bench/timing.h"

static status_t take_sample(trial_t *each, const guarded_t *x, const guarded_t *y, double seconds) {
    const setting_t now = {.m = each->m,
                           .threads = each->threads,
                           .x = (const float *)x->bytes,
                           .y = (float *)y->bytes,
                           .is_cold = each->is_cold};
    TRY(each->side->prepare(each->side, &now));
    if (each->threads > 1) /* until the scheduler has spread the threads that just woke */
        time_calls(each->side, seconds / 2);
    each->seconds[each->rounds++] = (float)time_calls(each->side, seconds);
    return OK;
}

status_t trials_run(trial_t *trials, size_t count, size_t rounds, double sample_seconds) {
    if (rounds > MAX_TRIAL_ROUNDS)
        return FAIL(BAD_INPUT, "this study takes at most %d rounds", MAX_TRIAL_ROUNDS);
    size_t values = 0;
    for (trial_t *each = trials; each < trials + count; each++) {
        values = max_size(values, each->m * max_size(each->shape.rows, each->shape.cols));
        each->rounds = 0;
    }
    static const machine_t host = {.platform = &cpu_platform};
    const size_t size = round_up(values * sizeof(float), 64); /* they end at a page's edge */
    SCOPED(guarded_free) guarded_t x = {0};
    SCOPED(guarded_free) guarded_t y = {0};
    TRY(guarded_create(&host, NULL, size, FOR_SCRATCH, &x));
    TRY(guarded_create(&host, NULL, size, FOR_SCRATCH, &y));
    random_fill_gaussian(&(rng_t){0}, (float *)x.bytes, values);
    for (size_t round = 0; round < rounds; round++)
        for (size_t i = 0; i < count; i++)
            TRY(take_sample(&trials[i], &x, &y, sample_seconds));
    return OK;
}

double trial_mean(const trial_t *subject) {
    double sum = 0;
    for (size_t round = 0; round < subject->rounds; round++)
        sum += subject->seconds[round];
    return sum / (double)subject->rounds;
}

double trial_ratio(const trial_t *over, const trial_t *under) {
    float ratios[MAX_TRIAL_ROUNDS];
    for (size_t round = 0; round < over->rounds; round++)
        ratios[round] = over->seconds[round] / under->seconds[round];
    return sort_for_median(ratios, over->rounds);
}

status_t print_tables(const study_options_t *options, const char *heading,
                      row_writer_t *write_row) {
    for (size_t i = 0; i < max_size(options->shapes.count, 1); i++) {
        const dimensions_t shape =
            (options->shapes.count ? options->shapes : usual_shapes).items[i];
        SCOPED(shelf_free) weight_shelf_t shelf = {options->folder, .shape = shape};
        SCOPED(buffer_free) buffer_t table = {0};
        for (const pairing_t *each = pairings; each->format; each++)
            if (is_wanted(options, each, false) && (each->is_main || options->formats.count))
                TRY(write_row(options, each, &shelf, &table));
        TRY(buffer_status(&table));
        if (!table.size)
            return FAIL(BAD_INPUT, "--format names none of the benchmark's CPU formats");
        log_clear();
        printf("\n%zu x %zu%s\n%s", shape.rows, shape.cols, heading, table.data);
        fflush(stdout);
    }
    return OK;
}

batch_list_t batches_of(const study_options_t *options) {
    return options->batches.count ? options->batches : DEFAULT_BATCHES;
}

status_t open_on_shelf(const study_options_t *options, const pairing_t *subject,
                       weight_shelf_t *shelf, size_t threads, side_t *out) {
    const sample_weights_t *weights;
    TRY(shelf_take(shelf, subject->kind, &weights));
    const batch_list_t batches = batches_of(options);
    const our_request_t request = cpu_request(options, subject, weights, &batches, threads);
    return open_ours(&request, out);
}
