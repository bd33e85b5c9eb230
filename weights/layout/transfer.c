/* Copies scales, gather indices and bit planes, for all the packers. */
#include "weights/layout/transfer.h"

#include <math.h>

#include "base/simd.h"
#include "weights/formats/half.h"

void transfer_bytes(bool packing, void *plain, uint8_t *packed, size_t size) {
    memcpy(packing ? packed : plain, packing ? plain : (void *)packed, size);
}

void transfer_columns(bool packing, const part_t *part, uint8_t *gather_indices,
                      uint8_t *column_scales) {
    const size_t k = part->shape.k;
    const size_t indices_size = part->shape.encoding.gathered ? k * sizeof(uint32_t) : 0;
    if (indices_size)
        transfer_bytes(packing, part->gather_indices, gather_indices, indices_size);
    if (part->shape.encoding.column_scaled)
        transfer_bytes(packing, part->column_scales,
                       column_scales ? column_scales : gather_indices + indices_size,
                       k * sizeof(float));
}

INLINE void transfer_scale(bool packing, scale_type_t type, float *value, uint8_t *address) {
    if (type == SCALES_F32) {
        memcpy(packing ? (void *)address : value, packing ? (void *)value : address, sizeof *value);
    } else if (type == SCALES_F16 && packing) {
        const uint16_t half = f16_from_float(*value);
        memcpy(address, &half, sizeof half);
    } else if (type == SCALES_F16) {
        uint16_t half;
        memcpy(&half, address, sizeof half);
        *value = f16_to_float(half);
    } else if (packing) {
        *address = (uint8_t)(float_bits(*value) >> 23);
    } else {
        *value = float_from_bits((uint32_t)*address << 23);
    }
}

INLINE void transfer_zero_point(bool packing, float *value, uint8_t *address) {
    if (packing)
        *address = (uint8_t)*value;
    else
        *value = *address;
}

void transfer_super_block_scaling(bool packing, const part_t *part, size_t channel,
                                  size_t super_block, uint8_t *scale, uint8_t *offset) {
    const size_t index = channel * super_blocks_per_row(&part->shape) + super_block;
    transfer_scale(packing, SCALES_F16, &part->super_scales[index], scale);
    if (part->super_offsets)
        transfer_scale(packing, SCALES_F16, &part->super_offsets[index], offset);
}

INLINE void transfer_sub_scale(bool packing, float super, float *product, uint8_t *address) {
    if (packing)
        *address = (uint8_t)sub_scale_of(*product, super);
    else
        *product = super * (float)(int8_t)*address;
}

static bool has_hidden_nans(const encoding_t *encoding) {
    return encoding->bits == 8 && encoding->exponent_bits == 4;
}

/* Kernels take E4M3's NaN for a number. One NaN weight makes its whole output NaN, so marking the
 * scale instead gives the same result for free. */
static bool hides_nan(const part_t *part, size_t channel, size_t group) {
    const part_shape_t *shape = &part->shape;
    if (!has_hidden_nans(&shape->encoding))
        return false;
    const size_t first = group * stored_group(shape);
    const size_t count = min_size(stored_group(shape), stored_cols(shape) - first);
    const uint8_t *codes = part->codes + channel * stored_cols(shape) + first;
    return memchr(codes, 0x7f, count) || memchr(codes, 0xff, count);
}

void transfer_scaling(bool packing, const part_t *part, size_t channel, size_t group,
                      uint8_t *scale, uint8_t *offset) {
    const encoding_t *encoding = &part->shape.encoding;
    const size_t index = channel * groups_per_row(&part->shape) + group;
    if (part->super_scales) {
        const size_t super =
            channel * super_blocks_per_row(&part->shape) + group * encoding->group / SUPER_BLOCK_K;
        transfer_sub_scale(packing, part->super_scales[super], &part->scales[index], scale);
        if (encoding->offsets)
            transfer_sub_scale(packing, part->super_offsets[super], &part->offsets[index], offset);
        return;
    }
    float nan = NAN;
    transfer_scale(packing, encoding->scale_type,
                   packing && hides_nan(part, channel, group) ? &nan : &part->scales[index], scale);
    if (encoding->offsets == OFFSETS_FLOAT)
        transfer_scale(packing, encoding->scale_type, &part->offsets[index], offset);
    else if (encoding->offsets)
        transfer_zero_point(packing, &part->offsets[index], offset);
}

