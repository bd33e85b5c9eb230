/* The reference GEMM, in f64, against which kernels are verified. No code here is shared with the
 * templates or the packers. */
#ifndef WEIGHTS_FORMATS_REFERENCE_GEMM_H
#define WEIGHTS_FORMATS_REFERENCE_GEMM_H

#include "weights/formats/activations.h"
#include "weights/formats/encoded.h"

/* Output channels (rows of W), in ascending order. */
typedef struct {
    size_t count;
    size_t *channels;
} channel_sample_t;

/* Every channel if W is small enough; else runs of channels spread from the first to the last. */
status_t channel_sample_create(size_t n, size_t k, channel_sample_t *out);
status_t channel_sample_all(size_t n, channel_sample_t *out);
void channel_sample_free(channel_sample_t *sample);

/* Allocates and fills M x N values. */
status_t reference_gemm_original(const row_reader_t *weights, const matrix_t *x, double **products);

/* Fills M x outputs->count values. X is rounded as a kernel would. `magnitudes`, unless
 * NULL, gets the sum of the magnitudes of the terms behind each product, which is what a kernel's
 * rounding error grows with. */
status_t reference_gemm_encoded(const encoded_t *tensor, const activations_t *rounding,
                                const matrix_t *x, const channel_sample_t *outputs,
                                double *products, double *magnitudes);

/* Sums of squares, for relative_error(). */
typedef struct {
    double error, norm;
} error_sums_t;

static inline void error_sums_add(error_sums_t *sums, double expected, float actual) {
    sums->error += (actual - expected) * (actual - expected);
    sums->norm += expected * expected;
}

/* The relative Frobenius distance of `actual` from `expected`. */
double relative_output_error(const double *expected, const float *actual, size_t count);

#endif
