/* The calls that a plan must get right, cheapest first. */
#include "tuner/verify/verify.h"

#include <pthread.h>

#include "tuner/verify/shared_weights.h"
#include "tuner/verify/synthetic.h"

enum {
    MAX_REAL_ROWS = 130,
    EVERY_EXTRA = WITH_BIAS | ACCUMULATING | WITH_GAPS | SCATTERED,
    SAMPLE_WORK = 1 << 24 /* the multiply-adds of a sampled call, unless three tiles are more */
};

static bool is_for_cpu(const examination_t *exam) {
    return exam->how->target == OPSCOPE_CPU;
}

static status_t add_weights(examination_t *exam, weight_set_t set, const encoded_t *tensor) {
    return shared_pack(exam->how, tensor, &exam->packed[set], &exam->descriptors[set]);
}

static status_t add_patterns(examination_t *exam) {
    const problem_t *subject = &exam->subject;
    SCOPED(encoded_free) encoded_t patterns = {0};
    TRY((is_for_cpu(exam) ? periodic_pattern_weights
                          : pattern_weights)(&subject->format, subject->n, subject->k, &patterns));
    answers_free(&exam->known[PATTERN_WEIGHTS]); /* which an attempt that failed may have left */
    TRY(answers_for_patterns(&patterns, &subject->activations, subject->io_type,
                             &exam->known[PATTERN_WEIGHTS]));
    return add_weights(exam, PATTERN_WEIGHTS, &patterns);
}

status_t examination_need_patterns(const examination_t *exam) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    /* They follow from the problem, so making them late changes nothing that a caller can see. */
    const status_t outcome =
        exam->packed[PATTERN_WEIGHTS].data ? OK : add_patterns((examination_t *)exam);
    pthread_mutex_unlock(&lock);
    return outcome;
}

static examination_t blank_examination(const problem_t *subject, const packer_t *how) {
    return (examination_t){.rows = subject->n, .cols = subject->k, .subject = *subject, .how = how};
}

status_t examination_of_patterns(const problem_t *subject, const packer_t *how,
                                 examination_t *out) {
    *out = blank_examination(subject, how);
    return add_patterns(out);
}

status_t examination_create(const encoded_t *tensor, const packer_t *how,
                            const activations_t *rounding, opscope_type type, const matrix_t *x,
                            examination_t *out) {
    *out = blank_examination(
        &(problem_t){tensor->format, tensor->rows, tensor->cols, *rounding, .io_type = type}, how);
    if (!is_for_cpu(out))
        TRY(add_patterns(out));
    TRY(add_weights(out, REAL_WEIGHTS, tensor));
    return answers_for_inputs(tensor, rounding, type, x, &out->known[REAL_WEIGHTS]);
}

void examination_free(examination_t *subject) {
    for (size_t i = 0; i < WEIGHT_SETS; i++) {
        shared_release(&subject->packed[i], subject->descriptors[i]);
        answers_free(&subject->known[i]);
    }
}

static status_t run_locally(void *context, weight_set_t weights, const call_t *request, float *y) {
    local_plan_t *self = context;
    self->op.weights = self->weights[weights];
    return harness_call(self->where, &self->op, request, y);
}

void runner_describe(runner_t *out, const device_t *where, const opscope_step *const *steps,
                     size_t step_count, size_t row_multiple) {
    out->row_multiple = row_multiple;
    out->rows_per_task = 1;
    for (size_t i = 0; i < step_count; i++)
        out->rows_per_task = max_size(out->rows_per_task, steps[i]->rows_per_task);
    out->sample_width = where->is_simulated ? sample_width(steps, step_count) : 0;
}

runner_t local_runner(local_plan_t *plan, unsigned sum_bits) {
    const opscope_plan *only = plan->op.plans[0];
    runner_t out = {.run = run_locally, .context = plan, .sum_bits = sum_bits};
    runner_describe(&out, &plan->where->device, only->steps, only->step_count, only->row_multiple);
    return out;
}

static tile_sample_t sample_for(const examination_t *exam, const runner_t *plan, size_t m) {
    return sample_of(plan->sample_width, exam->rows,
                     SAMPLE_WORK / round_up(m, plan->rows_per_task) / exam->cols);
}

