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

static size_t palette_bytes(const encoding_t *axes) {
    return axes->map == MAP_TABLE ? round_up(fragment_entry_bytes(axes) << axes->bits, 16) : 0;
}

fragment_layout_t fragment_layout_of(const part_shape_t *shape) {
    const encoding_t *axes = &shape->encoding;
    fragment_layout_t out = {.n_frags = divide_up(shape->n, FRAGMENT_N),
                             .tile_k = is_wide_float(axes) && !axes->sparse ? 64 : 128};
    out.k_tiles = divide_up(shape->k, out.tile_k);
    out.lane_quads = (out.tile_k >> axes->sparse) / 8;
    out.lane_words = out.lane_quads * axes->bits / 8 + (axes->sparse ? METADATA_WORDS : 0);
    out.group_k = axes->group ? greatest_common_divisor(axes->group, out.tile_k) : 0;
    if (axes->scaling != SCALE_NONE)
        out.scale_record_bytes = FRAGMENT_N * (scale_bytes(axes->scale_type) + offset_bytes(axes));
    const size_t records = out.group_k ? out.tile_k / out.group_k : 0;
    out.outer_scales_at =
        WARP_SIZE * out.lane_words * sizeof(uint32_t) + records * out.scale_record_bytes;
    const size_t outer_bytes =
        axes->scale_type == SCALES_TWO_LEVEL ? out.scale_record_bytes * sizeof(uint16_t) : 0;
    out.tile_bytes = round_up(out.outer_scales_at + outer_bytes, SECTOR_BYTES);

    reserve(&out, out.k_tiles * out.n_frags * out.tile_bytes);
    out.channel_scales_at = reserve(&out, records ? 0 : out.n_frags * out.scale_record_bytes);
    const size_t magnifier_bytes = axes->table_bytes > 1 ? sizeof(float) : 0;
    out.tables_at = reserve(&out, table_count(shape) * (palette_bytes(axes) + magnifier_bytes));
    out.columns_at = reserve(&out, shape->k * 4 * ((size_t)axes->gathered + axes->column_scaled));
    return out;
}

typedef struct {
    const part_t *subject;
    fragment_layout_t layout;
    uint8_t *bytes;
    bool packing;
} transfer_t;

/* A slab's words, by lane. One more than any format has lets a field end with the last. */
typedef uint32_t slab_words_t[WARP_SIZE][MAX_WORDS + 1];

static void move_lines(const transfer_t *job, slab_words_t words, uint8_t *slab) {
    for (size_t first = 0, count = 4; first < job->layout.lane_words; first += count) {
        while (first + count > job->layout.lane_words)
            count /= 2;
        for (size_t lane = 0; lane < WARP_SIZE; lane++, slab += 4 * count)
            transfer_bytes(job->packing, &words[lane][first], slab, 4 * count);
    }
}

