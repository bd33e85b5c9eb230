/* The CPU search space: the values each parameter may take, the constraints that rule points out
 * before they are compiled, and the model that says which to try first. */
#include <math.h>
#include <stdio.h>

#include "gen/cpu/kernel.h"

static const struct {
    size_t count;
    unsigned values[8];
} axes[PARAMETER_COUNT] = {
    [TILE_ROWS] = {7, {1, 2, 3, 4, 5, 6, 8}},
    [TILE_VECTORS] = {6, {1, 2, 3, 4, 6, 8}},
    [TASK_ROWS] = {5, {16, 32, 64, 128, 256}},
    [STAGED] = {2, {0, 1}},
    [STAGE_KIBIBYTES] = {2, {8, 16}},
    [SEGMENT_LIMIT] = {3, {32, 64, 128}},
    [PREFETCH_BYTES] = {4, {0, 512, 1024, 2048}},
};

/* With a 16 KiB stage and its slack, this keeps a kernel's stack under the 64 KiB promised. */
enum { MOST_TOTALS_BYTES = 24 * 1024 };

/* Sums; an operand for each strip, unless it is used only once; X; and a product or a constant. */
static size_t registers_needed(const kernel *subject) {
    const size_t rows = subject->tile_rows, sums = rows * subject->tile_vectors;
    if (subject->pairs_rows) /* strips take turns, each with two operands to shuffle */
        return sums + (subject->staged ? 2 : 5) + rows / 2;
    const size_t operands = (rows > 1 ? subject->tile_vectors : 1) * operand_registers(subject);
    const bool holds_x = has_signed_dots(subject->cpu) && !subject->shape.encoding.sparse;
    return sums + operands + (holds_x ? rows : 1) + 1;
}

static bool tile_fits(const kernel *subject, size_t batch) {
    const size_t panel_vectors = PANEL_ROWS / subject->cpu->lanes, vectors = subject->tile_vectors;
    const size_t sums = subject->tile_rows * vectors;
    return (vectors % panel_vectors == 0 || panel_vectors % vectors == 0) &&
           registers_needed(subject) <= subject->cpu->registers && subject->tile_rows <= batch &&
           (sums >= min_size(4, batch) || vectors == subject->layout.panels * panel_vectors) &&
           subject->task_rows * vectors * subject->cpu->lanes * sizeof(float) <= MOST_TOTALS_BYTES;
}

/* Whether another point of the space gives the same kernel, or one that cannot be worse. */
static bool is_redundant(const kernel *subject, const unsigned *parameters, size_t batch) {
    const size_t task_rows = parameters[TASK_ROWS], least_task_rows = axes[TASK_ROWS].values[0];
    if (subject->tile_vectors != parameters[TILE_VECTORS] ||
        parameters[SEGMENT_LIMIT] > max_size(subject->segment_cols, axes[SEGMENT_LIMIT].values[0]))
        return true;
    if ((task_rows > least_task_rows && task_rows / 2 >= batch) || task_rows < min_size(batch, 32))
        return true;
    if (subject->staged) /* it prefetches a stage ahead, or not at all */
        return batch <= subject->tile_rows ||
               subject->prefetch_bytes > axes[PREFETCH_BYTES].values[1];
    return parameters[STAGE_KIBIBYTES] != 16 || (batch > 4 && subject->prefetch_bytes % 1024);
}

/* Vector instructions to decode one operand, roughly. */
static double decode_cost(const kernel *subject) {
    const encoding *format_axes = &subject->shape.encoding;
    if (is_dense(format_axes))
        return (format_axes->bits == 16 ? 2 : 0.25) + format_axes->sparse;
    const panel_layout *layout = &subject->layout;
    const double planes =
        format_axes->bits == 8 ? 0.25 : 2 * __builtin_popcount(format_axes->bits) - 0.5;
    const double lookups =
        layout->table == INDEXED_TABLE
            ? 64
            : (double)layout->table_bytes * (2 * (double)layout->table_lines - 1);
    if (subject->operands == FLOAT_OPERANDS)
        return (planes + lookups) / 4 + 3;
    return planes + lookups + (subject->operands == SIGNED_OPERANDS) + 7 * format_axes->sparse +
           subject->pairs_rows;
}

/* Instructions for each product of an operand with a row of X, with penalties for what measurement
 * has shown to hurt. */
