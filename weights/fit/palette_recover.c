/* Finds the palette that a tensor already uses. */
#include <math.h>

#include "weights/fit/grid.h"
#include "weights/fit/palette.h"

/* Repeats the last entry to the table's end. */
static void pad_table(float *table, size_t used, size_t capacity) {
    for (size_t i = used; i < capacity; i++)
        table[i] = used ? table[used - 1] : 0;
}

/* Fills the table with the distinct values in rising order, if they fit. */
static bool collect_distinct(const float *values, size_t count, float *table, size_t capacity) {
    enum { SLOT_BITS = 11, SLOTS = 1 << SLOT_BITS };
    uint32_t seen[SLOTS]; /* an open hash set, in which a NaN's bits mean empty */
    memset(seen, 0xff, sizeof seen);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = float_bits(values[i] + 0); /* -0 is 0 */
        uint32_t slot = bits * 0x9e3779b1u >> (32 - SLOT_BITS);
        while (seen[slot] != bits && seen[slot] != UINT32_MAX)
            slot = (slot + 1) % SLOTS;
        if (seen[slot] == bits)
            continue;
        if (used == capacity)
            return false;
        seen[slot] = bits;
        table[used++] = float_from_bits(bits);
    }
    qsort(table, used, sizeof *table, compare_floats);
    pad_table(table, used, capacity);
    return true;
}

static bool recover_values(cell *subject) {
    if (!collect_distinct(subject->values, subject->count, subject->table,
                          (size_t)1 << subject->axes->bits))
        return false;
    subject->levels = levels_of(subject->axes, subject->table);
    subject->scale = 1;
    return true;
}

/* The mean of the ratios that agree with one another. */
typedef struct {
    double sum, count;
} agreement;

static bool join(agreement *entries, size_t *used, size_t capacity, double ratio, double margin) {
    size_t i = 0;
    while (i < *used && fabs(entries[i].sum / entries[i].count - ratio) > margin)
        i++;
    if (i == capacity)
        return false;
    *used = max_size(*used, i + 1);
    entries[i].sum += ratio;
    entries[i].count++;
    return true;
}

/* Learns a table from groups whose scale is their peak, or the peak's magnitude as in NF4. */
static bool learn_shared_table(const source *from, part *out, bool signed_scales) {
    const matrix *weights = &from->weights;
    const size_t group = stored_group(&out->shape),
                 capacity = (size_t)1 << out->shape.encoding.bits;
    agreement entries[LARGEST_TABLE] = {0};
    size_t used = 0;
    for (size_t row = 0; row < weights->rows; row++) {
        for (size_t col = 0; col < weights->cols; col += group) {
            cell each = {.values = matrix_row(weights, row) + col,
                         .count = min_size(group, weights->cols - col)};
            value_range(each.values, each.count, &each.least, &each.greatest);
            const double scale = signed_scales ? cell_peak(&each) : fabsf(cell_peak(&each));
            for (size_t i = 0; scale != 0 && i < each.count; i++) {
                const double margin =
                    4 * tolerance_of(from->precision, each.values[i]) / fabs(scale);
                if (!join(entries, &used, capacity, each.values[i] / scale, margin))
                    return false;
            }
        }
    }
    for (size_t i = 0; i < used; i++)
        out->tables[i] = (float)(entries[i].sum / entries[i].count);
    qsort(out->tables, used, sizeof *out->tables, compare_floats);
    pad_table(out->tables, used, capacity);
    return true;
}

/* The step of the int8 grid that a table lies on, or 0. */
static float int8_step(const float *table, size_t count) {
    const encoding int8 = {.bits = 8, .map = MAP_AFFINE};
    cell entries = {.axes = &int8,
                    .precision = F32_PRECISION,
                    .values = table,
                    .count = count,
                    .least = table[0],
                    .greatest = table[count - 1],
                    .levels = levels_of(&int8, NULL)};
    entries.levels.lowest = -127; /* keeps the step positive, and so the table in order */
    if (!recover_scale(&entries))
        return 0;
    return entries.scale > 0 ? entries.scale : 1;
}

/* Moves the tables to the int8 grid if all lie on one. Returns the bytes that an entry needs. */
static unsigned narrow_tables(part *out) {
    const unsigned bits = out->shape.encoding.bits;
    const size_t size = (size_t)1 << bits, count = table_count(&out->shape);
    if (bits > 4)
        return 4;
    size_t on_grid = 0;
    while (on_grid < count && int8_step(out->tables + on_grid * size, size) > 0)
        on_grid++;
    if (on_grid < count) {
        uint32_t used_bits = 0;
        for (size_t i = 0; i < count * size; i++)
            used_bits |= float_bits(out->tables[i]);
        return 2u + ((used_bits & 0xffff) != 0) + ((used_bits & 0xff) != 0);
    }
    const size_t rows_per_table = out->shape.encoding.row_tables ? 1 : out->shape.rows;
    for (size_t i = 0; i < count; i++) {
        float *table = out->tables + i * size;
        const float step = int8_step(table, size);
        for (size_t entry = 0; entry < size; entry++)
            table[entry] = rintf(table[entry] / step);
        for (size_t row = 0; out->shape.encoding.scaling != SCALE_GROUP && row < rows_per_table;
             row++)
            out->scales[i * rows_per_table + row] = step;
    }
    return 1;
}

status recover_palette(source *from, part *out, bool *found) {
    encoding *axes = &out->shape.encoding;
    if (axes->scaling != SCALE_GROUP) {
        TRY(encode_cells(from, recover_values, out, found));
        if (*found)
            axes->table_bytes = narrow_tables(out);
        return OK;
    }
    *found = learn_shared_table(from, out, false) || learn_shared_table(from, out, true);
    if (!*found)
        return OK;
    axes->table_bytes = narrow_tables(out);
    return encode_cells(from, recover_scale, out, found);
}
