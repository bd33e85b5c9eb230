/* Computes a tensor's expected outputs, and holds its plans to them. */
#include "pipeline/stages/verify.h"

#include <math.h>

#include "pipeline/ggml_plans.h"

status_t verifier_create(const source_tensor_t *source, const encoded_t *quantized,
                         const packed_weights_t *packed, opscope_type io_type, verifier_t *out) {
    const calibration_t *calibration = source_calibration(source);
    SCOPED(matrix_free) matrix_t default_x = {0};
    if (!calibration)
        TRY(default_activations(quantized->cols, &default_x));
    TRY(test_fixture_create_unpacked(quantized, packed->record.packer, &packed->record.activations,
                                     io_type, calibration ? &calibration->x : &default_x,
                                     &out->fixture));
    test_fixture_borrow_weights(&out->fixture, &packed->bytes, packed->descriptor);
    if (source->is_stand_in)
        return OK;
    const expected_outputs_t *expected = &out->fixture.expected[REAL_WEIGHTS];
    if (expected->overflows_f16)
        return FAIL(BAD_INPUT, "its outputs overflow f16 on %s; use --io-type bf16 or f32",
                    calibration ? "the calibration data" : "inputs of ordinary size");
    return reference_gemm_original(&source->layer.rows, &expected->x, &out->original_products);
}

status_t verifier_add_ggml_fixture(const encoded_t *quantized, const packed_weights_t *packed,
                                   verifier_t *verifier) {
    /* As with a base's plans and the fallback, a tensor is tried on about one tile of tokens. */
    enum { TOKENS = 8 };
    const test_fixture_t *fixture = &verifier->fixture;
    const matrix_t *all = &fixture->expected[REAL_WEIGHTS].x;
    const matrix_t x = {min_size(all->rows, TOKENS), all->cols, all->values, NULL};
    const problem_t problem = ggml_problem(fixture->problem);
    verifier->has_ggml_fixture = true;
    TRY(test_fixture_create_unpacked(quantized, fixture->packer, &problem.activations,
                                     problem.io_type, &x, &verifier->ggml_fixture));
    test_fixture_borrow_weights(&verifier->ggml_fixture, &packed->bytes, packed->descriptor);
    return OK;
}

void verifier_free(verifier_t *verifier) {
    test_fixture_free(&verifier->ggml_fixture);
    test_fixture_free(&verifier->fixture);
    free(verifier->original_products);
}

status_t stage_verify(const verifier_t *verifier, const kernel_request_t *request,
                      const library_plan_t *plan, double *output_error) {
    *output_error = NAN;
    if (request->tuner->device.is_absent)
        return OK;
    runner_t runner;
    TRY(worker_prepare(&request->tuner->worker, &request->problem, plan, &runner));
    if (!verifier->original_products)
        return verify_on_real_weights(&verifier->fixture, &runner,
                                      verifier->fixture.expected[REAL_WEIGHTS].x.rows);
    return measure_output_error(&verifier->fixture, &runner, verifier->original_products,
                                output_error);
}
