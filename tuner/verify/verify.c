/* The calls that a plan must get right, cheapest first. */
#include "tuner/verify/verify.h"

#include <pthread.h>

#include "tuner/verify/shared_weights.h"
#include "tuner/verify/synthetic.h"

enum {
    MAX_REAL_ROWS = 130,
    EVERY_EXTRA = CALL_BIAS | CALL_ACCUMULATE | CALL_UNALIGNED_STRIDES | CALL_REVERSED_TASKS,
    SAMPLE_WORK = 1 << 24 /* the multiply-adds of a sampled call, unless three tiles are more */
};

static bool is_for_cpu(const test_fixture_t *exam) {
    return exam->packer->target == OPSCOPE_CPU;
}

static status_t add_weights(test_fixture_t *exam, weight_set_t set, const encoded_t *tensor) {
    return shared_weights_pack(exam->packer, tensor, &exam->packed[set], &exam->descriptors[set]);
}

static status_t add_patterns(test_fixture_t *exam) {
    const problem_t *subject = &exam->problem;
    SCOPED(encoded_free) encoded_t patterns = {0};
    TRY((is_for_cpu(exam) ? periodic_synthetic_weights : synthetic_weights)(
        &subject->format, subject->n, subject->k, &patterns));
    expected_outputs_free(
        &exam->expected[SYNTHETIC_WEIGHTS]); /* which an attempt that failed may have left */
    TRY(expected_outputs_for_synthetic(&patterns, &subject->activations, subject->io_type,
                                       &exam->expected[SYNTHETIC_WEIGHTS]));
    return add_weights(exam, SYNTHETIC_WEIGHTS, &patterns);
}

status_t test_fixture_ensure_synthetic(const test_fixture_t *exam) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    /* They follow from the problem, so making them late changes nothing that a caller can see. */
    const status_t outcome =
        exam->packed[SYNTHETIC_WEIGHTS].data ? OK : add_patterns((test_fixture_t *)exam);
    pthread_mutex_unlock(&lock);
    return outcome;
}

static test_fixture_t blank_examination(const problem_t *subject, const packer_t *how) {
    return (test_fixture_t){.n = subject->n, .k = subject->k, .problem = *subject, .packer = how};
}

status_t test_fixture_create_synthetic(const problem_t *subject, const packer_t *how,
                                       test_fixture_t *out) {
    *out = blank_examination(subject, how);
    return add_patterns(out);
}

status_t test_fixture_create(const encoded_t *tensor, const packer_t *how,
                             const activations_t *rounding, opscope_type type, const matrix_t *x,
                             test_fixture_t *out) {
    *out = blank_examination(
        &(problem_t){tensor->format, tensor->rows, tensor->cols, *rounding, .io_type = type}, how);
    if (!is_for_cpu(out))
        TRY(add_patterns(out));
    TRY(add_weights(out, REAL_WEIGHTS, tensor));
    return expected_outputs_for_inputs(tensor, rounding, type, x, &out->expected[REAL_WEIGHTS]);
}

void test_fixture_free(test_fixture_t *subject) {
    for (size_t i = 0; i < WEIGHT_SETS; i++) {
        shared_weights_release(&subject->packed[i], subject->descriptors[i]);
        expected_outputs_free(&subject->expected[i]);
    }
}

static status_t run_locally(void *context, weight_set_t weights, const test_call_t *request,
                            float *y) {
    local_plan_t *self = context;
    self->op.weights = self->weights[weights];
    return harness_call(self->device_context, &self->op, request, y);
}

void runner_describe(runner_t *out, const device_t *where, const opscope_step *const *steps,
                     size_t step_count, size_t row_multiple) {
    out->m_multiple = row_multiple;
    out->m_per_task = 1;
    for (size_t i = 0; i < step_count; i++)
        out->m_per_task = max_size(out->m_per_task, steps[i]->rows_per_task);
    out->subset_tile_n = where->is_simulated ? subset_tile_n(steps, step_count) : 0;
}

runner_t local_runner(local_plan_t *plan, unsigned sum_bits) {
    const opscope_plan *only = plan->op.plans[0];
    runner_t out = {.run = run_locally, .context = plan, .sum_bits = sum_bits};
    runner_describe(&out, &plan->device_context->device, only->steps, only->step_count,
                    only->row_multiple);
    return out;
}

static tile_subset_t sample_for(const test_fixture_t *exam, const runner_t *plan, size_t m) {
    return tile_subset_of(plan->subset_tile_n, exam->n,
                          SAMPLE_WORK / round_up(m, plan->m_per_task) / exam->k);
}

