/* Packs and unpacks the CUDA layout. */
#include "weights/layout/fragments.h"

#include <math.h>

#include "base/parallel.h"
#include "weights/formats/half.h"
#include "weights/layout/packer.h"
#include "weights/layout/transfer.h"

enum { METADATA_WORDS = 2, FIRST_TWO_POSITIONS = 0x4, MAX_WORDS = 32 + METADATA_WORDS };

static size_t reserve(fragment_layout_t *layout, size_t bytes) {
    return reserve_section(&layout->size, bytes, SECTOR_BYTES);
}

static size_t lut_bytes(const encoding_t *encoding) {
    return encoding->map == MAP_TABLE
               ? round_up(fragment_lut_entry_bytes(encoding) << encoding->bits, 16)
               : 0;
}

fragment_layout_t fragment_layout_of(const part_shape_t *shape) {
    const encoding_t *encoding = &shape->encoding;
    fragment_layout_t out = {.n_frags = divide_up(shape->n, FRAGMENT_N),
                             .tile_k = is_wide_float(encoding) && !encoding->sparse ? 64 : 128};
    out.k_tiles = divide_up(shape->k, out.tile_k);
    out.lane_quads = (out.tile_k >> encoding->sparse) / 8;
    out.lane_words = out.lane_quads * encoding->bits / 8 + (encoding->sparse ? METADATA_WORDS : 0);
    out.group_k = encoding->group ? greatest_common_divisor(encoding->group, out.tile_k) : 0;
    if (encoding->scaling != SCALE_NONE)
        out.scale_record_bytes =
            FRAGMENT_N * (scale_bytes(encoding->scale_type) + offset_bytes(encoding));
    const size_t records = out.group_k ? out.tile_k / out.group_k : 0;
    out.super_scales_at =
        WARP_SIZE * out.lane_words * sizeof(uint32_t) + records * out.scale_record_bytes;
    const size_t super_block_bytes =
        encoding->scale_type == SCALES_TWO_LEVEL ? out.scale_record_bytes * sizeof(uint16_t) : 0;
    out.tile_bytes = round_up(out.super_scales_at + super_block_bytes, SECTOR_BYTES);

    reserve(&out, out.k_tiles * out.n_frags * out.tile_bytes);
    out.channel_scales_at = reserve(&out, records ? 0 : out.n_frags * out.scale_record_bytes);
    const size_t prescale_bytes = encoding->table_bytes > 1 ? sizeof(float) : 0;
    out.tables_at = reserve(&out, table_count(shape) * (lut_bytes(encoding) + prescale_bytes));
    out.columns_at =
        reserve(&out, shape->k * 4 * ((size_t)encoding->gathered + encoding->column_scaled));
    return out;
}

typedef struct {
    const part_t *part;
    fragment_layout_t layout;
    uint8_t *bytes;
    bool packing;
} transfer_t;

/* A tile's words, by lane. The spare word lets transfer_field() touch the one after the last. */
typedef uint32_t tile_words_t[WARP_SIZE][MAX_WORDS + 1];

static void transfer_lines(const transfer_t *transfer, tile_words_t words, uint8_t *tile) {
    for (size_t first = 0, count = 4; first < transfer->layout.lane_words; first += count) {
        while (first + count > transfer->layout.lane_words)
            count /= 2;
        for (size_t lane = 0; lane < WARP_SIZE; lane++, tile += 4 * count)
            transfer_bytes(transfer->packing, &words[lane][first], tile, 4 * count);
    }
}

/* Both sides start as zeros, so fields are ORed in. */
static void transfer_field(bool packing, uint32_t *value, uint32_t *words, size_t bit,
                           size_t width) {
    words += bit / 32;
    if (packing) {
        const uint64_t placed = (uint64_t)*value << bit % 32;
        words[0] |= (uint32_t)placed;
        words[1] |= (uint32_t)(placed >> 32);
    } else {
        const uint64_t both = words[0] | (uint64_t)words[1] << 32;
        *value = (uint32_t)(both >> bit % 32 & (((uint64_t)1 << width) - 1));
    }
}

