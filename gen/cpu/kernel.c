/* Fits a candidate's parameters to each part of a format. */
#include "gen/cpu/kernel.h"

static operand_class classify(const kernel *subject) {
    const encoding *axes = &subject->shape.encoding;
    if (subject->activations.kind != ACTIVATIONS_INT8 || !is_integer_valued(axes))
        return FLOAT_OPERANDS;
    if (axes->sparse)
        return SPARSE_OPERANDS;
    /* A signed product can have the zero taken off once, in staging, and not from every sum. */
    const bool stages_values = subject->staged && has_signed_dots(subject->cpu);
    if (axes->map == MAP_AFFINE && axes->bits < 8 && !stages_values)
        return UNSIGNED_OPERANDS;
    return has_dots(subject->cpu) ? WHOLE_OPERANDS : SIGNED_OPERANDS;
}

size_t operand_registers(const kernel *subject) {
    return subject->shape.encoding.sparse || subject->operands == SIGNED_OPERANDS ? 2 : 1;
}

/* A segment divides the row and both kinds of scale, so that no loop has a remainder. */
static void divide_row(kernel *out, const unsigned *parameters) {
    const panel_layout *layout = &out->layout;
    const bool sparse = out->shape.encoding.sparse;
    size_t span_operands = layout->block_codes;
    out->span_blocks = 1;
    out->record_bytes = layout->block_cols * sizeof(float);
    if (out->operands != FLOAT_OPERANDS) {
        const size_t scales = common_divisor(out->shape.encoding.group, out->activations.block);
        out->segment_cols = common_divisor(common_divisor(parameters[SEGMENT_LIMIT], scales),
                                           layout->blocks * layout->block_cols);
        out->span_blocks = divide_up(out->segment_cols, layout->block_cols);
        const size_t span_cols = out->span_blocks * layout->block_cols;
        out->record_bytes = (span_cols << sparse) + span_cols / out->segment_cols * 8;
        span_operands = out->span_blocks * layout->block_codes / 4;
    }
    const size_t vector_bytes = out->cpu->lanes * sizeof(float);
    const size_t span_bytes =
        out->staged ? span_operands * operand_registers(out) * out->tile_vectors * vector_bytes
                    : out->span_blocks * layout->block_bytes *
                          divide_up(out->tile_vectors * out->cpu->lanes, PANEL_ROWS);
    out->stage_spans =
        min_size(max_size(parameters[STAGE_KIBIBYTES] * (size_t)1024 / span_bytes, 1),
                 layout->blocks / out->span_blocks);
}

size_t kernels_of(const problem *subject, const candidate *point, kernel out[MOST_PARTS]) {
    part_shape shapes[MOST_PARTS];
    const size_t count = format_parts(&subject->format, subject->rows, subject->cols, shapes);
    const unsigned *parameters = point->parameters;
    for (size_t i = 0; i < count; i++) {
        const bool reads_x = i == 0 || subject->format.structure == MIXED;
        kernel *each = &out[i];
        *each = (kernel){.shape = shapes[i],
                         .layout = panel_layout_of(&shapes[i]),
                         .activations = activations_of_part(&subject->activations, i),
                         .input_type = reads_x ? subject->io_type : OPSCOPE_F32,
                         .output_type = i + 1 == count ? subject->io_type : OPSCOPE_F32,
                         .arch = subject->arch,
                         .cpu = subject->arch->cpu,
                         .tile_rows = parameters[TILE_ROWS],
                         .task_rows = round_up(parameters[TASK_ROWS], parameters[TILE_ROWS]),
                         .prefetch_bytes = parameters[PREFETCH_BYTES],
                         .staged = parameters[STAGED]};
        each->operands = classify(each);
        each->pairs_rows = each->cpu->products == SIGNED_MATRICES && each->tile_rows % 2 == 0 &&
                           each->operands != FLOAT_OPERANDS && each->operands != SPARSE_OPERANDS;
        const size_t vectors = each->layout.panels * PANEL_ROWS / each->cpu->lanes;
        each->tile_vectors = min_size(parameters[TILE_VECTORS], vectors);
        each->column_tasks = divide_up(vectors, each->tile_vectors);
        divide_row(each, parameters);
    }
    return count;
}
