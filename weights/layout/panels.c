/* Packs and unpacks the CPU layout. */
#include "weights/layout/panels.h"

#include "base/parallel.h"
#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"
#include "weights/layout/packer.h"
#include "weights/layout/transfer.h"

static void lay_out_table(const encoding_t *encoding, panel_layout_t *out) {
    /* A 4-bit float is looked up too, as multiples of its subnormal. */
    if (encoding->map != MAP_TABLE && !(encoding->map == MAP_FLOAT && encoding->bits == 4))
        return;
    const size_t entries = (size_t)1 << encoding->bits;
    const bool is_shared = !encoding->per_channel_tables;
    out->table = encoding->bits <= (is_shared ? 6 : 4) ? SHUFFLED_TABLE : INDEXED_TABLE;
    out->table_bytes = encoding->map == MAP_TABLE ? encoding->table_bytes : 1;
    out->table_lines = is_shared ? divide_up(entries, 16) : 4;
    *(is_shared ? &out->format.shared_table_bytes : &out->format.panel_table_bytes) =
        out->table == SHUFFLED_TABLE ? out->table_bytes * out->table_lines * LINE_BYTES
                                     : (is_shared ? 1 : PANEL_N) * entries * sizeof(float);
}

panel_layout_t panel_layout_of(const part_shape_t *shape) {
    const encoding_t *encoding = &shape->encoding;
    /* Plain floats have no bit planes to fill, and short blocks waste less on a low-rank factor. */
    panel_layout_t out = {.block_codes = is_wide_float(encoding) && !encoding->sparse ? 8 : 32};
    const bool is_scaled = encoding->scaling != SCALE_NONE;
    out.format = (opscope_panel_format){
        .block_k = out.block_codes << encoding->sparse,
        .block_bytes = PANEL_N * out.block_codes * (encoding->bits + 2u * encoding->sparse) / 8,
        .readable_k = is_integer_valued(encoding) ? MAX_SPAN_K : 1,
        .group_k = encoding->group,
        .scale_bytes = is_scaled ? scale_bytes(encoding->scale_type) : 0,
        .offset_bytes = offset_bytes(encoding),
        .super_block_k = encoding->scale_type == SCALES_TWO_LEVEL ? SUPER_BLOCK_K : 0,
        .gather_index_bytes = encoding->gathered ? sizeof(uint32_t) : 0,
        .column_scale_bytes = encoding->column_scaled ? sizeof(float) : 0};
    lay_out_table(encoding, &out);
    out.shape = opscope_panel_shape(&out.format, shape->n, shape->k);
    return out;
}

/* Packing writes only `bytes`, and unpacking only the arrays of `part`. */
typedef struct {
    const part_t *part;
    panel_layout_t layout;
    uint8_t *bytes;
    bool packing;
} transfer_t;

_Static_assert((int)PANEL_N == LINE_CHANNELS, "a panel is what transfer.h interleaves");

static void transfer_codes(const transfer_t *transfer, const channel_set_t *channels,
                           size_t panel) {
    const panel_layout_t *layout = &transfer->layout;
    const encoding_t *encoding = &transfer->part->shape.encoding;
    const bool is_small_float = encoding->map == MAP_FLOAT && !is_wide_float(encoding);
    const code_blocks_t blocks = {
        .start = transfer->bytes + layout->shape.codes_at +
                 panel * layout->shape.blocks * layout->format.block_bytes,
        .pitch = layout->format.block_bytes,
        .block_codes = layout->block_codes,
        .bits = encoding->bits,
        .negative_zero = (uint8_t)(is_small_float ? 1 << (encoding->bits - 1) : 0),
        .flip = encoding->map == MAP_AFFINE && encoding->bits == 8 ? 0x80 : 0,
        .is_transposed = has_transposed_codes(layout),
        .splits_words = encoding->bits == 16};
    transfer_code_blocks(channels, &blocks);
}

/* Where a panel's scales and offsets begin. For the panel after the last, that is where they end.
 */
static scaling_sections_t scaling_sections(const transfer_t *transfer, size_t panel) {
    const struct opscope_shape *shape = &transfer->layout.shape;
    const opscope_panel_format *format = &transfer->layout.format;
    const size_t scales = panel * shape->groups * PANEL_N, pitch = PANEL_N * sizeof(uint16_t);
    const size_t super_bytes = panel * shape->super_blocks * pitch;
    uint8_t *bytes = transfer->bytes;
    return (scaling_sections_t){
        .scales = bytes + shape->scales_at + scales * format->scale_bytes,
        .offsets = bytes + shape->offsets_at + scales * format->offset_bytes,
        .super_scales = bytes + shape->super_scales_at + super_bytes,
        .super_offsets = bytes + shape->super_offsets_at + (format->offset_bytes ? super_bytes : 0),
        .groups = shape->groups,
        .super_pitch = pitch};
}

/* Byte 0 of an entry is at `place`, and the others `pitch` apart. */
static void transfer_table_entry(const transfer_t *transfer, float *entry, uint8_t *place,
                                 size_t pitch) {
    const size_t count = max_size(transfer->layout.table_bytes, 1);
    uint32_t word = 0;
    if (transfer->packing)
        word = count == 1 ? (uint32_t)(int32_t)*entry : float_bits(*entry) >> 8 * (4 - count);
    for (size_t i = 0; i < count; i++)
        transfer_bytes(transfer->packing, (uint8_t *)&word + i, place + i * pitch, 1);
    if (!transfer->packing)
        *entry = count == 1 ? (float)(int8_t)word : float_from_bits(word << 8 * (4 - count));
}

