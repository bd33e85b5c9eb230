/* Weights and activations that are made to expose faults. Kernels never depend on values, so a
 * kernel must be right on these as well as on the real weights. */
#ifndef TUNER_VERIFY_SYNTHETIC_H
#define TUNER_VERIFY_SYNTHETIC_H

#include "weights/formats/activations.h"
#include "weights/formats/encoded.h"

/* Output channels repeat with this period, so the oracle need only compute this many to check them
 * all. It is prime, so that every misplaced tile shows. */
enum { SYNTHETIC_PERIOD = 67 };

/* Output channels of small integers, of the largest and of the least value, and of random codes,
 * some of them tiny. */
status_t synthetic_weights(const format_t *format, size_t n, size_t k, encoded_t *out);
/* The same, holding only one period of the output channels. */
status_t periodic_synthetic_weights(const format_t *format, size_t n, size_t k, encoded_t *out);

typedef struct {
    matrix_t x;
    size_t one_hot_tokens; /* the last */
    /* The last of those, which stand for tokens with a NaN or an infinity in that place. */
    size_t non_finite_tokens;
} synthetic_inputs_t;

/* Tokens of small integers that rounding leaves alone, of extremes, of Gaussians, of ties, and
 * one-hot at the ends of K and of its tiles. */
status_t synthetic_activations(size_t k, const activations_t *activations, synthetic_inputs_t *out);

#endif
