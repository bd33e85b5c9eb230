/* Says which CPU kernels to try first. A core that is shared with another thread runs short of
 * dispatch slots before anything else, so the unit is instructions, of any kind, for each product
 * of an operand with a row of X. Penalties stand for what measurement has shown to hurt.
 *
 * AVX-512's integer kernels run short of multipliers first, so theirs is a multiplier's turns. */
#include <math.h>

#include "gen/cpu/kernel.h"

double decode_cost(const kernel_t *subject) {
    const encoding_t *axes = &subject->shape.encoding;
    const bool converts_as_it_loads = axes->exponent_bits == 5 && !has_signed_dots(subject->cpu);
    if (is_wide_float(axes))
        return 1 + axes->sparse + (axes->bits == 16 && !converts_as_it_loads);
    const panel_layout_t *layout = &subject->layout;
    const double planes = axes->bits == 8 ? 1 : 2 * __builtin_popcount(axes->bits);
    const double lookups =
        subject->permutes_table ? 4 * (double)layout->table_lines
        : layout->table == INDEXED_TABLE
            ? 64
            : (double)layout->table_bytes * (2 * (double)layout->table_lines - 1);
    if (subject->operands == FLOAT_OPERANDS)
        return (planes + lookups) / 4 + (subject->scales_sums ? 1 : 3);
    const double picks = axes->sparse && !subject->raises_x ? 7 : 0;
    return planes + lookups + picks + subject->pairs_rows + 3 * subject->raises_x +
           subject->winograd;
}

static double product_cost(const kernel_t *subject) {
    const double pick = subject->shape.encoding.sparse;
    if (subject->operands == FLOAT_OPERANDS)
        return 1 + pick;
    const double each_segment = 16 / (double)subject->segment_cols;
    if (has_dots(subject->cpu))
        return (subject->pairs_rows ? 0.5 : 1) + pick + each_segment;
    return (subject->flips ? 4 : 2) + pick + each_segment;
}

/* A batch's rows, with those that fill out its last tile. */
static double padded_rows(const kernel_t *subject, size_t batch) {
    const size_t rest = batch % subject->tile_rows, short_rows = (subject->tile_rows + 1) / 2;
    return (double)(batch - rest +
                    (rest > short_rows ? subject->tile_rows
                     : rest            ? short_rows
                                       : 0));
}

static double rows_per_pass(const kernel_t *subject, size_t batch) {
    return padded_rows(subject, batch) / (double)divide_up(batch, subject->tile_rows);
}

static double instructions(const kernel_t *subject, size_t batch) {
    const double rows = rows_per_pass(subject, batch);
    const double vectors = (double)subject->tile_vectors;
    const double registers = (double)operand_registers(subject);
    const double x_loads = has_signed_dots(subject->cpu) ? 0.25 : 1 + subject->flips;
    /* Signed bytes that are used only once are read by the instruction that uses them. */
    const double folded = subject->tile_rows == 1 && (subject->raises_x || subject->flips);
    const double cost = product_cost(subject) + x_loads / vectors;
    const double spills = decodes_floats(subject) && subject->tile_rows > 1 ? 2 : 0;
    if (!subject->staged)
        return cost + (decode_cost(subject) + spills - folded) / rows;
    /* Staging counts for more, since no product overlaps it. */
    return cost + (registers - folded) / rows +
           1.5 * (decode_cost(subject) + registers) / (double)min_size(subject->task_rows, batch);
}

/* Other instructions have pipes of their own, so the first few that decode an operand are nearly
 * free, and loads only break ties. Totals in memory, and long unrolled segments, cause stalls. */
