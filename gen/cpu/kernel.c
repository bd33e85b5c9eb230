/* Fits a candidate's parameters to each part of a format. */
#include "gen/cpu/kernel.h"

#include "gen/parts.h"
#include "weights/formats/minifloat.h"

/* Two products of weights no larger than this fit 16 bits, whichever side is raised. */
enum { LARGEST_RAISABLE = 64 };

enum { WINOGRAD_COLS = 128 };

size_t largest_value(const encoding_t *axes) {
    if (axes->map == MAP_AFFINE)
        return zero_code(axes) ? (size_t)zero_code(axes) : ((size_t)1 << axes->bits) - 1;
    if (axes->map == MAP_TABLE)
        return 128;
    const minifloat_t type = minifloat_of(axes);
    return (size_t)(type.max_value / type.min_subnormal);
}

static operand_class_t classify(const kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    if (subject->activations.kind != ACTIVATIONS_INT8 || !is_integer_valued(axes))
        return FLOAT_OPERANDS;
    if (axes->sparse)
        return SPARSE_OPERANDS;
    /* A signed side can have the zero taken off once, in staging, and not from every sum. */
    const bool can_be_signed = has_dots(subject->cpu) ? has_signed_dots(subject->cpu)
                                                      : largest_value(axes) <= LARGEST_RAISABLE;
    if (axes->map == MAP_AFFINE && axes->bits < 8 && !(subject->staged && can_be_signed))
        return UNSIGNED_OPERANDS;
    return WHOLE_OPERANDS;
}

/* Sixteen entries are found as fast by byte shuffles if they have two bytes, and those get less in
 * the way of a tall tile's products. */
static bool permutes_table(const kernel_t *out) {
    const panel_layout_t *layout = &out->layout;
    const bool prefers_shuffles = layout->table_lines == 1 && layout->table_bytes > 1 &&
                                  (layout->table_bytes == 2 || out->tile_rows > 2);
    return is_512_bit(out->cpu) && out->operands == FLOAT_OPERANDS && layout->table &&
           !out->shape.encoding.per_channel_tables && !prefers_shuffles;
}

static void choose_operands(kernel_t *out) {
    out->operands = classify(out);
    out->permutes_table = permutes_table(out);
    const bool is_whole = out->operands == WHOLE_OPERANDS, is_narrow = !has_dots(out->cpu);
    out->flips = is_whole && is_narrow && largest_value(&out->shape.encoding) > LARGEST_RAISABLE;
    /* 2:4 then needs no negations of X. On Zen 5, broadcasting 16 bytes to 64 is slow. */
    out->raises_x = is_narrow ? is_whole && !out->flips && out->staged
                              : out->operands == SPARSE_OPERANDS && is_512_bit(out->cpu);
    out->pairs_rows = out->cpu->int8_mac == MAC_MMLA_S8S8 && out->tile_rows % 2 == 0 &&
                      (is_whole || out->operands == UNSIGNED_OPERANDS);
}

size_t operand_registers(const kernel_t *subject) {
    return subject->shape.encoding.sparse ? 2 : 1;
}

/* Larger codes would overflow a byte when added to X, and shorter segments gain too little. */
static bool uses_winograd(const kernel_t *out) {
    const encoding_t *axes = &out->shape.encoding;
    return is_512_bit(out->cpu) && out->staged && out->operands == UNSIGNED_OPERANDS &&
           axes->ternary && axes->offsets == OFFSETS_NONE && out->segment_cols == WINOGRAD_COLS;
}

/* A segment divides both kinds of scale, and the last may overshoot the row, so that no loop has a
 * remainder. */
static void divide_row(kernel_t *out, size_t segment_limit) {
    const panel_layout_t *layout = &out->layout;
    const encoding_t *axes = &out->shape.encoding;
    out->span_blocks = 1;
    out->record_bytes = layout->block_k * sizeof(float);
    if (out->operands != FLOAT_OPERANDS) {
        const size_t scales = greatest_common_divisor(axes->group, out->activations.block);
        out->segment_cols = greatest_common_divisor(segment_limit, scales);
        out->span_blocks = divide_up(out->segment_cols, layout->block_k);
        const size_t span_cols = out->span_blocks * layout->block_k;
        const bool has_two_codes = (axes->sparse && !out->raises_x) || out->flips;
        out->record_bytes =
            (span_cols << has_two_codes) + span_cols / out->segment_cols * (axes->offsets ? 12 : 8);
        out->winograd = uses_winograd(out);
        if (out->winograd) /* a bit for each column */
            out->record_bytes += span_cols / 8;
    }
    out->spans = divide_up(layout->blocks, out->span_blocks);
}