channel_set_t channel_set_of(bool packing, const part_t *part, size_t first, size_t last) {
    const size_t top = first - first % LINE_CHANNELS;
    channel_set_t out = {packing, part, first - top, min_size(last - top, LINE_CHANNELS), {0}};
    for (size_t lane = out.first_lane; lane < out.last_lane; lane++)
        out.rows[lane] = stored_row(part, top + lane);
    return out;
}

enum { WORD_BYTES = 4, TILE_LINES = 64, TILE_ROW_BYTES = TILE_LINES * WORD_BYTES };

/* A stretch of each channel's row, dealt out a word to a line. Every copy goes through one, so that
 * all of the arithmetic is on whole lines. */
typedef union {
    uint32_t words[TILE_LINES][LINE_CHANNELS];
    float floats[TILE_LINES * LINE_CHANNELS];
    uint8_t bytes[TILE_ROW_BYTES * LINE_CHANNELS];
    word_lanes_t lanes[TILE_LINES][2];
} tile_t;

INLINE void transpose_words(u32x4_t rows[4]) {
    const u32x4_t a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    const u64x2_t pairs[4] = {
        (u64x2_t)(u32x4_t){a[0], b[0], a[1], b[1]}, (u64x2_t)(u32x4_t){c[0], d[0], c[1], d[1]},
        (u64x2_t)(u32x4_t){a[2], b[2], a[3], b[3]}, (u64x2_t)(u32x4_t){c[2], d[2], c[3], d[3]}};
    for (size_t i = 0; i < 4; i++)
        rows[i] = (u32x4_t)(u64x2_t){pairs[i & 2][i & 1], pairs[i | 1][i & 1]};
}

INLINE void transfer_inline(bool packing, void *plain, void *packed, size_t size) {
    memcpy(packing ? packed : plain, packing ? plain : packed, size);
}

/* Copies the first `size` bytes of each of `rows`. */
INLINE void interleave(bool packing, const channel_set_t *channels, uint8_t *const *rows,
                       size_t size, tile_t *tile) {
    const bool is_whole = channels->last_lane - channels->first_lane == LINE_CHANNELS;
    const size_t lines = size / WORD_BYTES, vector_lines = is_whole ? lines / 4 * 4 : 0;
    for (size_t lane = 0; is_whole && lane < LINE_CHANNELS; lane += 4) {
        uint8_t *const four[4] = {rows[lane], rows[lane + 1], rows[lane + 2], rows[lane + 3]};
        for (size_t line = 0; line < vector_lines; line += 4) {
            u32x4_t square[4];
            for (size_t i = 0; i < 4; i++)
                memcpy(&square[i],
                       packing ? (void *)(four[i] + line * WORD_BYTES)
                               : &tile->words[line + i][lane],
                       sizeof *square);
            transpose_words(square);
            for (size_t i = 0; i < 4; i++)
                memcpy(packing ? &tile->words[line + i][lane]
                               : (void *)(four[i] + line * WORD_BYTES),
                       &square[i], sizeof *square);
        }
    }
    if (vector_lines * WORD_BYTES == size)
        return;
    for (size_t lane = channels->first_lane; lane < channels->last_lane; lane++) {
        uint8_t *row = rows[lane];
        for (size_t line = vector_lines; line < lines; line++)
            transfer_inline(packing, row + line * WORD_BYTES, &tile->words[line][lane], WORD_BYTES);
        if (size % WORD_BYTES)
            transfer_bytes(packing, row + lines * WORD_BYTES, (uint8_t *)&tile->words[lines][lane],
                           size % WORD_BYTES);
    }
}

