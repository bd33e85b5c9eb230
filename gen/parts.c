/* Chains the parts of a format. */
#include "gen/parts.h"

static bool reads_x(const problem_t *problem, size_t index) {
    return index == 0 || problem->format.structure == STRUCTURE_OUTLIERS;
}

size_t problem_parts(const problem_t *problem, problem_part_t out[MAX_PARTS]) {
    part_shape_t shapes[MAX_PARTS];
    const size_t count = format_parts(&problem->format, problem->n, problem->k, shapes);
    for (size_t i = 0; i < count; i++)
        out[i] = (problem_part_t){.shape = shapes[i],
                                  .activations = activations_of_part(&problem->activations, i),
                                  .x_type = reads_x(problem, i) ? problem->io_type : OPSCOPE_F32,
                                  .output_type = i + 1 == count ? problem->io_type : OPSCOPE_F32};
    return count;
}

part_inputs_t part_inputs(const problem_t *problem, size_t index, opscope_slice previous_output) {
    if (!reads_x(problem, index))
        return (part_inputs_t){.input = previous_output};
    return (part_inputs_t){.input.buffer = OPSCOPE_X,
                           .addend = index ? previous_output : (opscope_slice){0}};
}
