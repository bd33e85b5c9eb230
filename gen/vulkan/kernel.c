/* Fits a candidate's parameters to each part of a format. */
#include "gen/vulkan/kernel.h"

#include <string.h>

#include "gen/parts.h"
#include "weights/formats/minifloat.h"

enum { MAX_TABLE_BYTES = 4096, LARGEST_MATRIX_SIDE = 16 };

bool vulkan_has(const architecture_t *arch, vulkan_instruction_t instruction) {
    static const uint64_t features[] = {[SHUFFLES] = OPSCOPE_VULKAN_SUBGROUPS,
                                        [PACKED_DOT] = OPSCOPE_VULKAN_DOT,
                                        [F16_MATRICES] = OPSCOPE_VULKAN_F16_MATRICES,
                                        [INT8_MATRICES] = OPSCOPE_VULKAN_INT8_MATRICES};
    return arch->features & features[instruction];
}

size_t vulkan_parts(const problem_t *subject, vulkan_kernel_t out[MAX_PARTS]) {
    unsigned present = 0;
    for (unsigned i = 0; i < INSTRUCTIONS; i++)
        present |= (unsigned)vulkan_has(subject->arch, (vulkan_instruction_t)i) << i;
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(subject, parts);
    for (size_t i = 0; i < count; i++)
        out[i] = (vulkan_kernel_t){.shape = parts[i].shape,
                                   .layout = strip_layout_of(&parts[i].shape),
                                   .activations = parts[i].activations,
                                   .x_type = parts[i].x_type,
                                   .output_type = parts[i].output_type,
                                   .usable = present & ~subject->failed_gates};
    return count;
}

static bool can_use(const vulkan_kernel_t *subject, vulkan_instruction_t instruction) {
    return subject->usable >> instruction & 1;
}

static bool is_exact_in_f16(const vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const activations_t *rounding = &subject->activations;
    const bool holds_weights = axes->map == MAP_AFFINE  ? axes->offsets != OFFSETS_FLOAT
                               : axes->map == MAP_TABLE ? axes->table_bytes == 1
                                                        : float_fits_f16(axes);
    if (rounding->kind == ACTIVATIONS_FLOAT)
        return holds_weights && subject->x_type == OPSCOPE_F16 && !axes->column_scaled;
    return holds_weights && (rounding->kind == ACTIVATIONS_INT8 || float_fits_f16(&rounding->type));
}

bool vulkan_can_multiply(const vulkan_kernel_t *subject, vulkan_loop_t loop,
                         vulkan_operands_t operands, unsigned span_cols) {
    const encoding_t *axes = &subject->shape.encoding;
    if (axes->group % span_cols)
        return false;
    if (operands == AS_FLOATS)
        return loop != MATRIX_LOOP;
    if (operands == AS_HALVES)
        return loop == MATRIX_LOOP && can_use(subject, F16_MATRICES) && is_exact_in_f16(subject);
    if (subject->activations.kind != ACTIVATIONS_INT8 || !is_integer_valued(axes))
        return false;
    if (loop != MATRIX_LOOP)
        return can_use(subject, PACKED_DOT);
    /* Some devices have only matrices 32 deep, and none has a place for the sums of X. */
    return can_use(subject, INT8_MATRICES) && span_cols == 32 && (!axes->offsets || axes->sparse);
}

static void choose_input(vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const unsigned operands = subject->parameters[VULKAN_OPERANDS];
    const bool is_rounded = subject->activations.kind != ACTIVATIONS_FLOAT;
    const bool keeps_values = !is_rounded && !axes->column_scaled;
    subject->input_is_codes = is_rounded && operands != AS_FLOATS;
    subject->input_type = operands == AS_BYTES    ? TYPE_INT8
                          : operands == AS_HALVES ? OPSCOPE_F16
                          : keeps_values          ? subject->x_type
                                                  : OPSCOPE_F32;
    subject->only_realigns =
        keeps_values && !axes->gathered && subject->shape.cols % subject->layout.block_cols == 0;
}

static size_t count_shared_tables(const vulkan_kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const size_t rows = BAND_ROWS * subject->tile_bands;
    if (axes->map != MAP_TABLE || !axes->row_tables)
        return axes->map == MAP_TABLE;
    return (rows * sizeof(float) << axes->bits) <= MAX_TABLE_BYTES ? rows : 0;
}

/* The most that any subgroup size and matrix shape make the loop declare. */
static size_t loop_shared_bytes(const vulkan_kernel_t *subject) {
    const unsigned *parameters = subject->parameters;
    const size_t rows = BAND_ROWS * subject->tile_bands, tokens = subject->tile_tokens;
    const size_t span = parameters[SPAN_COLS], scales = (2 * rows + tokens) * sizeof(float);
    if (parameters[VULKAN_LOOP] == STREAM_LOOP)
        return subject->workers * tokens * BAND_ROWS * sizeof(float);
    if (parameters[VULKAN_LOOP] == MATRIX_LOOP)
        return (rows + tokens) * (span * vulkan_input_size(subject) + 16) + scales +
               subject->workers * LARGEST_MATRIX_SIDE * LARGEST_MATRIX_SIDE * sizeof(float);
    if (parameters[VULKAN_OPERANDS] == AS_BYTES)
        return (rows + tokens + 4) * span + scales;
    return (rows + tokens + 1) * span * sizeof(float);
}

void vulkan_tile(vulkan_kernel_t *subject, const unsigned parameters[VULKAN_PARAMETERS]) {
    memcpy(subject->parameters, parameters, sizeof subject->parameters);
    const bool streams = parameters[VULKAN_LOOP] == STREAM_LOOP;
    const size_t down = parameters[WORKERS_DOWN], across = parameters[WORKERS_ACROSS];
    choose_input(subject);
    subject->uses_shuffles = streams && across > 1 && can_use(subject, SHUFFLES);
    subject->tile_bands = down * parameters[WORKER_BANDS];
    subject->tile_tokens = (streams ? 1 : across) * parameters[WORKER_TOKENS];
    subject->workers = down * across;
    subject->shared_tables = count_shared_tables(subject);
    subject->shared_bytes = loop_shared_bytes(subject);
    if (subject->shared_tables)
        subject->shared_bytes += subject->shared_tables * sizeof(float)
                                 << subject->shape.encoding.bits;
}