/* What one span of a tile takes in the first-level cache, roughly. */
static size_t span_bytes(const kernel_t *subject) {
    const panel_layout_t *layout = &subject->layout;
    const size_t lanes = subject->tile_vectors * subject->cpu->lanes;
    if (!subject->staged)
        return subject->span_blocks * layout->block_bytes * divide_up(lanes, PANEL_N);
    size_t vectors = subject->span_blocks * layout->block_codes * operand_registers(subject);
    if (subject->operands != FLOAT_OPERANDS) {
        const encoding_t *axes = &subject->shape.encoding;
        const size_t segments = subject->span_blocks * layout->block_k / subject->segment_cols;
        vectors = vectors / 4 + (axes->offsets ? 2 : axes->group > 0) * segments;
    }
    return vectors * lanes * sizeof(float);
}

/* Two sums for each product, its operands, X and a temporary. */
static bool fits_partial_sums(const kernel_t *out) {
    const size_t sums = out->tile_rows * out->tile_vectors;
    return out->operands != FLOAT_OPERANDS && is_512_bit(out->cpu) &&
           2 * sums + out->tile_vectors * operand_registers(out) + 2 <= out->cpu->registers;
}

/* Few sums are cheaper to scale than a span's weights, and leave registers for a second set. */
static bool scales_sums(const kernel_t *out) {
    const encoding_t *axes = &out->shape.encoding;
    const bool has_span_scales =
        axes->group && axes->group % out->layout.block_k == 0 && axes->offsets != OFFSETS_FLOAT;
    return out->operands == FLOAT_OPERANDS && is_512_bit(out->cpu) && has_span_scales &&
           !out->staged && out->tile_rows * out->tile_vectors <= 8;
}

/* X's scale is the better to defer, since W's offsets come before it. Winograd's loop gives it a
 * sign of its own in each segment. */
static deferred_scale_t scale_to_defer(const kernel_t *out) {
    const encoding_t *axes = &out->shape.encoding;
    const size_t span_cols = out->span_blocks * out->layout.block_k;
    const size_t x_cols = out->activations.block;
    if (x_cols != out->segment_cols && x_cols % span_cols == 0 && !out->winograd)
        return X_SCALE_DEFERRED;
    if (axes->group > out->segment_cols && axes->group % span_cols == 0 &&
        axes->offsets != OFFSETS_FLOAT)
        return W_SCALE_DEFERRED;
    return NO_SCALE_DEFERRED;
}

/* A run is as much of a stage as the deferred scale covers. */
static void divide_stage(kernel_t *out) {
    out->deferred = out->has_partial_sums ? scale_to_defer(out) : NO_SCALE_DEFERRED;
    const size_t cols = out->deferred == X_SCALE_DEFERRED   ? out->activations.block
                        : out->deferred == W_SCALE_DEFERRED ? out->shape.encoding.group
                                                            : 0;
    const size_t scale_spans = cols / (out->span_blocks * out->layout.block_k);
    out->run_spans = out->stage_spans;
    while (scale_spans % out->run_spans)
        out->run_spans--;
    if (out->stage_spans < out->spans)
        out->stage_spans -= out->stage_spans % out->run_spans;
}

/* A second part with rows this short is bound by writing Y, which goes fastest along a few of Y's
 * rows at a time. It is dense, so decoding it again for each costs little. */
enum { LONGEST_THIN_ROW = 128 };

size_t kernels_of(const problem_t *subject, const candidate_t *point, kernel_t out[MAX_PARTS]) {
    problem_part_t parts[MAX_PARTS];
    const size_t count = problem_parts(subject, parts);
    const unsigned *parameters = point->parameters;
    for (size_t i = 0; i < count; i++) {
        kernel_t *each = &out[i];
        *each = (kernel_t){.shape = parts[i].shape,
                           .layout = panel_layout_of(&parts[i].shape),
                           .activations = parts[i].activations,
                           .input_type = parts[i].x_type,
                           .output_type = parts[i].output_type,
                           .arch = subject->arch,
                           .cpu = subject->arch->cpu,
                           .tile_rows = parameters[TILE_ROWS],
                           .task_rows = round_up(parameters[TASK_ROWS], parameters[TILE_ROWS]),
                           .stage_kibibytes = parameters[STAGE_KIBIBYTES],
                           .prefetch_bytes = parameters[PREFETCH_BYTES],
                           .staged = parameters[STAGED]};
        if (i > 0 && each->shape.k <= LONGEST_THIN_ROW) {
            each->task_rows = each->tile_rows;
            each->staged = false;
        }
        choose_operands(each);
        const size_t vectors = each->layout.panels * PANEL_N / each->cpu->lanes;
        each->tile_vectors = min_size(parameters[TILE_VECTORS], vectors);
        each->column_tasks = divide_up(vectors, each->tile_vectors);
        divide_row(each, parameters[SEGMENT_LIMIT]);
        each->stage_spans =
            min_size(max_size(each->stage_kibibytes * 1024 / span_bytes(each), 1), each->spans);
        each->has_partial_sums = fits_partial_sums(each);
        each->scales_sums = scales_sums(each);
        divide_stage(each);
    }
    return count;
}