static void transfer_quad_planes(const transfer_t *transfer, uint32_t codes[4], uint32_t *words,
                                 size_t quad) {
    const size_t bits = transfer->part->shape.encoding.bits;
    uint32_t bytes = codes[0] | codes[2] << 8 | codes[1] << 16 | codes[3] << 24;
    for (size_t width = 8, low = 0; width > 0; low += bits & width, width /= 2) {
        if (!(bits & width))
            continue;
        const uint32_t mask = ((1u << width) - 1) * 0x01010101u;
        uint32_t *word = words + (transfer->layout.lane_quads * low + quad * width) / 8;
        if (transfer->packing)
            *word |= (bytes >> low & mask) << quad * width % 8;
        else
            bytes |= (*word >> quad * width % 8 & mask) << low;
    }
    for (size_t i = 0; i < 4; i++)
        codes[i] = bytes >> (i % 2 * 16 + i / 2 * 8) & 0xff;
}

/* `col` is the stored column of the quad's first code. */
static void transfer_quad(const transfer_t *transfer, size_t channel, size_t col, uint32_t *words,
                          size_t quad) {
    static const size_t offsets[4] = {0, 1, 8, 9};
    const encoding_t *encoding = &transfer->part->shape.encoding;
    const size_t stored = stored_cols(&transfer->part->shape), width = code_bytes(encoding);
    uint8_t *plain = transfer->part->codes + (channel * stored + col) * width;
    uint32_t codes[4] = {0};
    for (size_t i = 0; transfer->packing && i < 4 && col + offsets[i] < stored; i++) {
        for (size_t byte = 0; byte < width; byte++)
            codes[i] |= (uint32_t)plain[offsets[i] * width + byte] << 8 * byte;
        codes[i] += encoding->ternary;
    }
    if (encoding->map == MAP_TABLE || is_wide_float(encoding))
        for (size_t i = 0; i < 4; i++)
            transfer_field(transfer->packing, &codes[i], words,
                           (quad / 2 * 8 + i / 2 * 4 + quad % 2 * 2 + i % 2) * encoding->bits,
                           encoding->bits);
    else
        transfer_quad_planes(transfer, codes, words, quad);
    for (size_t i = 0; !transfer->packing && i < 4 && col + offsets[i] < stored; i++)
        for (size_t byte = 0; byte < width; byte++)
            plain[offsets[i] * width + byte] =
                (uint8_t)((codes[i] - encoding->ternary) >> 8 * byte);
}

/* Each metadata word serves two mma.sp, through the sparsity selector: lanes 4 g and 4 g + 1 supply
 * the first, and the other two the second. A lane has four nibbles for channel g, then four for
 * channel g + 8. */
static void transfer_metadata(const transfer_t *transfer, size_t channel, size_t first,
                              tile_words_t words) {
    const size_t stored = stored_cols(&transfer->part->shape), in_fragment = channel % FRAGMENT_N;
    for (size_t pair = 0; pair < 32 && first + 2 * pair < stored; pair++) {
        uint8_t *positions = transfer->part->sparse_positions + channel * stored + first + 2 * pair;
        uint32_t nibble = (positions[0] | (uint32_t)positions[1] << 2) ^ FIRST_TWO_POSITIONS;
        const size_t word = transfer->layout.lane_words - METADATA_WORDS + pair / 16;
        transfer_field(transfer->packing, &nibble, words[in_fragment % 8 * 4 + pair / 4 % 4],
                       32 * word + in_fragment / 8 * 16 + pair % 4 * 4, 4);
        if (transfer->packing)
            continue;
        positions[0] = (nibble ^ FIRST_TWO_POSITIONS) & 3;
        positions[1] = (nibble ^ FIRST_TWO_POSITIONS) >> 2 & 3;
    }
}

static size_t index_in_record(size_t channel) {
    return channel % 8 * 2 + channel / 8 % 2;
}

static void transfer_super_block(const transfer_t *transfer, size_t channel, size_t k,
                                 uint8_t *record) {
    uint8_t *scale = record + index_in_record(channel) * sizeof(uint16_t);
    transfer_super_block_scaling(transfer->packing, transfer->part, channel, k / SUPER_BLOCK_K,
                                 scale, scale + FRAGMENT_N * sizeof(uint16_t));
}

static void transfer_group_scaling(const transfer_t *transfer, size_t channel, size_t group,
                                   uint8_t *record) {
    const encoding_t *encoding = &transfer->part->shape.encoding;
    const size_t index = index_in_record(channel), width = scale_bytes(encoding->scale_type);
    transfer_scaling(transfer->packing, transfer->part, channel, group, record + index * width,
                     record + FRAGMENT_N * width + index * offset_bytes(encoding));
}

