/* Calibration data: a layer's real input activations. Most of its tokens are summed into a Hessian,
 * for quantizing. A random few are held out of that, for measuring the output error. */
#ifndef PROBES_SELECT_CALIBRATION_H
#define PROBES_SELECT_CALIBRATION_H

#include "base/random.h"
#include "weights/quantize/source.h"

enum { MAX_HELD_OUT_TOKENS = 256, MAX_EXTREME_TOKENS = 8 };

/* Some of the tokens so far, each with its number and its largest magnitude. */
typedef struct {
    size_t count;
    float *values;
    size_t numbers[MAX_HELD_OUT_TOKENS];
    float peaks[MAX_HELD_OUT_TOKENS];
} token_set_t;

typedef struct {
    hessian_t hessian;
    size_t token_count; /* not counting those that are all zeros */
    /* The held-out tokens, and after them those with the largest values. Those are too rare to be
     * left to chance, and a model depends on them, so they are both fitted and measured. */
    matrix_t x;
    size_t held_out_count;

    /* Until it is finished. */
    rng_t rng;
    token_set_t reservoir, extremes;
} calibration_t;

/*     create -> add, any number of times -> finish
 *
 * The result does not depend on how the tokens were split among calls. `is_diagonal` is as for
 * hessian_create(). */
status_t calibration_create(size_t cols, bool is_diagonal, calibration_t *out);
status_t calibration_add(calibration_t *calibration, const row_reader_t *tokens);
status_t calibration_finish(calibration_t *calibration);
void calibration_free(calibration_t *calibration);

/* Opens weights for quantizing with a finished calibration, or with none if that is NULL. */
status_t calibrated_source_open(const row_reader_t *weights, const calibration_t *calibration,
                                quant_source_t *out);

/* Synthetic activations for when there is no calibration data: seeded Gaussian tokens in which one
 * channel in 512, and at least one, is 30 times larger, as in a transformer. */
status_t default_activations(size_t cols, matrix_t *out);

#endif
