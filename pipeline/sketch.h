/* A few numbers by which a program can tell whether its weights are those that a tensor was made
 * from. The packed weights cannot tell it: a fine-tune may move them less than packing did.
 *
 * Sum b of 8 is that of u[i] W[i][j] v[j] in f64, over every row i and the columns j = b mod 8. u
 * and v are the first draws of SplitMix64 from seeds 1 and 2, each made into a factor of 0.5 to 1.5
 * by its top 52 bits and negated if it is odd. Unlike a hash, sums also say how far off weights
 * are. python/opscope/torch/_sketch.py computes the same. */
#ifndef PIPELINE_SKETCH_H
#define PIPELINE_SKETCH_H

#include "base/json.h"
#include "runtime/opscope.h"
#include "weights/import/layer.h"

enum { SKETCH_LANES = 8, SKETCH_TYPES = OPSCOPE_BF16 + 1 };

typedef struct {
    double sums[SKETCH_TYPES][SKETCH_LANES]; /* of the weights rounded to each opscope_type */
    char stored_type[16];                    /* the file's type: one of those, or "quantized" */
} sketch_t;

status_t sketch_layer(const opened_layer_t *opened, sketch_t *out);

/* An object whose "f32" holds the sums, as the 16 hex digits of each. "bf16" and "f16" hold those
 * of the weights rounded so, where they are finite and differ. "stored" is the stored type. NULL if
 * memory ran out. */
json_t *sketch_to_json(const sketch_t *sketch);
bool sketch_from_json(const json_t *entry, sketch_t *out);

#endif