static void transfer_tile(const transfer_t *transfer, size_t n_frag, size_t k_tile) {
    const fragment_layout_t *layout = &transfer->layout;
    const part_shape_t *shape = &transfer->part->shape;
    const size_t first_k = k_tile * layout->tile_k, first = k_tile * layout->lane_quads * 8;
    const size_t end_k = min_size(first_k + layout->tile_k, shape->k);
    const size_t last = min_size(first + layout->lane_quads * 8, stored_cols(shape));
    uint8_t *tile = transfer->bytes + (k_tile * layout->n_frags + n_frag) * layout->tile_bytes;
    tile_words_t words = {0};
    if (!transfer->packing)
        transfer_lines(transfer, words, tile);
    for (size_t in_fragment = 0, channel = n_frag * FRAGMENT_N;
         in_fragment < FRAGMENT_N && channel < shape->n; in_fragment++, channel++) {
        for (size_t col = first, quad = in_fragment / 8; col < last; col += 16, quad += 2)
            for (size_t t = 0; t < 4 && col + 2 * t < last; t++)
                transfer_quad(transfer, channel, col + 2 * t, words[in_fragment % 8 * 4 + t], quad);
        if (shape->encoding.sparse)
            transfer_metadata(transfer, channel, first, words);
        if (transfer->part->super_scales)
            transfer_super_block(transfer, channel, first_k, tile + layout->super_scales_at);
        uint8_t *record = tile + WARP_SIZE * layout->lane_words * sizeof(uint32_t);
        for (size_t k = first_k; layout->group_k && k < end_k;
             k += layout->group_k, record += layout->scale_record_bytes)
            transfer_group_scaling(transfer, channel, k / shape->encoding.group, record);
    }
    if (transfer->packing)
        transfer_lines(transfer, words, tile);
}

static void transfer_lut(const transfer_t *transfer, size_t index) {
    const encoding_t *encoding = &transfer->part->shape.encoding;
    const size_t entries = (size_t)1 << encoding->bits;
    float *table = transfer->part->tables + index * entries;
    uint8_t *section = transfer->bytes + transfer->layout.tables_at,
            *stored = section + index * lut_bytes(encoding);
    if (encoding->table_bytes > 1) {
        transfer_bytes(transfer->packing, table, stored, entries * sizeof *table);
        /* A power of two that brings the largest entry to 2^14, within f16's range. */
        float prescale = 0x1p14f / fmaxf(float_binade(value_absmax(table, entries)), 0x1p-100f);
        section += table_count(&transfer->part->shape) * lut_bytes(encoding);
        transfer_bytes(transfer->packing, &prescale, section + index * sizeof prescale,
                       sizeof prescale);
        return;
    }
    for (size_t i = 0; i < entries; i++) {
        if (transfer->packing)
            stored[i] = (uint8_t)(int8_t)table[i];
        else
            table[i] = (int8_t)stored[i];
    }
}

static status_t transfer_fragments(void *context, size_t first, size_t last) {
    const transfer_t *transfer = context;
    const fragment_layout_t *layout = &transfer->layout;
    const part_shape_t *shape = &transfer->part->shape;
    for (size_t n_frag = first; n_frag < last; n_frag++)
        for (size_t k_tile = 0; k_tile < layout->k_tiles; k_tile++)
            transfer_tile(transfer, n_frag, k_tile);
    for (size_t channel = first * FRAGMENT_N; channel < min_size(last * FRAGMENT_N, shape->n);
         channel++) {
        if (layout->scale_record_bytes && !layout->group_k)
            transfer_group_scaling(transfer, channel, 0,
                                   transfer->bytes + layout->channel_scales_at +
                                       channel / FRAGMENT_N * layout->scale_record_bytes);
        if (channel < table_count(shape))
            transfer_lut(transfer, channel);
    }
    return OK;
}

static status_t transfer_part(bool packing, const part_t *part, uint8_t *bytes) {
    transfer_t transfer = {part, fragment_layout_of(&part->shape), bytes, packing};
    transfer_columns(packing, part, bytes + transfer.layout.columns_at, NULL);
    return parallel_ranges(transfer.layout.n_frags, grain_for(FRAGMENT_N * part->shape.k),
                           transfer_fragments, &transfer);
}

static size_t part_size(const part_shape_t *shape) {
    return fragment_layout_of(shape).size;
}

const packer_t fragment_packer = {"fragments1", OPSCOPE_CUDA, part_size, transfer_part};
