/* Stage 6: runs a plan on the weights that ship, against the oracle. Whatever the cache says, this
 * is done in every run that writes a bundle, for every tensor. */
#ifndef PIPELINE_STAGES_VERIFY_H
#define PIPELINE_STAGES_VERIFY_H

#include "pipeline/stages/pack.h"

/* What one tensor's kernels on one target must compute. */
typedef struct {
    test_fixture_t fixture;
    /* Of the fixture's X and the weights before quantization. NULL for a stand-in. */
    double *original_products;
    bool has_ggml_fixture;
    test_fixture_t ggml_fixture; /* the same weights, for ggml_problem() */
} verifier_t;

/* It borrows `packed`, which must outlive it, and keeps nothing of `source` or `quantized`. */
status_t verifier_create(const source_tensor_t *source, const encoded_t *quantized,
                         const packed_weights_t *packed, opscope_type io_type, verifier_t *out);
status_t verifier_add_ggml_fixture(const encoded_t *quantized, const packed_weights_t *packed,
                                   verifier_t *verifier);
void verifier_free(verifier_t *verifier);

/* CHECK_FAILED if an output is wrong. `output_error` is relative to the original products, or NaN
 * if there are none or no device can run the plan. The tuner's worker must have the verifier's
 * fixture. */
status_t stage_verify(const verifier_t *verifier, const kernel_request_t *request,
                      const library_plan_t *plan, double *output_error);

#endif