static double multiplier_turns(const kernel_t *subject, size_t batch) {
    const encoding_t *axes = &subject->shape.encoding;
    const double quads = (double)subject->segment_cols / (axes->sparse ? 8 : 4);
    const double w_factors = (axes->group > 0) + (axes->offsets != OFFSETS_NONE);
    const double scalings = 1 + w_factors - (subject->deferred != NO_SCALE_DEFERRED);
    const double decode =
        decode_cost(subject) + w_factors * (axes->scale_type == SCALES_TWO_LEVEL ? 4 : 1) / quads;
    const double rows = rows_per_pass(subject, batch);
    const double decoding = subject->staged
                                ? (1.5 + decode) / (double)min_size(subject->task_rows, batch)
                                : 0.35 * fmax(decode - 2, 0.3) / rows;
    const double loads =
        1 / (double)subject->tile_vectors + (double)operand_registers(subject) / rows;
    const double unrolling = 0.01 * fmax(log2((double)subject->segment_cols / 32), 0);
    const double products = subject->winograd ? 0.75 : 1 + 0.5 * axes->sparse;
    return (products + scalings / quads + decoding + 0.15 * loads * loads + unrolling) *
           (subject->has_partial_sums ? 1 : 1.15);
}

static double arithmetic_cost(const kernel_t *subject, size_t batch) {
    const bool counts_multipliers = is_512_bit(subject->cpu) && subject->operands != FLOAT_OPERANDS;
    return (counts_multipliers ? multiplier_turns : instructions)(subject, batch);
}

/* Too few independent sums cannot hide an addition's latency, and vpdpbusd's is the longest. */
static double stalls(const kernel_t *subject) {
    const bool is_float = subject->operands == FLOAT_OPERANDS;
    const bool only_dots = !is_float && subject->operands != SPARSE_OPERANDS;
    const double enough = only_dots && subject->cpu->int8_mac == MAC_DOT_U8S8 ? 10 : 8;
    const double lack = enough / (double)(subject->tile_rows * subject->tile_vectors) - 1;
    return 1 + (is_float || has_dots(subject->cpu) ? 0.5 : 0.05) * fmax(lack, 0);
}

static double streams(const kernel_t *subject) {
    return (double)(subject->tile_vectors * subject->cpu->lanes) / (double)PANEL_N;
}

/* Four streams read memory about as fast as it goes, or two of whole lines. A float decoder has the
 * registers for two. */
static double streaming_cost(const kernel_t *subject) {
    const double best = decodes_floats(subject) || is_512_bit(subject->cpu) ? 2 : 4;
    return 4 + 0.3 * fabs(log2(streams(subject) / best));
}

/* Products that are formed for each one that is wanted. */
static double padding(const kernel_t *subject, size_t batch) {
    const size_t n = subject->column_tasks * subject->tile_vectors * subject->cpu->lanes;
    const size_t blocks = subject->spans * subject->span_blocks;
    return padded_rows(subject, batch) / (double)batch * (double)n /
           (double)(subject->layout.panels * PANEL_N) * (double)blocks /
           (double)subject->layout.blocks;
}

/* A few passes must keep close behind memory, but wide vectors soon finish a short stage. */
static double best_stage_kibibytes(const kernel_t *subject, size_t batch) {
    if (batch > 16)
        return 16;
    if (is_512_bit(subject->cpu))
        return subject->staged || subject->shape.encoding.bits >= 8 ? 16 : 8;
    return subject->staged ? 8 : 4;
}

/* Breaks ties among the kernels of one tile. */
static double preferences(const kernel_t *subject, size_t batch) {
    const double task_rows = (double)min_size(subject->task_rows, batch);
    const double penalty = 0.02 * fabs(log2(task_rows / (double)min_size(batch, 64))) +
                           (batch % subject->tile_rows ? 0.02 / (double)batch : 0);
    const size_t best_distance = is_512_bit(subject->cpu) ? FARTHEST_PREFETCH
                                 : streams(subject) < 4   ? 1024
                                                          : 256;
    if (subject->prefetch_bytes != NEXT_STAGE)
        return 1 + penalty + (subject->prefetch_bytes == best_distance ? 0 : 0.01);
    const double best_stage = best_stage_kibibytes(subject, batch);
    return 1 + penalty + 0.01 * fabs(log2((double)subject->stage_kibibytes / best_stage));
}

double cpu_guess(const kernel_t *subject, size_t batch) {
    const double cost = batch <= 2 ? streaming_cost(subject) + 0.1 * arithmetic_cost(subject, batch)
                                   : arithmetic_cost(subject, batch) * stalls(subject);
    return cost * padding(subject, batch) * preferences(subject, batch);
}
