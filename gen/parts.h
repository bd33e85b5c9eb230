/* How a format's parts are chained, which is the same on every target. The first part reads X and
 * the last writes Y. With two parts, the first's output is the second's input if W is their product
 * (low rank), and its addend if W is their sum (outliers). */
#ifndef GEN_PARTS_H
#define GEN_PARTS_H

#include "gen/generator.h"

typedef struct {
    part_shape_t shape;
    activations_t activations;
    opscope_type x_type, output_type;
} problem_part_t;

/* Returns the number of parts. */
size_t problem_parts(const problem_t *problem, problem_part_t out[MAX_PARTS]);

/* A part's activations, or float if X is bf16 already and so needs no rounding. */
activations_t needed_activations(const problem_part_t *part);

/* Where a part's input and addend are, given the output of the part before it. */
typedef struct {
    opscope_slice input, addend;
} part_inputs_t;

part_inputs_t part_inputs(const problem_t *problem, size_t index, opscope_slice previous_output);

#define SLICE_OF_Y ((opscope_slice){.buffer = OPSCOPE_Y})

#endif
