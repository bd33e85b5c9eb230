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

/* Where one channel's codes lie in a block. */
typedef struct {
    uint8_t *start;
    size_t pitch; /* from one byte of a quad to the next */
} lane_t;

enum { BLOCK_CODES = 32 };

/* Turns a block's codes into what is stored for them, or back. */
static void recode(const encoding_t *encoding, uint8_t codes[BLOCK_CODES]) {
    const uint8_t negative_zero =
        (uint8_t)(encoding->map == MAP_FLOAT ? 1 << (encoding->bits - 1) : 0);
    const uint8_t flip = encoding->map == MAP_AFFINE && encoding->bits == 8 ? 0x80 : 0;
    for (size_t i = 0; i < BLOCK_CODES; i++)
        codes[i] = (codes[i] == negative_zero ? 0 : codes[i]) ^ flip;
}

/* Moves the first `count` of a block's codes. */
static void transfer_block_planes(const transfer_t *transfer, const encoding_t *encoding,
                                  uint8_t *codes, size_t count, lane_t place) {
    uint8_t stored[BLOCK_CODES] = {0};
    if (transfer->packing) /* a constant size is copied inline */
        recode(encoding, count == BLOCK_CODES ? memcpy(stored, codes, BLOCK_CODES)
                                              : memcpy(stored, codes, count));
    transfer_planes(transfer->packing, encoding->bits, stored, count, place.start, place.pitch);
    if (transfer->packing)
        return;
    recode(encoding, stored);
    memcpy(codes, stored, count);
}

static void transfer_codes(const transfer_t *transfer, size_t channel) {
    static const encoding_t positions = {.bits = 2};
    const panel_layout_t *layout = &transfer->layout;
    const encoding_t *encoding = &transfer->part->shape.encoding;
    const size_t stored = stored_cols(&transfer->part->shape), width = code_bytes(encoding);
    const size_t place = channel % PANEL_N, start = stored_row(transfer->part, channel) * stored;
    const bool transposed = has_transposed_codes(layout);
    uint8_t *block = transfer->bytes + layout->shape.codes_at +
                     channel / PANEL_N * layout->shape.blocks * layout->format.block_bytes;
    for (size_t first_code = 0; first_code < stored;
         first_code += layout->block_codes, block += layout->format.block_bytes) {
        const size_t count = min_size(layout->block_codes, stored - first_code),
                     index = start + first_code;
        uint8_t *codes = transfer->part->codes + index * width;
        if (!is_wide_float(encoding))
            transfer_block_planes(transfer, encoding, codes, count,
                                  transposed ? (lane_t){block + place / 4 * 16 + place % 4, 4}
                                             : (lane_t){block + 4 * place, 1});
        for (size_t i = 0; is_wide_float(encoding) && i < count; i++)
            transfer_bytes(transfer->packing, codes + i * width,
                           block + (i * PANEL_N + place) * width, width);
        if (encoding->sparse)
            transfer_block_planes(
                transfer, &positions, transfer->part->sparse_positions + index, count,
                (lane_t){block + (size_t)encoding->bits * LINE_BYTES + 4 * place, 1});
    }
}

static void transfer_scales(const transfer_t *transfer, size_t channel) {
    const panel_layout_t *layout = &transfer->layout;
    const encoding_t *encoding = &transfer->part->shape.encoding;
    const size_t panel = channel / PANEL_N, scales_before = panel * layout->shape.groups * PANEL_N;
    const size_t super_pitch = PANEL_N * sizeof(uint16_t);
    uint8_t *super_panel = transfer->bytes + panel * layout->shape.super_blocks * super_pitch;
    const scaling_sections_t sections = {
        .scales = transfer->bytes + layout->shape.scales_at +
                  scales_before * scale_bytes(encoding->scale_type),
        .offsets =
            transfer->bytes + layout->shape.offsets_at + scales_before * offset_bytes(encoding),
        .super_scales = super_panel + layout->shape.super_scales_at,
        .super_offsets = super_panel + layout->shape.super_offsets_at,
        .super_pitch = super_pitch};
    transfer_channel_scaling(transfer->packing, transfer->part, channel, sections);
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

static status_t transfer_channels(void *context, size_t first, size_t last) {
    const transfer_t *transfer = context;
    const encoding_t *encoding = &transfer->part->shape.encoding;
    for (size_t channel = first; channel < last; channel++) {
        transfer_codes(transfer, channel);
        transfer_scales(transfer, channel);
        if (encoding->per_channel_tables)
            transfer_table(transfer,
                           transfer->part->tables +
                               (stored_row(transfer->part, channel) << encoding->bits),
                           channel);
    }
    return OK;
}

static void transfer_shared(const transfer_t *transfer) {
    const part_t *part = transfer->part;
    const encoding_t *encoding = &part->shape.encoding;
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

const packer_t panel_packer = {"panels2", OPSCOPE_CPU, part_size, transfer_part};
