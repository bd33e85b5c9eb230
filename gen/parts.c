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

activations_t needed_activations(const problem_part_t *part) {
    const bool is_rounded = part->activations.kind == ACTIVATIONS_BF16 &&
                            part->x_type == OPSCOPE_BF16 && !part->shape.encoding.column_scaled;
    return is_rounded ? (activations_t){0} : part->activations;
}

part_inputs_t part_inputs(const problem_t *problem, size_t index, opscope_slice previous_output) {
    if (!reads_x(problem, index))
        return (part_inputs_t){.input = previous_output};
    return (part_inputs_t){.input.buffer = OPSCOPE_X,
                           .addend = index ? previous_output : (opscope_slice){0}};
}
