/* The calls that a plan must get right, cheapest first. */
#include "tuner/verify/verify.h"

#include <pthread.h>

#include "tuner/verify/shared_weights.h"
#include "tuner/verify/synthetic.h"

enum {
    MAX_REAL_TOKENS = 130,
    ALL_CALL_FLAGS = CALL_BIAS | CALL_ACCUMULATE | CALL_UNALIGNED_STRIDES | CALL_REVERSED_TASKS |
                     CALL_INDEXED_ROWS,
    SUBSET_WORK = 1 << 24 /* the multiply-adds of a call on a subset, unless three tiles are more */
};

static bool is_for_cpu(const test_fixture_t *fixture) {
    return fixture->packer->target == OPSCOPE_CPU;
}

static status_t add_weights(test_fixture_t *fixture, weight_set_t set, const encoded_t *tensor) {
    return shared_weights_pack(fixture->packer, tensor, &fixture->packed[set],
                               &fixture->descriptors[set]);
}

static status_t add_synthetic(test_fixture_t *fixture) {
    const problem_t *problem = &fixture->problem;
    SCOPED(encoded_free) encoded_t synthetic = {0};
    TRY((is_for_cpu(fixture) ? periodic_synthetic_weights : synthetic_weights)(
        &problem->format, problem->n, problem->k, &synthetic));
    expected_outputs_free(
        &fixture->expected[SYNTHETIC_WEIGHTS]); /* which an attempt that failed may have left */
    TRY(expected_outputs_for_synthetic(&synthetic, &problem->activations, problem->io_type,
                                       &fixture->expected[SYNTHETIC_WEIGHTS]));
    return add_weights(fixture, SYNTHETIC_WEIGHTS, &synthetic);
}

status_t test_fixture_ensure_synthetic(const test_fixture_t *fixture) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    /* They follow from the problem, so making them late changes nothing that a caller can see. */
    const status_t outcome =
        fixture->packed[SYNTHETIC_WEIGHTS].data ? OK : add_synthetic((test_fixture_t *)fixture);
    pthread_mutex_unlock(&lock);
    return outcome;
}

static test_fixture_t blank_fixture(const problem_t *problem, const packer_t *packer) {
    return (test_fixture_t){
        .n = problem->n, .k = problem->k, .problem = *problem, .packer = packer};
}

status_t test_fixture_create_synthetic(const problem_t *problem, const packer_t *packer,
                                       test_fixture_t *out) {
    *out = blank_fixture(problem, packer);
    return add_synthetic(out);
}

status_t test_fixture_create_unpacked(const encoded_t *tensor, const packer_t *packer,
                                      const activations_t *activations, opscope_type type,
                                      const matrix_t *x, test_fixture_t *out) {
    *out = blank_fixture(
        &(problem_t){tensor->format, tensor->rows, tensor->cols, *activations, .io_type = type},
        packer);
    if (!is_for_cpu(out))
        TRY(add_synthetic(out));
    return expected_outputs_for_inputs(tensor, activations, type, x, &out->expected[REAL_WEIGHTS]);
}

status_t test_fixture_create(const encoded_t *tensor, const packer_t *packer,
                             const activations_t *activations, opscope_type type, const matrix_t *x,
                             test_fixture_t *out) {
    TRY(test_fixture_create_unpacked(tensor, packer, activations, type, x, out));
    return add_weights(out, REAL_WEIGHTS, tensor);
}

void test_fixture_borrow_weights(test_fixture_t *fixture, const buffer_t *packed, int descriptor) {
    fixture->packed[REAL_WEIGHTS] = *packed;
    fixture->descriptors[REAL_WEIGHTS] = descriptor;
    fixture->borrows_real_weights = true;
}

void test_fixture_free(test_fixture_t *fixture) {
    for (size_t i = 0; i < WEIGHT_SETS; i++) {
        if (i != REAL_WEIGHTS || !fixture->borrows_real_weights)
            shared_weights_release(&fixture->packed[i], fixture->descriptors[i]);
        expected_outputs_free(&fixture->expected[i]);
    }
}

static status_t run_locally(void *context, weight_set_t weights, const test_call_t *call,
                            float *y) {
    local_plan_t *plan = context;
    plan->op.weights = plan->weights[weights];
    return harness_call(plan->device_context, &plan->op, call, y);
}

void runner_describe(runner_t *out, const device_t *device, const opscope_step *const *steps,
                     size_t step_count, size_t m_multiple) {
    out->m_multiple = m_multiple;
    out->m_per_task = 1;
    for (size_t i = 0; i < step_count; i++)
        out->m_per_task = max_size(out->m_per_task, steps[i]->rows_per_task);
    out->subset_tile_n = device->is_simulated ? subset_tile_n(steps, step_count) : 0;
}

runner_t local_runner(local_plan_t *plan, unsigned sum_bits) {
    const opscope_plan *first_plan = plan->op.plans[0];
    runner_t out = {.run = run_locally, .context = plan, .sum_bits = sum_bits};
    runner_describe(&out, &plan->device_context->device, first_plan->steps, first_plan->step_count,
                    first_plan->row_multiple);
    return out;
}

static tile_subset_t subset_for(const test_fixture_t *fixture, const runner_t *runner, size_t m) {
    return tile_subset_of(runner->subset_tile_n, fixture->n,
                          SUBSET_WORK / round_up(m, runner->m_per_task) / fixture->k);
}

