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

/* Adds the chunk's new values to its table, if they fit. */
static bool collect_distinct(const scale_group_t *chunk, void *context) {
    distinct_values_t *distinct = context;
    for (size_t i = 0; i < chunk->count; i++) {
        const uint32_t bits = float_bits(chunk->values[i] + 0); /* -0 is 0 */
        uint32_t slot = bits * 0x9e3779b1u >> (32 - SLOT_BITS);
        while (distinct->seen[slot] != bits && distinct->seen[slot] != UINT32_MAX)
            slot = (slot + 1) % SLOTS;
        if (distinct->seen[slot] == bits)
            continue;
        if (distinct->used == (size_t)1 << chunk->encoding->bits)
            return false;
        distinct->seen[slot] = bits;
        chunk->table[distinct->used++] = float_from_bits(bits);
    }
    return true;
}

static bool recover_values(scale_group_t *group) {
    distinct_values_t distinct;
    memset(distinct.seen, 0xff, sizeof distinct.seen);
    distinct.used = 0;
    if (!scale_group_all_of(group, collect_distinct, &distinct))
        return false;
    qsort(group->table, distinct.used, sizeof *group->table, compare_floats);
    pad_table(group->table, distinct.used, (size_t)1 << group->encoding->bits);
    group->levels = levels_of(group->encoding, group->table);
    group->scale = 1;
    return true;
}

/* Ratios of value to scale that agree within the tolerance. Their mean is a table entry. */
typedef struct {
    double sum, count;
} ratio_cluster_t;

static bool add_to_cluster(ratio_cluster_t *entries, size_t *used, size_t capacity, double ratio,
                           double margin) {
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

/* Infers a table from groups whose scale is their signed absmax, or their absmax as in NF4. */
static status_t learn_shared_table(const quant_source_t *source, part_t *out, bool signed_scales,
                                   bool *is_exact) {
    const row_reader_t *weights = &source->weights;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = weights};
    const size_t group_size = stored_group(&out->shape),
                 capacity = (size_t)1 << out->shape.encoding.bits;
    ratio_cluster_t entries[MAX_TABLE_ENTRIES] = {0};
    size_t used = 0;
    *is_exact = false;
    for (size_t row = 0; row < weights->rows; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        for (size_t col = 0; col < weights->cols; col += group_size) {
            const scale_group_t group = scale_group_at(values, weights->cols, col, group_size);
            const double scale =
                signed_scales ? signed_absmax(&group) : fabsf(signed_absmax(&group));
            for (size_t i = 0; scale != 0 && i < group.count; i++) {
                const double margin =
                    4 * tolerance_at(source->precision, group.values[i]) / fabs(scale);
                if (!add_to_cluster(entries, &used, capacity, group.values[i] / scale, margin))
                    return OK;
            }
        }
    }
    for (size_t i = 0; i < used; i++)
        out->tables[i] = (float)(entries[i].sum / entries[i].count);
    qsort(out->tables, used, sizeof *out->tables, compare_floats);
    pad_table(out->tables, used, capacity);
    *is_exact = true;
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

status_t recover_palette(quant_source_t *source, part_t *out, bool *is_exact) {
    encoding_t *encoding = &out->shape.encoding;
    if (encoding->scaling != SCALE_PER_GROUP) {
        TRY(quantize_scale_groups(source, recover_values, out, is_exact));
        if (*is_exact)
            encoding->table_bytes = narrow_tables(out);
        return OK;
    }
    TRY(learn_shared_table(source, out, false, is_exact));
    if (!*is_exact)
        TRY(learn_shared_table(source, out, true, is_exact));
    if (!*is_exact)
        return OK;
    encoding->table_bytes = narrow_tables(out);
    return quantize_scale_groups(source, recover_scale, out, is_exact);
}
