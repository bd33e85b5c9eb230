/* Verifies a plan against the oracle, wherever it runs. */
#ifndef TUNER_VERIFY_VERIFY_H
#define TUNER_VERIFY_VERIFY_H

#include "gen/generator.h"
#include "tuner/verify/expected_outputs.h"
#include "weights/layout/packer.h"

typedef enum { SYNTHETIC_WEIGHTS, REAL_WEIGHTS, WEIGHT_SETS } weight_set_t;

/* One tensor's test weights, inputs and expected outputs. */
typedef struct {
    size_t n, k;
    buffer_t packed[WEIGHT_SETS]; /* from shared_weights_pack() */
    int descriptors[WEIGHT_SETS];
    bool borrows_real_weights;
    expected_outputs_t expected[WEIGHT_SETS];
    problem_t problem;
    const packer_t *packer;
} test_fixture_t;

/* `x` is what the real weights are tested on. Most of a model's tensors reuse plans that have
 * passed the synthetic tests, so for the CPU their data is left to test_fixture_ensure_synthetic().
 */
status_t test_fixture_create(const encoded_t *tensor, const packer_t *packer,
                             const activations_t *activations, opscope_type type, const matrix_t *x,
                             test_fixture_t *out);
/* The same, for a caller that has packed the tensor itself, and lends the bytes with the second. */
status_t test_fixture_create_unpacked(const encoded_t *tensor, const packer_t *packer,
                                      const activations_t *activations, opscope_type type,
                                      const matrix_t *x, test_fixture_t *out);
void test_fixture_borrow_weights(test_fixture_t *fixture, const buffer_t *packed, int descriptor);
/* With no real weights, for a problem that stands in for another. */
status_t test_fixture_create_synthetic(const problem_t *problem, const packer_t *packer,
                                       test_fixture_t *out);
/* Makes the synthetic data if that is still to do, on any thread. Verifying and workers call it. */
status_t test_fixture_ensure_synthetic(const test_fixture_t *fixture);
void test_fixture_free(test_fixture_t *fixture);

/* A way to call the plan under test. */
typedef struct {
    status_t (*run)(void *context, weight_set_t weights, const test_call_t *call, float *y);
    void *context;
    size_t m_multiple, m_per_task; /* where its edge cases lie */
    unsigned sum_bits;             /* from numerics_of() */
    bool has_inexact_sums;         /* from plan_has_inexact_sums() */
    size_t
        subset_tile_n; /* if it is too slow to run whole, the tile to choose channels by; else 0 */
} runner_t;

/* Fills in what a plan's steps tell. On a simulator only a subset of the output channels is
 * computed; clear subset_tile_n to compute all. */
void runner_describe(runner_t *out, const device_t *device, const opscope_step *const *steps,
                     size_t step_count, size_t m_multiple);

/* Calls a plan that is in this process. */
typedef struct {
    const device_context_t *device_context;
    opscope_op op; /* with one plan, loaded there */
    const void *weights[WEIGHT_SETS];
} local_plan_t;

runner_t local_runner(local_plan_t *plan, unsigned sum_bits);

/* CHECK_FAILED says what was wrong. The quick test is one call on every synthetic token, with every
 * call flag: enough to rank a plan by, and not to ship it. */
status_t verify_synthetic_quick(const test_fixture_t *fixture, const runner_t *runner);
status_t verify_synthetic_full(const test_fixture_t *fixture, const runner_t *runner);
status_t verify_on_real_weights(const test_fixture_t *fixture, const runner_t *runner,
                                size_t batch);

/* The plan's error against the product of the weights before quantization, which
 * `original_products` holds for the X of the fixture's real weights. Outputs that were not computed
 * do not count. */
status_t measure_output_error(const test_fixture_t *fixture, const runner_t *runner,
                              const double *original_products, double *error);

#endif