/* `channel` is 0 for a shared table. */
static void transfer_table(const transfer_t *transfer, float *table, size_t channel) {
    const panel_layout_t *layout = &transfer->layout;
    const encoding_t *encoding = &transfer->part->shape.encoding;
    const size_t entries = (size_t)1 << encoding->bits, pitch = layout->table_lines * LINE_BYTES;
    uint8_t *tables = transfer->bytes + layout->shape.tables_at;
    if (layout->table == INDEXED_TABLE) {
        transfer_bytes(transfer->packing, table, tables + channel * entries * sizeof(float),
                       entries * sizeof(float));
        return;
    }
    uint8_t *start = tables + channel / PANEL_N * layout->table_bytes * pitch +
                     channel % 4 * LINE_BYTES + channel % PANEL_N / 4 * 16;
    for (size_t copy = 0; copy < (encoding->per_channel_tables ? 1 : 4); copy++)
        for (size_t i = 0; i < entries; i++)
            transfer_table_entry(transfer, &table[i],
                                 start + i / 16 * LINE_BYTES + copy * 16 + i % 16, pitch);
}

static void transfer_channel_tables(const transfer_t *transfer, const channel_set_t *channels,
                                    size_t panel) {
    const part_t *part = transfer->part;
    const size_t size = transfer->layout.format.panel_table_bytes;
    if (transfer->packing)
        memset(transfer->bytes + transfer->layout.shape.tables_at + panel * size, 0, size);
    for (size_t lane = channels->first_lane; lane < channels->last_lane; lane++)
        transfer_table(transfer, part->tables + (channels->rows[lane] << part->shape.encoding.bits),
                       panel * PANEL_N + lane);
}

static status_t transfer_channels(void *context, size_t first, size_t last) {
    const transfer_t *transfer = context;
    for (size_t panel = first / PANEL_N; panel * PANEL_N < last; panel++) {
        const channel_set_t channels = channel_set_of(transfer->packing, transfer->part,
                                                      max_size(first, panel * PANEL_N), last);
        const scaling_sections_t sections = scaling_sections(transfer, panel);
        transfer_codes(transfer, &channels, panel);
        transfer_channel_scaling(&channels, &sections);
        if (transfer->part->shape.encoding.per_channel_tables)
            transfer_channel_tables(transfer, &channels, panel);
    }
    return OK;
}

/* Zeroes all that is no panel's: the shared sections, and the ends of the others. */
static void clear_outside_panels(const transfer_t *transfer) {
    const struct opscope_shape *shape = &transfer->layout.shape;
    const opscope_panel_format *format = &transfer->layout.format;
    const scaling_sections_t ends = scaling_sections(transfer, shape->panels);
    uint8_t *bytes = transfer->bytes;
    const struct {
        uint8_t *from;
        size_t to;
    } gaps[] = {
        {bytes + shape->tables_at + shape->panels * format->panel_table_bytes, shape->scales_at},
        {ends.scales, shape->offsets_at},
        {ends.offsets, shape->super_scales_at},
        {ends.super_scales, shape->super_offsets_at},
        {ends.super_offsets, shape->codes_at},
        {bytes + shape->codes_at + shape->panels * shape->blocks * format->block_bytes,
         shape->size}};
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        memset(gaps[i].from, 0, (size_t)(bytes + gaps[i].to - gaps[i].from));
}

static void transfer_shared(const transfer_t *transfer) {
    const part_t *part = transfer->part;
    const encoding_t *encoding = &part->shape.encoding;
    if (transfer->packing)
        clear_outside_panels(transfer);
    if (encoding->map == MAP_TABLE && !encoding->per_channel_tables) {
        transfer_table(transfer, part->tables, 0);
    } else if (encoding->map == MAP_FLOAT && transfer->layout.table && transfer->packing) {
        const minifloat_t type = minifloat_of(encoding);
        float multiples[16];
        for (unsigned code = 0; code < COUNT_OF(multiples); code++)
            multiples[code] = minifloat_decode(&type, code) / type.min_subnormal;
        transfer_table(transfer, multiples, 0);
    }
    transfer_columns(transfer->packing, part,
                     transfer->bytes + transfer->layout.shape.gather_indices_at,
                     transfer->bytes + transfer->layout.shape.column_scales_at);
}

static size_t part_size(const part_shape_t *shape) {
    return panel_layout_of(shape).shape.size;
}

static status_t transfer_part(bool packing, const part_t *part, uint8_t *bytes) {
    transfer_t transfer = {part, panel_layout_of(&part->shape), bytes, packing};
    transfer_shared(&transfer);
    return parallel_ranges(part->shape.n, round_up(grain_for(part->shape.k), PANEL_N),
                           transfer_channels, &transfer);
}

void transfer_panel_shared(bool packing, const encoded_t *tensor, uint8_t *bytes) {
    for (const part_t *part = tensor->parts; part < tensor->parts + tensor->part_count; part++) {
        const transfer_t transfer = {part, panel_layout_of(&part->shape), bytes, packing};
        transfer_shared(&transfer);
        bytes += transfer.layout.shape.size;
    }
}

void transfer_panel_rows(bool packing, const encoded_t *tensor, size_t first, size_t last,
                         uint8_t *bytes) {
    for (const part_t *part = tensor->parts; part < tensor->parts + tensor->part_count; part++) {
        transfer_t transfer = {part, panel_layout_of(&part->shape), bytes, packing};
        transfer_channels(&transfer, first, last);
        bytes += transfer.layout.shape.size;
    }
}

const packer_t panel_packer = {PANEL_LAYOUT, OPSCOPE_CPU, part_size, transfer_part};
