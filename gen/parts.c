/* Chains the parts of a format. */
#include "gen/parts.h"

static bool reads_x(const problem_t *subject, size_t index) {
    return index == 0 || subject->format.structure == STRUCTURE_OUTLIERS;
}

size_t problem_parts(const problem_t *subject, problem_part_t out[MAX_PARTS]) {
    part_shape_t shapes[MAX_PARTS];
    const size_t count = format_parts(&subject->format, subject->n, subject->k, shapes);
    for (size_t i = 0; i < count; i++)
        out[i] = (problem_part_t){.shape = shapes[i],
                                  .activations = activations_of_part(&subject->activations, i),
                                  .x_type = reads_x(subject, i) ? subject->io_type : OPSCOPE_F32,
                                  .output_type = i + 1 == count ? subject->io_type : OPSCOPE_F32};
    return count;
}

part_inputs_t part_inputs(const problem_t *subject, size_t index, opscope_slice earlier) {
    if (!reads_x(subject, index))
        return (part_inputs_t){.input = earlier};
    return (part_inputs_t){.input.buffer = OPSCOPE_X,
                           .addend = index ? earlier : (opscope_slice){0}};
}