static double modelled_cost(const kernel *subject, size_t batch) {
    const double rows = (double)subject->tile_rows, vectors = (double)subject->tile_vectors;
    const double task_rows = (double)min_size(subject->task_rows, batch);
    const bool is_float = subject->operands == FLOAT_OPERANDS;
    const double registers = (double)operand_registers(subject);
    double cost = (subject->pairs_rows ? 1 : 2 * registers) + 0.5 / vectors;
    cost += subject->staged
                ? (decode_cost(subject) + 2 * registers) / task_rows + 0.5 * registers / rows
                : (decode_cost(subject) + 0.5) / rows;
    if (!is_float)
        cost += 16 / (double)subject->segment_cols;
    /* Too few independent sums cannot hide an addition's latency, and vpdpbusd's is the longest. */
    const double stall = is_float || has_dots(subject->cpu) ? 0.5 : 0.05;
    const bool only_dots = !is_float && subject->operands != SPARSE_OPERANDS;
    const double enough = only_dots && subject->cpu->products == UNSIGNED_DOTS ? 10 : 8;
    if (rows * vectors < enough)
        cost *= 1 + stall * (enough / (rows * vectors) - 1) / (batch > 2 ? 1 : 8);
    if (batch <= 2) /* a few streams read memory faster than one, or than many */
        cost = 4 + 0.1 * cost + 0.3 * fabs(log2(vectors / 4));

    const size_t rest = batch % subject->tile_rows, short_rows = (subject->tile_rows + 1) / 2;
    const size_t padded = batch - rest +
                          (rest > short_rows ? subject->tile_rows
                           : rest            ? short_rows
                                             : 0);
    cost *= (double)padded / (double)batch;
    /* The last tile of a row repeats some of the one before. */
    cost *= (double)(subject->column_tasks * subject->tile_vectors * subject->cpu->lanes) /
            (double)(subject->layout.panels * PANEL_ROWS);
    cost *= 1 + 0.02 * fabs(log2(task_rows / (double)min_size(batch, 64)));
    cost *= subject->prefetch_bytes ? 1 + 0.01 * fabs(log2((double)subject->prefetch_bytes / 1024))
                                    : 1.08;
    return cost * (1 + 0.02 / (double)subject->stage_spans);
}

static void name_candidate(const kernel *first, candidate *point) {
    const unsigned *parameters = point->parameters;
    short_name name = {0};
    name_append(&name, "%ux%u-m%u", parameters[TILE_ROWS],
                parameters[TILE_VECTORS] * first->cpu->lanes, parameters[TASK_ROWS]);
    if (parameters[STAGED])
        name_append(&name, "-staged%uk", parameters[STAGE_KIBIBYTES]);
    if (parameters[SEGMENT_LIMIT] > axes[SEGMENT_LIMIT].values[0])
        name_append(&name, "-k%u", parameters[SEGMENT_LIMIT]);
    if (parameters[PREFETCH_BYTES])
        name_append(&name, parameters[STAGED] ? "-ahead" : "-ahead%u", parameters[PREFETCH_BYTES]);
    snprintf(point->name, sizeof point->name, "%.63s", name.text);
}

status cpu_space(const problem *subject, size_t batch, search_space *out) {
    *out = (search_space){0};
    size_t points = 1;
    for (size_t axis = 0; axis < PARAMETER_COUNT; axis++)
        points *= axes[axis].count;
    for (size_t number = 0; number < points; number++) {
        candidate point = {0};
        for (size_t axis = 0, rest = number; axis < PARAMETER_COUNT; rest /= axes[axis++].count)
            point.parameters[axis] = axes[axis].values[rest % axes[axis].count];
        kernel kernels[MOST_PARTS];
        kernels_of(subject, &point, kernels);
        if (!tile_fits(&kernels[0], batch) || is_redundant(&kernels[0], point.parameters, batch))
            continue;
        name_candidate(&kernels[0], &point);
        point.family = point.parameters[TILE_ROWS] << 8 | point.parameters[TILE_VECTORS] << 1 |
                       point.parameters[STAGED];
        point.cost = modelled_cost(&kernels[0], batch);
        TRY(GROW(out->candidates, out->count));
        out->candidates[out->count++] = point;
    }
    search_space_sort(out);
    return OK;
}

candidate cpu_untuned(const problem *subject) {
    return (candidate){.name = "untuned",
                       .parameters = {[TILE_ROWS] = 1,
                                      [TILE_VECTORS] = PANEL_ROWS / subject->arch->cpu->lanes,
                                      [TASK_ROWS] = 16,
                                      [STAGE_KIBIBYTES] = 16,
                                      [SEGMENT_LIMIT] = 32}};
}

candidate cpu_fallback(const problem *subject) {
    candidate point = cpu_untuned(subject);
    snprintf(point.name, sizeof point.name, "fallback");
    point.parameters[TILE_ROWS] = 2;
    point.parameters[TILE_VECTORS] = 1;
    point.parameters[STAGED] = true;
    return point;
}
