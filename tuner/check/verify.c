/* The calls that a plan must get right, cheapest first. */
#include "tuner/check/verify.h"

#include "tuner/check/patterns.h"

enum {
    MOST_REAL_ROWS = 130,
    SAMPLE_WORK = 1 << 24 /* the multiply-adds of a sampled call, unless three tiles are more */
};

status examination_of_patterns(const problem *subject, const packer *how, examination *out) {
    *out = (examination){.rows = subject->rows, .cols = subject->cols};
    SCOPED(encoded_free) encoded patterns = {0};
    TRY(pattern_weights(&subject->format, subject->rows, subject->cols, &patterns));
    TRY(pack_tensor(how, &patterns, &out->packed[PATTERN_WEIGHTS]));
    return answers_for_patterns(&patterns, &subject->activations, subject->io_type,
                                &out->known[PATTERN_WEIGHTS]);
}

status examination_create(const encoded *tensor, const packer *how, const activations *rounding,
                          opscope_type type, const matrix *x, examination *out) {
    const problem subject = {tensor->format, tensor->rows, tensor->cols, *rounding,
                             .io_type = type};
    TRY(examination_of_patterns(&subject, how, out));
    TRY(pack_tensor(how, tensor, &out->packed[REAL_WEIGHTS]));
    return answers_for_inputs(tensor, rounding, type, x, &out->known[REAL_WEIGHTS]);
}

void examination_free(examination *subject) {
    for (size_t i = 0; i < WEIGHT_SETS; i++) {
        buffer_free(&subject->packed[i]);
        answers_free(&subject->known[i]);
    }
}

static status run_locally(void *context, weight_set weights, const call *request, float *y) {
    local_plan *self = context;
    self->op.weights = self->weights[weights];
    return harness_call(self->where, &self->op, request, y);
}

void runner_describe(runner *out, const device *where, const opscope_step *const *steps,
                     size_t step_count, size_t row_multiple) {
    out->row_multiple = row_multiple;
    out->rows_per_task = 1;
    for (size_t i = 0; i < step_count; i++)
        out->rows_per_task = max_size(out->rows_per_task, steps[i]->rows_per_task);
    out->sample_width = where->is_simulated ? sample_width(steps, step_count) : 0;
}

runner local_runner(local_plan *plan, unsigned sum_bits) {
    const opscope_plan *only = plan->op.plans[0];
    runner out = {.run = run_locally, .context = plan, .sum_bits = sum_bits};
    runner_describe(&out, &plan->where->device, only->steps, only->step_count, only->row_multiple);
    return out;
}

static tile_sample sample_for(const examination *exam, const runner *plan, size_t m) {
    return sample_of(plan->sample_width, exam->rows,
                     SAMPLE_WORK / round_up(m, plan->rows_per_task) / exam->cols);
}

/* Leaves the output in `*y`, which the caller frees. */
static status try_call(const examination *exam, const runner *plan, weight_set weights, size_t m,
                       unsigned extras, float **y) {
    AUTO_FREE float *x = NULL;
    TRY(ALLOCATE(x, m * exam->cols));
    free(*y);
    TRY(ALLOCATE(*y, m * exam->rows));
    answers_make_x(&exam->known[weights], m, x);
    const call request = {m, x, extras, sample_for(exam, plan, m)};
    TRY(plan->run(plan->context, weights, &request, *y));
    return answers_compare(&exam->known[weights], &request, plan->sum_bits, *y);
}

status verify_on_patterns(const examination *exam, const runner *plan) {
    AUTO_FREE float *y = NULL;
    const size_t tile = plan->row_multiple, known_rows = exam->known[PATTERN_WEIGHTS].x.rows;
    /* Every way to fill a tile, and each extra without the others. */
    static const unsigned extras[] = {0, WITH_BIAS | SCATTERED, ACCUMULATING, WITH_GAPS};
    /* A plan that is sampled has passed all of this on its miniature, and each call is slow. */
    const bool is_brief = plan->sample_width;
    for (size_t m = 1; m <= (is_brief ? 1 : max_size(tile, COUNT_OF(extras))); m++)
        TRY(try_call(exam, plan, PATTERN_WEIGHTS, m, extras[(m - 1) % COUNT_OF(extras)], &y));
    TRY(try_call(exam, plan, PATTERN_WEIGHTS, known_rows, WITH_EVEN_GAPS, &y));
    /* Whole tasks, and a ragged one after them. */
    return try_call(exam, plan, PATTERN_WEIGHTS,
                    (is_brief ? 1 : 2) * plan->rows_per_task + tile + 1,
                    WITH_BIAS | ACCUMULATING | WITH_GAPS | SCATTERED, &y);
}

status verify_on_real_weights(const examination *exam, const runner *plan, size_t batch) {
    AUTO_FREE float *y = NULL;
    return try_call(exam, plan, REAL_WEIGHTS, min_size(batch, MOST_REAL_ROWS), 0, &y);
}

status measure_output_error(const examination *exam, const runner *plan,
                            const double *original_products, double *error) {
    const size_t m = exam->known[REAL_WEIGHTS].x.rows;
    AUTO_FREE float *y = NULL;
    TRY(try_call(exam, plan, REAL_WEIGHTS, m, 0, &y));
    const tile_sample sample = sample_for(exam, plan, m);
    AUTO_FREE double *wanted = NULL;
    TRY(ALLOCATE(wanted, m * exam->rows));
    size_t count = 0;
    for (size_t i = 0; i < m * exam->rows; i++) {
        wanted[count] = original_products[i];
        y[count] = y[i];
        count += sample_has(&sample, i % exam->rows);
    }
    *error = outputs_error(wanted, y, count);
    return OK;
}