/* The part of an array that a tile holds: `lines` words of each row, from its byte `start`. That
 * may pass the end of the row. */
typedef struct {
    void *array;
    size_t row_bytes, start, lines;
    uint8_t padding; /* what bytes that do not exist are taken to be */
} stretch_t;

/* Fills the tile from the array, or else the array from the tile. */
VECTORIZED static void transfer_tile(bool fills_tile, const channel_set_t *channels,
                                     const stretch_t *stretch, tile_t *tile) {
    const size_t start = min_size(stretch->start, stretch->row_bytes);
    const size_t size = min_size(stretch->row_bytes - start, stretch->lines * WORD_BYTES);
    uint8_t *rows[LINE_CHANNELS];
    for (size_t lane = 0; lane < LINE_CHANNELS; lane++)
        rows[lane] = (uint8_t *)stretch->array + channels->rows[lane] * stretch->row_bytes + start;
    if (!fills_tile) {
        interleave(false, channels, rows, size, tile);
        return;
    }
    const size_t full_lines =
        channels->last_lane - channels->first_lane == LINE_CHANNELS ? size / WORD_BYTES : 0;
    if (full_lines < stretch->lines)
        memset(tile->words[full_lines], stretch->padding,
               (stretch->lines - full_lines) * sizeof *tile->words);
    interleave(true, channels, rows, size, tile);
}

/* Left as a loop, since GCC vectorizes that better than what it has unrolled. */
#define FOR_EACH_LANE _Pragma("GCC unroll 1") for (size_t i = 0; i < LINE_CHANNELS; i++)

/* One of a part's arrays of scales or offsets, and its section of [index][channel]. */
typedef struct {
    float *values;
    size_t count, padded_count; /* in a row, and in the section */
    scale_type_t type;
    bool are_zero_points;
    float *supers; /* with two levels, the array of the super-blocks' factors */
    uint8_t *start;
    size_t pitch; /* in bytes, from one index to the next */
} factor_section_t;

/* `supers` has a line for each 2^`super_shift` of the tile's. */
INLINE void convert_factors(bool packing, const factor_section_t *section, size_t lines,
                            const tile_t *supers, int super_shift, tile_t *tile, uint8_t *start) {
    const scale_type_t type = section->type;
    const bool are_zero_points = section->are_zero_points;
    for (size_t line = 0, pitch = section->pitch; line < lines; line++) {
        float *restrict values = tile->floats + line * LINE_CHANNELS;
        const float *restrict factors = supers->floats + (line >> super_shift) * LINE_CHANNELS;
        uint8_t *restrict bytes = start + line * pitch;
        if (are_zero_points)
            FOR_EACH_LANE transfer_zero_point(packing, &values[i], bytes + i);
        else if (type == SCALES_TWO_LEVEL)
            FOR_EACH_LANE transfer_sub_scale(packing, factors[i], &values[i], bytes + i);
        else if (type == SCALES_F16)
            FOR_EACH_LANE transfer_scale(packing, SCALES_F16, &values[i], bytes + 2 * i);
        else if (type == SCALES_POWER_OF_TWO)
            FOR_EACH_LANE transfer_scale(packing, SCALES_POWER_OF_TWO, &values[i], bytes + i);
        else
            transfer_inline(packing, values, bytes, LINE_CHANNELS * sizeof *values);
    }
}

static void mark_hidden_nans(const channel_set_t *channels, size_t first, size_t last,
                             tile_t *tile) {
    for (size_t group = first; group < last; group++)
        for (size_t lane = channels->first_lane; lane < channels->last_lane; lane++)
            if (hides_nan(channels->part, channels->rows[lane], group))
                tile->floats[(group - first) * LINE_CHANNELS + lane] = NAN;
}

