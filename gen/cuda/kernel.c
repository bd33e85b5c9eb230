/* Fits a candidate's parameters to each part of a format. The templates assert that the shared
 * memory counted here is enough. */
#include "gen/cuda/kernel.h"

#include <string.h>

#include "gen/parts.h"

enum { BANK_LINE_BYTES = 128 };

size_t cuda_parts(const problem_t *subject, cuda_kernel_t out[MAX_PARTS]) {
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(subject, parts);
    for (size_t i = 0; i < count; i++)
        out[i] = (cuda_kernel_t){.shape = parts[i].shape,
                                 .layout = fragment_layout_of(&parts[i].shape),
                                 .activations = parts[i].activations,
                                 .x_type = parts[i].x_type,
                                 .output_type = parts[i].output_type,
                                 .arch = subject->arch};
    return count;
}

bool is_paired(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const operand_set_t *types = &subject->operands;
    return axes->map == MAP_TABLE && !axes->row_tables && axes->bits <= 4 &&
           types->instruction != CUDA_CORES && types->weight_terms <= 2 &&
           types->weight_terms + types->input_terms <= 4;
}

static size_t table_lines(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    if (axes->map != MAP_TABLE || (axes->row_tables && axes->bits > 4))
        return 0;
    const size_t entries = (size_t)1 << axes->bits;
    if (axes->row_tables)
        return 2 * subject->block_tiles * entries;
    return is_paired(subject) ? entries * entries : entries;
}

static size_t stage_bytes(const cuda_kernel_t *subject) {
    const operand_set_t *types = &subject->operands;
    const size_t cols = subject->layout.slab_cols;
    if (types->instruction == CUDA_CORES)
        return subject->block_tokens * cols * sizeof(float);
    const size_t token_bytes = cols * types->input_terms * element_bytes(types->input_type) +
                               (subject->activations.block ? cols / 32 * sizeof(float) : 0);
    return round_up(subject->block_tokens * token_bytes +
                        subject->block_tiles * subject->layout.slab_bytes,
                    BANK_LINE_BYTES);
}

static preparation_t preparation_of(const cuda_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    if (subject->activations.kind != ACTIVATIONS_FLOAT || axes->gathered || axes->column_scaled ||
        subject->operands.input_type != (operand_type_t)subject->x_type)
        return TRANSFORMS_X;
    return subject->operands.instruction == CUDA_CORES ? READS_X : REALIGNS_X;
}

void cuda_tile(cuda_kernel_t *subject, const unsigned parameters[PARAMETER_COUNT],
               unsigned failed_gates) {
    const encoding_t *axes = &subject->shape.encoding;
    failed_gates |= parameters[WIDENS_FP8] << MMA_FP8;
    memcpy(subject->parameters, parameters, sizeof subject->parameters);
    subject->operands = parameters[STAGES]
                            ? matrix_operands(axes, &subject->activations, subject->x_type,
                                              subject->arch, failed_gates)
                            : core_operands(axes, &subject->activations, subject->x_type);
    subject->preparation = preparation_of(subject);
    const size_t teams = parameters[TEAMS], down = parameters[WARPS_DOWN],
                 across = parameters[WARPS_ACROSS];
    subject->block_tiles = down * parameters[WARP_TILES];
    subject->block_tokens = across * parameters[WARP_TOKENS];
    subject->block_threads = teams * down * across * WARP_LANES;
    subject->table_bytes = table_lines(subject) * BANK_LINE_BYTES;
    subject->stage_bytes = stage_bytes(subject);
    const size_t sums = teams * subject->block_tokens * (subject->block_tiles * FRAGMENT_ROWS + 4);
    subject->shared_bytes = max_size(
        subject->table_bytes + teams * max_size(parameters[STAGES], 1) * subject->stage_bytes,
        sums * sizeof(float));
}

size_t cuda_kernels(const problem_t *subject, const candidate_t *point,
                    cuda_kernel_t out[MAX_PARTS]) {
    const size_t count = cuda_parts(subject, out);
    for (size_t i = 0; i < count; i++)
        cuda_tile(&out[i], point->parameters + i * PARAMETER_COUNT, subject->failed_gates);
    return count;
}
