/* The calls that a plan must get right, cheapest first. */
#include "tuner/check/verify.h"

#include "tuner/check/patterns.h"

enum { MOST_REAL_ROWS = 130 };

status examination_create(const encoded *tensor, const packer *how, const activations *rounding,
                          opscope_type type, const matrix *x, examination *out) {
    *out = (examination){.rows = tensor->rows, .cols = tensor->cols};
    SCOPED(encoded_free) encoded patterns = {0};
    TRY(pattern_weights(&tensor->format, tensor->rows, tensor->cols, &patterns));
    TRY(pack_tensor(how, &patterns, &out->packed[PATTERN_WEIGHTS]));
    TRY(answers_for_patterns(&patterns, rounding, type, &out->known[PATTERN_WEIGHTS]));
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
    return harness_call(&self->op, self->pool, request, y);
}

runner local_runner(local_plan *plan) {
    const opscope_plan *only = plan->op.plans[0];
    return (runner){run_locally, plan, only->row_multiple,
                    only->steps[only->step_count - 1]->rows_per_task};
}

/* Leaves the output in `*y`, which the caller frees. */
static status try_call(const examination *exam, const runner *plan, weight_set weights, size_t m,
                       unsigned extras, float **y) {
    AUTO_FREE float *x = NULL;
    TRY(ALLOCATE(x, m * exam->cols));
    free(*y);
    TRY(ALLOCATE(*y, m * exam->rows));
    answers_make_x(&exam->known[weights], m, x);
    const call request = {m, x, extras};
    TRY(plan->run(plan->context, weights, &request, *y));
    return answers_compare(&exam->known[weights], &request, *y);
}

status verify_on_patterns(const examination *exam, const runner *plan) {
    AUTO_FREE float *y = NULL;
    const size_t tile = plan->row_multiple, known_rows = exam->known[PATTERN_WEIGHTS].x.rows;
    /* Every way to fill a tile, and each extra without the others. */
    static const unsigned extras[] = {0, WITH_BIAS | SCATTERED, ACCUMULATING, WITH_GAPS};
    for (size_t m = 1; m <= max_size(tile, COUNT_OF(extras)); m++)
        TRY(try_call(exam, plan, PATTERN_WEIGHTS, m, extras[(m - 1) % COUNT_OF(extras)], &y));
    TRY(try_call(exam, plan, PATTERN_WEIGHTS, known_rows, 0, &y));
    /* Two whole tasks, and a ragged one after them. */
    return try_call(exam, plan, PATTERN_WEIGHTS, 2 * plan->rows_per_task + tile + 1,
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
    *error = outputs_error(original_products, y, m * exam->rows);
    return OK;
}