/* Outputs are judged a row at a time, because all of them can be as large as the weights. */
typedef struct {
    const test_fixture_t *exam;
    const runner_t *plan;
    weight_set_t weights;
    const expected_outputs_t *known; /* if not those of the examination */
    test_call_t request;
    const double *original_products; /* if set, `gap` gets the outputs' distance from them */
    error_sums_t gap;
} attempt_t;

static status_t judge_row(void *context, size_t row, const float *y) {
    attempt_t *self = context;
    const size_t width = self->exam->n;
    TRY(expected_outputs_compare_token(self->known, &self->request, self->plan->sum_bits, row, y));
    for (size_t col = 0; self->original_products && col < width; col++)
        if (tile_subset_has(&self->request.subset, col))
            error_sums_add(&self->gap, self->original_products[row * width + col], y[col]);
    return OK;
}

static status_t run_attempt(attempt_t *self, size_t m, unsigned extras) {
    const test_fixture_t *exam = self->exam;
    AUTO_FREE float *x = NULL;
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(x, m * exam->k));
    TRY(ALLOCATE(y, exam->n));
    if (!self->known)
        self->known = &exam->expected[self->weights];
    expected_outputs_make_x(self->known, m, x);
    self->request = (test_call_t){m, x, extras, sample_for(exam, self->plan, m), judge_row, self};
    return self->plan->run(self->plan->context, self->weights, &self->request, y);
}

status_t verify_synthetic_quick(const test_fixture_t *exam, const runner_t *plan) {
    TRY(test_fixture_ensure_synthetic(exam));
    return run_attempt(&(attempt_t){exam, plan, .weights = SYNTHETIC_WEIGHTS},
                       exam->expected[SYNTHETIC_WEIGHTS].x.rows, EVERY_EXTRA);
}

/* A 16-bit output may round away all that is added to a product, so here the products are zero.
 * And f16 must overflow where it should. */
static status_t verify_narrow_outputs(const test_fixture_t *exam, const runner_t *plan) {
    enum { ROWS = 4 }; /* those of integers and of extremes */
    expected_outputs_t scaled = exam->expected[SYNTHETIC_WEIGHTS];
    attempt_t each = {exam, plan, SYNTHETIC_WEIGHTS, .known = &scaled};
    scaled.x_scale = 0;
    TRY(run_attempt(&each, 1, CALL_BIAS | CALL_ACCUMULATE));
    TRY(run_attempt(&each, ROWS, CALL_BIAS | CALL_ACCUMULATE | CALL_UNALIGNED_STRIDES));
    scaled.x_scale = expected_outputs_max_x_scale(&scaled);
    return scaled.type == OPSCOPE_F16 ? run_attempt(&each, ROWS, 0) : OK;
}

status_t verify_synthetic_full(const test_fixture_t *exam, const runner_t *plan) {
    TRY(test_fixture_ensure_synthetic(exam));
    attempt_t each = {exam, plan, .weights = SYNTHETIC_WEIGHTS};
    const size_t tile = plan->m_multiple, known_rows = exam->expected[SYNTHETIC_WEIGHTS].x.rows;
    /* Every way to fill a tile, and each extra without the others. */
    static const unsigned extras[] = {0, CALL_BIAS | CALL_REVERSED_TASKS, CALL_ACCUMULATE,
                                      CALL_UNALIGNED_STRIDES};
    /* A plan that is sampled has passed all of this on its miniature, and each call is slow. */
    const bool is_brief = plan->subset_tile_n;
    for (size_t m = 1; m <= (is_brief ? 1 : max_size(tile, COUNT_OF(extras))); m++)
        TRY(run_attempt(&each, m, extras[(m - 1) % COUNT_OF(extras)]));
    TRY(run_attempt(&each, known_rows, CALL_ALIGNED_STRIDES));
    if (!is_brief && exam->problem.io_type != OPSCOPE_F32)
        TRY(verify_narrow_outputs(exam, plan));
    /* Whole tasks, and a ragged one after them. */
    return run_attempt(&each, (is_brief ? 1 : 2) * plan->m_per_task + tile + 1, EVERY_EXTRA);
}

status_t verify_on_real_weights(const test_fixture_t *exam, const runner_t *plan, size_t batch) {
    return run_attempt(&(attempt_t){exam, plan, .weights = REAL_WEIGHTS},
                       min_size(batch, MAX_REAL_ROWS), 0);
}

status_t measure_output_error(const test_fixture_t *exam, const runner_t *plan,
                              const double *original_products, double *error) {
    attempt_t only = {exam, plan, REAL_WEIGHTS, .original_products = original_products};
    TRY(run_attempt(&only, exam->expected[REAL_WEIGHTS].x.rows, 0));
    *error = relative_error(only.gap.error, only.gap.norm);
    return OK;
}