/* Outputs are judged a row at a time, because all of them can be as large as the weights. */
typedef struct {
    const examination_t *exam;
    const runner_t *plan;
    weight_set_t weights;
    const answers_t *known; /* if not those of the examination */
    call_t request;
    const double *original_products; /* if set, `gap` gets the outputs' distance from them */
    error_sums_t gap;
} attempt_t;

static status_t judge_row(void *context, size_t row, const float *y) {
    attempt_t *self = context;
    const size_t width = self->exam->rows;
    TRY(answers_compare_row(self->known, &self->request, self->plan->sum_bits, row, y));
    for (size_t col = 0; self->original_products && col < width; col++)
        if (sample_has(&self->request.sample, col))
            error_sums_add(&self->gap, self->original_products[row * width + col], y[col]);
    return OK;
}

static status_t run_attempt(attempt_t *self, size_t m, unsigned extras) {
    const examination_t *exam = self->exam;
    AUTO_FREE float *x = NULL;
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(x, m * exam->cols));
    TRY(ALLOCATE(y, exam->rows));
    if (!self->known)
        self->known = &exam->known[self->weights];
    answers_make_x(self->known, m, x);
    self->request = (call_t){m, x, extras, sample_for(exam, self->plan, m), judge_row, self};
    return self->plan->run(self->plan->context, self->weights, &self->request, y);
}

status_t verify_briefly(const examination_t *exam, const runner_t *plan) {
    TRY(examination_need_patterns(exam));
    return run_attempt(&(attempt_t){exam, plan, .weights = PATTERN_WEIGHTS},
                       exam->known[PATTERN_WEIGHTS].x.rows, EVERY_EXTRA);
}

/* A 16-bit output may round away all that is added to a product, so here the products are zero.
 * And f16 must overflow where it should. */
static status_t verify_narrow_outputs(const examination_t *exam, const runner_t *plan) {
    enum { ROWS = 4 }; /* those of integers and of extremes */
    answers_t scaled = exam->known[PATTERN_WEIGHTS];
    attempt_t each = {exam, plan, PATTERN_WEIGHTS, .known = &scaled};
    scaled.gain = 0;
    TRY(run_attempt(&each, 1, WITH_BIAS | ACCUMULATING));
    TRY(run_attempt(&each, ROWS, WITH_BIAS | ACCUMULATING | WITH_GAPS));
    scaled.gain = answers_loudest_gain(&scaled);
    return scaled.type == OPSCOPE_F16 ? run_attempt(&each, ROWS, 0) : OK;
}

status_t verify_on_patterns(const examination_t *exam, const runner_t *plan) {
    TRY(examination_need_patterns(exam));
    attempt_t each = {exam, plan, .weights = PATTERN_WEIGHTS};
    const size_t tile = plan->row_multiple, known_rows = exam->known[PATTERN_WEIGHTS].x.rows;
    /* Every way to fill a tile, and each extra without the others. */
    static const unsigned extras[] = {0, WITH_BIAS | SCATTERED, ACCUMULATING, WITH_GAPS};
    /* A plan that is sampled has passed all of this on its miniature, and each call is slow. */
    const bool is_brief = plan->sample_width;
    for (size_t m = 1; m <= (is_brief ? 1 : max_size(tile, COUNT_OF(extras))); m++)
        TRY(run_attempt(&each, m, extras[(m - 1) % COUNT_OF(extras)]));
    TRY(run_attempt(&each, known_rows, WITH_EVEN_GAPS));
    if (!is_brief && exam->subject.io_type != OPSCOPE_F32)
        TRY(verify_narrow_outputs(exam, plan));
    /* Whole tasks, and a ragged one after them. */
    return run_attempt(&each, (is_brief ? 1 : 2) * plan->rows_per_task + tile + 1, EVERY_EXTRA);
}

status_t verify_on_real_weights(const examination_t *exam, const runner_t *plan, size_t batch) {
    return run_attempt(&(attempt_t){exam, plan, .weights = REAL_WEIGHTS},
                       min_size(batch, MAX_REAL_ROWS), 0);
}

status_t measure_output_error(const examination_t *exam, const runner_t *plan,
                              const double *original_products, double *error) {
    attempt_t only = {exam, plan, REAL_WEIGHTS, .original_products = original_products};
    TRY(run_attempt(&only, exam->known[REAL_WEIGHTS].x.rows, 0));
    *error = relative_error(only.gap.error, only.gap.norm);
    return OK;
}
