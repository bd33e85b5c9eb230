/* Packs and unpacks the Vulkan layout. */
#include "weights/layout/strips.h"

#include "base/parallel.h"
#include "weights/layout/packer.h"
#include "weights/layout/transfer.h"

enum { WORD_BYTES = 4, STRIP_LINE_BYTES = STRIP_N * WORD_BYTES };

static size_t table_entries(const encoding_t *encoding, bool per_channel) {
    return encoding->map == MAP_TABLE && encoding->per_channel_tables == per_channel
               ? (size_t)1 << encoding->bits
               : 0;
}

static size_t super_block_bytes(const encoding_t *encoding) {
    return STRIP_N * sizeof(uint16_t) * (encoding->offsets ? 2 : 1);
}

strip_layout_t strip_layout_of(const part_shape_t *shape) {
    const encoding_t *encoding = &shape->encoding;
    strip_layout_t out = {.strips = divide_up(shape->n, STRIP_N),
                          .code_block_k = (size_t)CODES_PER_BLOCK << encoding->sparse,
                          .code_block_bytes =
                              (size_t)STRIP_LINE_BYTES * (encoding->bits + 2u * encoding->sparse)};
    out.code_blocks = divide_up(shape->k, out.code_block_k);
    const size_t groups = encoding->group
                              ? divide_up(out.code_blocks * out.code_block_k, encoding->group)
                              : encoding->scaling != SCALE_NONE;
    out.scales_at = out.code_blocks * out.code_block_bytes;
    out.offsets_at = out.scales_at + groups * STRIP_N * scale_bytes(encoding->scale_type);
    out.super_scales_at = out.offsets_at + groups * STRIP_N * offset_bytes(encoding);
    out.tables_at =
        round_up(out.super_scales_at + super_blocks_per_row(shape) * super_block_bytes(encoding),
                 STRIP_LINE_BYTES);
    out.strip_bytes = out.tables_at + table_entries(encoding, true) * STRIP_LINE_BYTES;

    const size_t column_lists = (size_t)encoding->gathered + encoding->column_scaled;
    out.header_bytes = round_up(
        WORD_BYTES * (table_entries(encoding, false) + column_lists * shape->k), STRIP_LINE_BYTES);
    out.size = out.header_bytes + out.strips * out.strip_bytes;
    return out;
}

typedef struct {
    const part_t *part;
    strip_layout_t layout;
    uint8_t *bytes;
    bool packing;
} transfer_t;

/* Copies contiguous bytes to or from one channel's word in successive lines. */
static void transfer_words(bool packing, uint8_t *plain, size_t size, uint8_t *word) {
    for (size_t done = 0; done < size; done += WORD_BYTES, word += STRIP_LINE_BYTES)
        transfer_bytes(packing, plain + done, word, min_size(WORD_BYTES, size - done));
}

_Static_assert((int)STRIP_N == LINE_CHANNELS, "a strip is what transfer.h interleaves");

static void transfer_codes(const transfer_t *transfer, const channel_set_t *channels,
                           uint8_t *strip) {
    const part_t *part = transfer->part;
    const code_blocks_t blocks = {strip, transfer->layout.code_block_bytes, CODES_PER_BLOCK,
                                  .bits = part->shape.encoding.bits};
    transfer_code_blocks(channels, &blocks);
}

static void transfer_scales(const transfer_t *transfer, const channel_set_t *channels,
                            uint8_t *strip) {
    const strip_layout_t *layout = &transfer->layout;
    const scaling_sections_t sections = {
        .scales = strip + layout->scales_at,
        .offsets = strip + layout->offsets_at,
        .super_scales = strip + layout->super_scales_at,
        .super_offsets = strip + layout->super_scales_at + STRIP_N * sizeof(uint16_t),
        .groups = groups_per_row(&transfer->part->shape),
        .super_pitch = super_block_bytes(&transfer->part->shape.encoding)};
    transfer_channel_scaling(channels, &sections);
}

static status_t transfer_strips(void *context, size_t first, size_t last) {
    const transfer_t *transfer = context;
    const strip_layout_t *layout = &transfer->layout;
    const size_t entries = table_entries(&transfer->part->shape.encoding, true);
    for (size_t top = first; top < last; top += STRIP_N) {
        const channel_set_t channels = channel_set_of(transfer->packing, transfer->part, top, last);
        uint8_t *strip =
            transfer->bytes + layout->header_bytes + top / STRIP_N * layout->strip_bytes;
        transfer_codes(transfer, &channels, strip);
        transfer_scales(transfer, &channels, strip);
        for (size_t lane = 0; entries && lane < channels.last_lane; lane++)
            transfer_words(transfer->packing,
                           (uint8_t *)(transfer->part->tables + channels.rows[lane] * entries),
                           entries * WORD_BYTES, strip + layout->tables_at + lane * WORD_BYTES);
    }
    return OK;
}

static void transfer_header(const transfer_t *transfer) {
    const part_t *part = transfer->part;
    const encoding_t *encoding = &part->shape.encoding;
    const size_t table_size = table_entries(encoding, false) * WORD_BYTES;
    if (table_size)
        transfer_bytes(transfer->packing, part->tables, transfer->bytes, table_size);
    transfer_columns(transfer->packing, part, transfer->bytes + table_size, NULL);
}

static size_t part_size(const part_shape_t *shape) {
    return strip_layout_of(shape).size;
}

static status_t transfer_part(bool packing, const part_t *part, uint8_t *bytes) {
    transfer_t transfer = {part, strip_layout_of(&part->shape), bytes, packing};
    transfer_header(&transfer);
    return parallel_ranges(part->shape.n, round_up(grain_for(part->shape.k), STRIP_N),
                           transfer_strips, &transfer);
}

const packer_t strip_packer = {"strips1", OPSCOPE_VULKAN, part_size, transfer_part};