VECTORIZED static void transfer_factors(const channel_set_t *channels,
                                        const factor_section_t *section) {
    const part_t *part = channels->part;
    const int super_shift =
        section->supers ? __builtin_ctz(SUPER_BLOCK_K / part->shape.encoding.group) : 0;
    tile_t tile, supers;
    for (size_t first = 0; first < section->padded_count; first += TILE_LINES) {
        const size_t lines = min_size(section->padded_count - first, TILE_LINES);
        const stretch_t stretch = {section->values, section->count * WORD_BYTES, first * WORD_BYTES,
                                   lines, 0};
        uint8_t *start = section->start + first * section->pitch;
        if (section->supers)
            transfer_tile(true, channels,
                          &(stretch_t){section->supers,
                                       super_blocks_per_row(&part->shape) * WORD_BYTES,
                                       (first >> super_shift) * WORD_BYTES,
                                       ((lines - 1) >> super_shift) + 1, 0},
                          &supers);
        if (!channels->packing) {
            convert_factors(false, section, lines, &supers, super_shift, &tile, start);
            transfer_tile(false, channels, &stretch, &tile);
            continue;
        }
        transfer_tile(true, channels, &stretch, &tile);
        if (section->values == part->scales && has_hidden_nans(&part->shape.encoding))
            mark_hidden_nans(channels, first, min_size(first + lines, section->count), &tile);
        convert_factors(true, section, lines, &supers, super_shift, &tile, start);
    }
}

void transfer_channel_scaling(const channel_set_t *channels, const scaling_sections_t *sections) {
    const part_t *part = channels->part;
    const encoding_t *encoding = &part->shape.encoding;
    if (encoding->scaling == SCALE_NONE)
        return;
    const scale_type_t type = encoding->scale_type;
    const size_t supers = super_blocks_per_row(&part->shape), groups = groups_per_row(&part->shape);
    /* Unpacking needs the super-blocks' first. */
    const factor_section_t arrays[] = {
        {part->super_scales, supers, supers, SCALES_F16, false, NULL, sections->super_scales,
         sections->super_pitch},
        {part->super_offsets, supers, supers, SCALES_F16, false, NULL, sections->super_offsets,
         sections->super_pitch},
        {part->scales, groups, sections->groups, type, false, part->super_scales, sections->scales,
         LINE_CHANNELS * scale_bytes(type)},
        {encoding->offsets ? part->offsets : NULL, groups, sections->groups, type,
         encoding->offsets == OFFSETS_ZERO_POINT, part->super_offsets, sections->offsets,
         LINE_CHANNELS * offset_bytes(encoding)}};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (arrays[i].values)
            transfer_factors(channels, &arrays[i]);
}

enum { BLOCK_QUADS = 8, LINE_SIZE = LINE_CHANNELS * WORD_BYTES };

/* Moves `width` bits, from bit `low` up, of a block's quads. */
INLINE void transfer_plane(bool packing, word_lanes_t quads[BLOCK_QUADS][2], uint8_t *block,
                           size_t width, unsigned low) {
    const uint32_t mask = ((1u << width) - 1) * 0x01010101u;
    for (size_t line = 0; line < width; line++)
        for (size_t half = 0; half < 2; half++) {
            word_lanes_t words = {0};
            uint8_t *place = block + (low + line) * LINE_SIZE + half * sizeof words;
            if (!packing)
                memcpy(&words, place, sizeof words);
            for (size_t i = 0; i < 8 / width; i++) {
                word_lanes_t *quad = &quads[line * 8 / width + i][half];
                const unsigned shift = (unsigned)(i * width);
                if (packing)
                    words |= (*quad >> low & mask) << shift;
                else
                    *quad = (low ? *quad : (word_lanes_t){0}) | (words >> shift & mask) << low;
            }
            if (packing)
                memcpy(place, &words, sizeof words);
        }
}

INLINE void transfer_halves(bool packing, uint32_t *restrict words, uint8_t *restrict line) {
    uint16_t halves[2][LINE_CHANNELS];
    if (!packing)
        memcpy(halves, line, sizeof halves);
    FOR_EACH_LANE {
        if (!packing)
            words[i] = halves[0][i] | (uint32_t)halves[1][i] << 16;
        halves[0][i] = (uint16_t)words[i];
        halves[1][i] = (uint16_t)(words[i] >> 16);
    }
    if (packing)
        memcpy(line, halves, sizeof halves);
}

