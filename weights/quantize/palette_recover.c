/* Finds the palette that a tensor already uses. */
#include <math.h>

#include "weights/quantize/palette.h"
#include "weights/quantize/scale_recover.h"

/* Repeats the last entry to the table's end. */
static void pad_table(float *table, size_t used, size_t capacity) {
    for (size_t i = used; i < capacity; i++)
        table[i] = used ? table[used - 1] : 0;
}

enum { SLOT_BITS = 11, SLOTS = 1 << SLOT_BITS };

typedef struct {
    uint32_t seen[SLOTS]; /* an open hash set, in which a NaN's bits mean empty */
    size_t used;
} distinct_values_t;

/* Adds the piece's new values to its table, if they fit. */
static bool collect_distinct(const scale_group_t *piece, void *context) {
    distinct_values_t *found = context;
    for (size_t i = 0; i < piece->count; i++) {
        const uint32_t bits = float_bits(piece->values[i] + 0); /* -0 is 0 */
        uint32_t slot = bits * 0x9e3779b1u >> (32 - SLOT_BITS);
        while (found->seen[slot] != bits && found->seen[slot] != UINT32_MAX)
            slot = (slot + 1) % SLOTS;
        if (found->seen[slot] == bits)
            continue;
        if (found->used == (size_t)1 << piece->encoding->bits)
            return false;
        found->seen[slot] = bits;
        piece->table[found->used++] = float_from_bits(bits);
    }
    return true;
}

static bool recover_values(scale_group_t *subject) {
    distinct_values_t found;
    memset(found.seen, 0xff, sizeof found.seen);
    found.used = 0;
    if (!scale_group_all_of(subject, collect_distinct, &found))
        return false;
    qsort(subject->table, found.used, sizeof *subject->table, compare_floats);
    pad_table(subject->table, found.used, (size_t)1 << subject->encoding->bits);
    subject->levels = levels_of(subject->encoding, subject->table);
    subject->scale = 1;
    return true;
}

/* The mean of the ratios that agree with one another. */
typedef struct {
    double sum, count;
} agreement_t;

static bool join(agreement_t *entries, size_t *used, size_t capacity, double ratio, double margin) {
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
static status_t learn_shared_table(const quant_source_t *from, part_t *out, bool signed_scales,
                                   bool *found) {
    const row_reader_t *weights = &from->weights;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = weights};
    const size_t group = stored_group(&out->shape),
                 capacity = (size_t)1 << out->shape.encoding.bits;
    agreement_t entries[MAX_TABLE_ENTRIES] = {0};
    size_t used = 0;
    *found = false;
    for (size_t row = 0; row < weights->rows; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        for (size_t col = 0; col < weights->cols; col += group) {
            const scale_group_t each = scale_group_at(values, weights->cols, col, group);
            const double scale = signed_scales ? signed_absmax(&each) : fabsf(signed_absmax(&each));
            for (size_t i = 0; scale != 0 && i < each.count; i++) {
                const double margin =
                    4 * tolerance_at(from->precision, each.values[i]) / fabs(scale);
                if (!join(entries, &used, capacity, each.values[i] / scale, margin))
                    return OK;
            }
        }
    }
    for (size_t i = 0; i < used; i++)
        out->tables[i] = (float)(entries[i].sum / entries[i].count);
    qsort(out->tables, used, sizeof *out->tables, compare_floats);
    pad_table(out->tables, used, capacity);
    *found = true;
    return OK;
}

/* The step of the int8 grid that a table lies on, or 0. */
static float int8_step(const float *table, size_t count) {
    const encoding_t int8 = {.bits = 8, .map = MAP_AFFINE};
    scale_group_t entries = {.encoding = &int8,
                             .precision = F32_TOLERANCE,
                             .values = table,
                             .count = count,
                             .min = table[0],
                             .max = table[count - 1],
                             .levels = levels_of(&int8, NULL)};
    entries.levels.lowest = -127; /* keeps the step positive, and so the table in order */
    if (!recover_scale(&entries))
        return 0;
    return entries.scale > 0 ? entries.scale : 1;
}

/* Moves the tables to the int8 grid if all lie on one. Returns the bytes that an entry needs. */
static unsigned narrow_tables(part_t *out) {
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
    const size_t rows_per_table = out->shape.encoding.per_channel_tables ? 1 : out->shape.n;
    for (size_t i = 0; i < count; i++) {
        float *table = out->tables + i * size;
        const float step = int8_step(table, size);
        for (size_t entry = 0; entry < size; entry++)
            table[entry] = rintf(table[entry] / step);
        for (size_t row = 0; out->shape.encoding.scaling != SCALE_PER_GROUP && row < rows_per_table;
             row++)
            out->scales[i * rows_per_table + row] = step;
    }
    return 1;
}

status_t recover_palette(quant_source_t *from, part_t *out, bool *found) {
    encoding_t *axes = &out->shape.encoding;
    if (axes->scaling != SCALE_PER_GROUP) {
        TRY(quantize_scale_groups(from, recover_values, out, found));
        if (*found)
            axes->table_bytes = narrow_tables(out);
        return OK;
    }
    TRY(learn_shared_table(from, out, false, found));
    if (!*found)
        TRY(learn_shared_table(from, out, true, found));
    if (!*found)
        return OK;
    axes->table_bytes = narrow_tables(out);
    return quantize_scale_groups(from, recover_scale, out, found);
}
