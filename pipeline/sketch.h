/* A few numbers by which a program can tell whether its weights are those that a tensor was made
 * from. The packed weights cannot tell it: a fine-tune may move them less than packing did.
 *
 * Sum b of 8 is that of u[i] W[i][j] v[j] in f64, over every row i and the columns j = b mod 8. u
 * and v are the first draws of SplitMix64 from seeds 1 and 2, each made into a factor of 0.5 to 1.5
 * by its top 52 bits and negated if it is odd. Unlike a hash, sums also say how far off weights
 * are. python/opscope/torch/_sketch.py computes the same. */
#ifndef PIPELINE_SKETCH_H
#define PIPELINE_SKETCH_H

#include "weights/import/layer.h"

/* An object whose "f32" holds the sums, as the 16 hex digits of each. "bf16" and "f16" hold those
 * of the weights rounded so, where they are finite and differ. "stored" names the file's type: one
 * of those three, or "quantized" if the values had to be computed. */
status_t sketch_layer(const opened_layer_t *opened, json_t **out);

#endif
