/* Tokens of X with the oracle's outputs for them, and how far from those a kernel may be. */
#ifndef TUNER_VERIFY_EXPECTED_OUTPUTS_H
#define TUNER_VERIFY_EXPECTED_OUTPUTS_H

#include "tuner/verify/harness.h"
#include "weights/formats/reference_gemm.h"

typedef struct {
    opscope_type type;
    size_t n; /* of W */
    matrix_t x;
    size_t one_hot_tokens, non_finite_tokens; /* each counted from the end of x */
    channel_sample_t outputs;
    bool is_periodic; /* channels outside the sample repeat it; else they are only checked for
                         poison */
    /* Each is x.rows by outputs.count. */
    double *products;
    double *magnitudes; /* the sum of those of each output's terms */
    bool *is_integral;  /* whether every term is a multiple of `unit` */
    size_t extra_terms; /* what a second part, or rounding W, adds to each sum's error */
    double largest;
    float unit;         /* the power of two that X was shrunk by, to keep products in range */
    float x_scale;      /* on every cycle: 1, or in a copy another power of two, or 0 */
    bool overflows_f16; /* the outputs would, if X were not shrunk */
} expected_outputs_t;

/* How closely a plan's instructions add. */
typedef struct {
    unsigned bits;   /* from numerics_of() */
    bool is_inexact; /* from plan_has_inexact_sums() */
} sum_precision_t;

/* For weights from synthetic_weights(). */
status_t expected_outputs_for_synthetic(const encoded_t *tensor, const activations_t *activations,
                                        opscope_type type, expected_outputs_t *out);
status_t expected_outputs_for_inputs(const encoded_t *tensor, const activations_t *activations,
                                     opscope_type type, const matrix_t *x, expected_outputs_t *out);
void expected_outputs_free(expected_outputs_t *expected);

/* Fills m tokens of X by cycling through the known ones. Each cycle is scaled by another power of
 * two, which every rounding rule passes through exactly. */
void expected_outputs_make_x(const expected_outputs_t *expected, size_t m, float *x);

/* The largest x_scale that leaves the first cycle of X within f16. */
float expected_outputs_max_x_scale(const expected_outputs_t *expected);

/* CHECK_FAILED names the first output that is wrong. `sum_bits` is the plan's, from numerics_of(),
 * and its sums must not be inexact. */
status_t expected_outputs_compare(const expected_outputs_t *expected, const test_call_t *call,
                                  unsigned sum_bits, const float *y);
/* The same for any plan, where `y` is one token's outputs. */
status_t expected_outputs_compare_token(const expected_outputs_t *expected, const test_call_t *call,
                                        sum_precision_t precision, size_t token, const float *y);

#endif
