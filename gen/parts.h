/* How a format's parts join up, which is the same on every target. The first part reads X and the
 * last writes Y. Of two, the first's result is the second's input in a product, and its addend in a
 * sum. */
#ifndef GEN_PARTS_H
#define GEN_PARTS_H

#include "gen/generator.h"

typedef struct {
    part_shape_t shape;
    activations_t activations;
    opscope_type x_type, output_type;
} problem_part_t;

/* Returns how many there are. */
size_t problem_parts(const problem_t *subject, problem_part_t out[MAX_PARTS]);

/* Where a part reads and adds from, given where the one before it left its result. */
typedef struct {
    opscope_slice input, addend;
} part_inputs_t;

part_inputs_t part_inputs(const problem_t *subject, size_t index, opscope_slice earlier);

#define SLICE_OF_Y ((opscope_slice){.buffer = OPSCOPE_Y})

#endif