/* Copies between `lines` of the tile, from `first`, and one block. */
INLINE void transfer_block(bool packing, const code_blocks_t *blocks, tile_t *tile, size_t first,
                           size_t lines, uint8_t *block) {
    const unsigned bits = blocks->bits;
    if (blocks->splits_words) {
        for (size_t line = 0; line < lines; line++)
            transfer_halves(packing, tile->words[first + line], block + line * LINE_SIZE);
    } else if (bits >= 8) {
        for (size_t line = 0; line < lines; line++)
            transfer_inline(packing, tile->words[first + line], block + line * LINE_SIZE,
                            LINE_SIZE);
    } else {
        if (bits & 4)
            transfer_plane(packing, tile->lanes + first, block, 4, 0);
        if (bits & 2)
            transfer_plane(packing, tile->lanes + first, block, 2, bits & 4);
        if (bits & 1)
            transfer_plane(packing, tile->lanes + first, block, 1, bits & 6);
    }
}

/* Turns codes into what is stored for them, or back. */
INLINE void recode(const code_blocks_t *blocks, tile_t *tile, size_t lines) {
    const uint8_t negative_zero = blocks->negative_zero, flip = blocks->flip;
    for (size_t i = 0; (negative_zero || flip) && i < lines * LINE_SIZE; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): they are filled */
        tile->bytes[i] = (tile->bytes[i] == negative_zero ? 0 : tile->bytes[i]) ^ flip;
    for (size_t i = 0; blocks->is_transposed && i < lines * LINE_SIZE; i += sizeof(u8x16_t)) {
        u8x16_t v;
        memcpy(&v, tile->bytes + i, sizeof v);
        v = (u8x16_t){v[0], v[4], v[8],  v[12], v[1], v[5], v[9],  v[13],
                      v[2], v[6], v[10], v[14], v[3], v[7], v[11], v[15]};
        memcpy(tile->bytes + i, &v, sizeof v);
    }
}

VECTORIZED static void transfer_blocks(const channel_set_t *channels, uint8_t *codes,
                                       code_blocks_t blocks) {
    const size_t width = divide_up(blocks.bits, 8), count = stored_cols(&channels->part->shape);
    const size_t block_lines = blocks.block_codes * width / WORD_BYTES;
    const size_t all_lines = divide_up(count, blocks.block_codes) * block_lines;
    uint8_t *block = blocks.start;
    tile_t tile;
    for (size_t first = 0; first < all_lines; first += TILE_LINES) {
        const size_t lines = min_size(all_lines - first, TILE_LINES);
        const stretch_t stretch = {codes, count * width, first * WORD_BYTES, lines, blocks.flip};
        if (channels->packing) {
            transfer_tile(true, channels, &stretch, &tile);
            recode(&blocks, &tile, lines);
            for (size_t line = 0; line < lines; line += block_lines, block += blocks.pitch)
                transfer_block(true, &blocks, &tile, line, block_lines, block);
        } else {
            for (size_t line = 0; line < lines; line += block_lines, block += blocks.pitch)
                transfer_block(false, &blocks, &tile, line, block_lines, block);
            recode(&blocks, &tile, lines);
            transfer_tile(false, channels, &stretch, &tile);
        }
    }
}

void transfer_code_blocks(const channel_set_t *channels, const code_blocks_t *blocks) {
    const part_t *part = channels->part;
    transfer_blocks(channels, part->codes, *blocks);
    if (part->shape.encoding.sparse)
        transfer_blocks(channels, part->sparse_positions,
                        (code_blocks_t){blocks->start + (size_t)blocks->bits * LINE_SIZE,
                                        blocks->pitch, blocks->block_codes, .bits = 2});
}
