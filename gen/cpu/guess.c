/* Says which CPU kernels to try first. A core that is shared with another thread runs short of
 * dispatch slots before anything else, so the unit is instructions, of any kind, for each product
 * of an operand with a row of X. Penalties stand for what measurement has shown to hurt. */
#include <math.h>

#include "gen/cpu/kernel.h"

static bool decodes_floats(const kernel *subject) {
    return subject->operands == FLOAT_OPERANDS && !is_dense(&subject->shape.encoding);
}

/* To load and decode one operand. */
static double decode_cost(const kernel *subject) {
    const encoding *axes = &subject->shape.encoding;
    const bool converts_as_it_loads = axes->exponent_bits == 5 && !has_signed_dots(subject->cpu);
    if (is_dense(axes))
        return 1 + axes->sparse + (axes->bits == 16 && !converts_as_it_loads);
    const panel_layout *layout = &subject->layout;
    const double planes = axes->bits == 8 ? 1 : 2 * __builtin_popcount(axes->bits);
    const double lookups =
        layout->table == INDEXED_TABLE
            ? 64
            : (double)layout->table_bytes * (2 * (double)layout->table_lines - 1);
    if (subject->operands == FLOAT_OPERANDS)
        return (planes + lookups) / 4 + 3;
    return planes + lookups + 7 * axes->sparse + subject->pairs_rows + 3 * subject->raises_x;
}

static double product_cost(const kernel *subject) {
    const double pick = subject->shape.encoding.sparse;
    if (subject->operands == FLOAT_OPERANDS)
        return 1 + pick;
    const double each_segment = 16 / (double)subject->segment_cols;
    if (has_dots(subject->cpu))
        return (subject->pairs_rows ? 0.5 : 1) + pick + each_segment;
    return (subject->flips ? 4 : 2) + pick + each_segment;
}

/* A batch's rows, with those that fill out its last tile. */
static double padded_rows(const kernel *subject, size_t batch) {
    const size_t rest = batch % subject->tile_rows, short_rows = (subject->tile_rows + 1) / 2;
    return (double)(batch - rest +
                    (rest > short_rows ? subject->tile_rows
                     : rest            ? short_rows
                                       : 0));
}

static double instructions(const kernel *subject, size_t batch) {
    const double rows = padded_rows(subject, batch) / (double)divide_up(batch, subject->tile_rows);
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

/* Too few independent sums cannot hide an addition's latency, and vpdpbusd's is the longest. */
static double stalls(const kernel *subject) {
    const bool is_float = subject->operands == FLOAT_OPERANDS;
    const bool only_dots = !is_float && subject->operands != SPARSE_OPERANDS;
    const double enough = only_dots && subject->cpu->products == UNSIGNED_DOTS ? 10 : 8;
    const double lack = enough / (double)(subject->tile_rows * subject->tile_vectors) - 1;
    return 1 + (is_float || has_dots(subject->cpu) ? 0.5 : 0.05) * fmax(lack, 0);
}

static double streams(const kernel *subject) {
    return (double)(subject->tile_vectors * subject->cpu->lanes) / (double)PANEL_ROWS;
}

/* Four streams read memory about as fast as it goes. A float decoder has the registers for two. */
static double streaming_cost(const kernel *subject) {
    return 4 + 0.3 * fabs(log2(streams(subject) / (decodes_floats(subject) ? 2 : 4)));
}

/* Products that are formed for each one that is wanted. */
static double padding(const kernel *subject, size_t batch) {
    const size_t n = subject->column_tasks * subject->tile_vectors * subject->cpu->lanes;
    const size_t blocks = subject->spans * subject->span_blocks;
    return padded_rows(subject, batch) / (double)batch * (double)n /
           (double)(subject->layout.panels * PANEL_ROWS) * (double)blocks /
           (double)subject->layout.blocks;
}

/* Breaks ties among the kernels of one tile. */
static double preferences(const kernel *subject, size_t batch) {
    const double task_rows = (double)min_size(subject->task_rows, batch);
    const double penalty = 0.02 * fabs(log2(task_rows / (double)min_size(batch, 64))) +
                           (batch % subject->tile_rows ? 0.02 / (double)batch : 0);
    const size_t best_distance = streams(subject) < 4 ? 1024 : 256;
    if (subject->prefetch_bytes != NEXT_STAGE)
        return 1 + penalty + (subject->prefetch_bytes == best_distance ? 0 : 0.01);
    const double best_stage = batch > 16 ? 16 : subject->staged ? 8 : 4;
    return 1 + penalty + 0.01 * fabs(log2((double)subject->stage_kibibytes / best_stage));
}

double cpu_guess(const kernel *subject, size_t batch) {
    const double cost = batch <= 2 ? streaming_cost(subject) + 0.1 * instructions(subject, batch)
                                   : instructions(subject, batch) * stalls(subject);
    return cost * padding(subject, batch) * preferences(subject, batch);
}