/* Outputs are checked a token at a time, because all of them can be as large as the weights. */
typedef struct {
    const test_fixture_t *fixture;
    const runner_t *runner;
    weight_set_t weights;
    const expected_outputs_t *expected; /* if not those of the fixture */
    test_call_t call;
    const double *original_products; /* if set, `gap` gets the outputs' distance from them */
    error_sums_t gap;
} test_case_t;

static status_t check_y_row(void *context, size_t token, const float *y) {
    test_case_t *test_case = context;
    const size_t n = test_case->fixture->n;
    const sum_precision_t precision = {test_case->runner->sum_bits,
                                       test_case->runner->has_inexact_sums};
    TRY(expected_outputs_compare_token(test_case->expected, &test_case->call, precision, token, y));
    for (size_t channel = 0; test_case->original_products && channel < n; channel++)
        if (tile_subset_has(&test_case->call.subset, channel))
            error_sums_add(&test_case->gap, test_case->original_products[token * n + channel],
                           y[channel]);
    return OK;
}

static status_t run_test_case(test_case_t *test_case, size_t m, unsigned flags) {
    const test_fixture_t *fixture = test_case->fixture;
    AUTO_FREE float *x = NULL;
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(x, m * fixture->k));
    TRY(ALLOCATE(y, fixture->n));
    if (!test_case->expected)
        test_case->expected = &fixture->expected[test_case->weights];
    expected_outputs_make_x(test_case->expected, m, x);
    test_case->call = (test_call_t){
        m, x, flags, subset_for(fixture, test_case->runner, m), check_y_row, test_case};
    return test_case->runner->run(test_case->runner->context, test_case->weights, &test_case->call,
                                  y);
}

status_t verify_synthetic_quick(const test_fixture_t *fixture, const runner_t *runner) {
    TRY(test_fixture_ensure_synthetic(fixture));
    return run_test_case(&(test_case_t){fixture, runner, .weights = SYNTHETIC_WEIGHTS},
                         fixture->expected[SYNTHETIC_WEIGHTS].x.rows, ALL_CALL_FLAGS);
}

/* A 16-bit output may round away all that is added to a product, so here the products are zero.
 * And f16 must overflow where it should. */
static status_t verify_narrow_outputs(const test_fixture_t *fixture, const runner_t *runner) {
    enum { TOKENS = 4 }; /* the tokens of integers and of extremes */
    expected_outputs_t scaled = fixture->expected[SYNTHETIC_WEIGHTS];
    test_case_t test_case = {fixture, runner, SYNTHETIC_WEIGHTS, .expected = &scaled};
    scaled.x_scale = 0;
    TRY(run_test_case(&test_case, 1, CALL_BIAS | CALL_ACCUMULATE));
    TRY(run_test_case(&test_case, TOKENS, CALL_BIAS | CALL_ACCUMULATE | CALL_UNALIGNED_STRIDES));
    scaled.x_scale = expected_outputs_max_x_scale(&scaled);
    return scaled.type == OPSCOPE_F16 ? run_test_case(&test_case, TOKENS, 0) : OK;
}

status_t verify_synthetic_full(const test_fixture_t *fixture, const runner_t *runner) {
    TRY(test_fixture_ensure_synthetic(fixture));
    test_case_t test_case = {fixture, runner, .weights = SYNTHETIC_WEIGHTS};
    const size_t tile = runner->m_multiple,
                 known_tokens = fixture->expected[SYNTHETIC_WEIGHTS].x.rows;
    /* Every way to fill a tile, and each call flag without the others. */
    static const unsigned flags[] = {0, CALL_BIAS | CALL_REVERSED_TASKS | CALL_REPEATED,
                                     CALL_ACCUMULATE, CALL_UNALIGNED_STRIDES};
    /* A plan that runs on a subset has passed all this on its proxy problem, and each call is slow.
     */
    const bool is_subset = runner->subset_tile_n;
    for (size_t m = 1; m <= (is_subset ? 1 : max_size(tile, COUNT_OF(flags))); m++)
        TRY(run_test_case(&test_case, m, flags[(m - 1) % COUNT_OF(flags)]));
    TRY(run_test_case(&test_case, known_tokens, CALL_ALIGNED_STRIDES));
    if (!is_subset && fixture->problem.io_type != OPSCOPE_F32)
        TRY(verify_narrow_outputs(fixture, runner));
    /* Whole tasks, and a ragged one after them. */
    return run_test_case(&test_case, (is_subset ? 1 : 2) * runner->m_per_task + tile + 1,
                         ALL_CALL_FLAGS);
}

status_t verify_on_real_weights(const test_fixture_t *fixture, const runner_t *runner,
                                size_t batch) {
    return run_test_case(&(test_case_t){fixture, runner, .weights = REAL_WEIGHTS},
                         min_size(batch, MAX_REAL_TOKENS), 0);
}

status_t measure_output_error(const test_fixture_t *fixture, const runner_t *runner,
                              const double *original_products, double *error) {
    test_case_t test_case = {fixture, runner, REAL_WEIGHTS, .original_products = original_products};
    TRY(run_test_case(&test_case, fixture->expected[REAL_WEIGHTS].x.rows, 0));
    *error = relative_error(test_case.gap.error, test_case.gap.norm);
    return OK;
}