/* Both sides start as zeros, so fields are ORed in. */
static void move_field(bool packing, uint32_t *value, uint32_t *words, size_t bit, size_t width) {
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

static void move_planes(const transfer_t *job, uint32_t codes[4], uint32_t *words, size_t quad) {
    const size_t bits = job->subject->shape.encoding.bits;
    uint32_t bytes = codes[0] | codes[2] << 8 | codes[1] << 16 | codes[3] << 24;
    for (size_t width = 8, low = 0; width > 0; low += bits & width, width /= 2) {
        if (!(bits & width))
            continue;
        const uint32_t mask = ((1u << width) - 1) * 0x01010101u;
        uint32_t *word = words + (job->layout.lane_quads * low + quad * width) / 8;
        if (job->packing)
            *word |= (bytes >> low & mask) << quad * width % 8;
        else
            bytes |= (*word >> quad * width % 8 & mask) << low;
    }
    for (size_t i = 0; i < 4; i++)
        codes[i] = bytes >> (i % 2 * 16 + i / 2 * 8) & 0xff;
}

/* `col` is the stored column of the quad's first code. */
static void move_quad(const transfer_t *job, size_t row, size_t col, uint32_t *words, size_t quad) {
    static const size_t offsets[4] = {0, 1, 8, 9};
    const encoding_t *axes = &job->subject->shape.encoding;
    const size_t stored = stored_cols(&job->subject->shape), width = code_bytes(axes);
    uint8_t *plain = job->subject->codes + (row * stored + col) * width;
    uint32_t codes[4] = {0};
    for (size_t i = 0; job->packing && i < 4 && col + offsets[i] < stored; i++) {
        for (size_t byte = 0; byte < width; byte++)
            codes[i] |= (uint32_t)plain[offsets[i] * width + byte] << 8 * byte;
        codes[i] += axes->ternary;
    }
    if (axes->map == MAP_TABLE || is_wide_float(axes))
        for (size_t i = 0; i < 4; i++)
            move_field(job->packing, &codes[i], words,
                       (quad / 2 * 8 + i / 2 * 4 + quad % 2 * 2 + i % 2) * axes->bits, axes->bits);
    else
        move_planes(job, codes, words, quad);
    for (size_t i = 0; !job->packing && i < 4 && col + offsets[i] < stored; i++)
        for (size_t byte = 0; byte < width; byte++)
            plain[offsets[i] * width + byte] = (uint8_t)((codes[i] - axes->ternary) >> 8 * byte);
}

/* Each word serves two mma.sp, through its selector: lanes 4 g and 4 g + 1 speak for the first,
 * and the other two for the second. A lane has four nibbles of row g, then four of row g + 8. */
static void move_positions(const transfer_t *job, size_t row, size_t first, slab_words_t words) {
    const size_t stored = stored_cols(&job->subject->shape), place = row % FRAGMENT_N;
    for (size_t pair = 0; pair < 32 && first + 2 * pair < stored; pair++) {
        uint8_t *positions = job->subject->sparse_positions + row * stored + first + 2 * pair;
        uint32_t nibble = (positions[0] | (uint32_t)positions[1] << 2) ^ FIRST_TWO_POSITIONS;
        const size_t word = job->layout.lane_words - METADATA_WORDS + pair / 16;
        move_field(job->packing, &nibble, words[place % 8 * 4 + pair / 4 % 4],
                   32 * word + place / 8 * 16 + pair % 4 * 4, 4);
        if (job->packing)
            continue;
        positions[0] = (nibble ^ FIRST_TWO_POSITIONS) & 3;
        positions[1] = (nibble ^ FIRST_TWO_POSITIONS) >> 2 & 3;
    }
}

static size_t place_in_record(size_t row) {
    return row % 8 * 2 + row / 8 % 2;
}

static void move_outer_scaling(const transfer_t *job, size_t row, size_t col, uint8_t *record) {
    uint8_t *scale = record + place_in_record(row) * sizeof(uint16_t);
    transfer_outer_scaling(job->packing, job->subject, row, col / SUPER_BLOCK_K, scale,
                           scale + FRAGMENT_N * sizeof(uint16_t));
}

static void move_scaling(const transfer_t *job, size_t row, size_t group, uint8_t *record) {
    const encoding_t *axes = &job->subject->shape.encoding;
    const size_t place = place_in_record(row), width = scale_bytes(axes->scale_type);
    transfer_scaling(job->packing, job->subject, row, group, record + place * width,
                     record + FRAGMENT_N * width + place * offset_bytes(axes));
}

static void move_slab(const transfer_t *job, size_t tile, size_t column) {
    const fragment_layout_t *layout = &job->layout;
    const part_shape_t *shape = &job->subject->shape;
    const size_t first_col = column * layout->tile_k, first = column * layout->lane_quads * 8;
    const size_t last_col = min_size(first_col + layout->tile_k, shape->k);
    const size_t last = min_size(first + layout->lane_quads * 8, stored_cols(shape));
    uint8_t *slab = job->bytes + (column * layout->n_frags + tile) * layout->tile_bytes;
    slab_words_t words = {0};
    if (!job->packing)
        move_lines(job, words, slab);
    for (size_t place = 0, row = tile * FRAGMENT_N; place < FRAGMENT_N && row < shape->n;
         place++, row++) {
        for (size_t col = first, quad = place / 8; col < last; col += 16, quad += 2)
            for (size_t t = 0; t < 4 && col + 2 * t < last; t++)
                move_quad(job, row, col + 2 * t, words[place % 8 * 4 + t], quad);
        if (shape->encoding.sparse)
            move_positions(job, row, first, words);
        if (job->subject->super_scales)
            move_outer_scaling(job, row, first_col, slab + layout->outer_scales_at);
        uint8_t *record = slab + WARP_SIZE * layout->lane_words * sizeof(uint32_t);
        for (size_t col = first_col; layout->group_k && col < last_col;
             col += layout->group_k, record += layout->scale_record_bytes)
            move_scaling(job, row, col / shape->encoding.group, record);
    }
    if (job->packing)
        move_lines(job, words, slab);
}

static void move_table(const transfer_t *job, size_t index) {
    const encoding_t *axes = &job->subject->shape.encoding;
    const size_t entries = (size_t)1 << axes->bits;
    float *table = job->subject->tables + index * entries;
    uint8_t *section = job->bytes + job->layout.tables_at,
            *stored = section + index * palette_bytes(axes);
    if (axes->table_bytes > 1) {
        transfer_bytes(job->packing, table, stored, entries * sizeof *table);
        float magnifier = 0x1p14f / fmaxf(float_binade(value_absmax(table, entries)), 0x1p-100f);
        section += table_count(&job->subject->shape) * palette_bytes(axes);
        transfer_bytes(job->packing, &magnifier, section + index * sizeof magnifier,
                       sizeof magnifier);
        return;
    }
    for (size_t i = 0; i < entries; i++) {
        if (job->packing)
            stored[i] = (uint8_t)(int8_t)table[i];
        else
            table[i] = (int8_t)stored[i];
    }
}

static status_t move_tiles(void *context, size_t first, size_t last) {
    const transfer_t *job = context;
    const fragment_layout_t *layout = &job->layout;
    const part_shape_t *shape = &job->subject->shape;
    for (size_t tile = first; tile < last; tile++)
        for (size_t column = 0; column < layout->k_tiles; column++)
            move_slab(job, tile, column);
    for (size_t row = first * FRAGMENT_N; row < min_size(last * FRAGMENT_N, shape->n); row++) {
        if (layout->scale_record_bytes && !layout->group_k)
            move_scaling(job, row, 0,
                         job->bytes + layout->channel_scales_at +
                             row / FRAGMENT_N * layout->scale_record_bytes);
        if (row < table_count(shape))
            move_table(job, row);
    }
    return OK;
}

static status_t move_part(bool packing, const part_t *subject, uint8_t *bytes) {
    transfer_t job = {subject, fragment_layout_of(&subject->shape), bytes, packing};
    transfer_columns(packing, subject, bytes + job.layout.columns_at, NULL);
    return parallel_ranges(job.layout.n_frags, grain_for(FRAGMENT_N * subject->shape.k), move_tiles,
                           &job);
}

static size_t part_size(const part_shape_t *shape) {
    return fragment_layout_of(shape).size;
}

const packer_t fragment_packer = {"fragments1", OPSCOPE_CUDA, part_size, move_part};
