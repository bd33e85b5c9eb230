/* Measures a matrix's structure. The definitions are those of the rlx-opscope crate, so that the
 * numbers can be compared; docs/reference/probes.md gives each. They describe, and do not decide.
 */
#ifndef PROBES_PROBES_H
#define PROBES_PROBES_H

#include "weights/quantize/outliers.h"

enum { CHANNEL_WIDTHS = 4, MAX_DISTINCT = 100000 };
extern const unsigned channel_widths[CHANNEL_WIDTHS]; /* 3, 4, 6 and 8 bits */

/* N:M sparsity: keeps the `kept` largest of each `group` values along a row. */
typedef struct {
    size_t kept, group;
} sparsity_pattern_t;

enum { MAX_SPARSITY_GROUP = 64 };

typedef struct {
    double frobenius, sigma_max, stable_rank;
    double int4_tensor_error, channel_errors[CHANNEL_WIDTHS];
    unsigned best_bits; /* 0 if no width is within the budget */
    double sparse24_error, ternary_error;
    size_t cardinality, exact_cardinality; /* counting stops past MAX_DISTINCT */
    outlier_summary_t outliers;
} probe_results_t;

status_t probe_matrix(const matrix_t *weights, double budget, probe_results_t *out);
status_t probe_sparsity(const matrix_t *weights, sparsity_pattern_t pattern, double *error);

/* |out - in| / |in| of a block's activations. */
status_t probe_identity_gap(const matrix_t *in, const matrix_t *out, double *gap);

#endif
