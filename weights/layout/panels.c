/* Packs and unpacks the CPU layout. */
#include "weights/layout/panels.h"

#include "base/parallel.h"
#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"
#include "weights/layout/packer.h"
#include "weights/layout/transfer.h"

static void lay_out_table(const part_shape_t *shape, panel_layout_t *out, size_t *bytes) {
    const encoding_t *axes = &shape->encoding;
    *bytes = 0;
    /* A 4-bit float is looked up too, as multiples of its least value. */
    if (axes->map != MAP_TABLE && !(axes->map == MAP_FLOAT && axes->bits == 4))
        return;
    const size_t entries = (size_t)1 << axes->bits;
    out->table = axes->bits <= (axes->per_channel_tables ? 4 : 6) ? SHUFFLED_TABLE : INDEXED_TABLE;
    out->table_bytes = axes->map == MAP_TABLE ? axes->table_bytes : 1;
    out->table_lines = axes->per_channel_tables ? 4 : divide_up(entries, 16);
    *bytes = (axes->per_channel_tables ? out->panels : 1) *
             (out->table == SHUFFLED_TABLE
                  ? out->table_bytes * out->table_lines * LINE_BYTES
                  : (axes->per_channel_tables ? PANEL_N : 1) * entries * sizeof(float));
}

static size_t reserve(panel_layout_t *layout, size_t bytes) {
    return reserve_section(&layout->size, bytes, LINE_BYTES);
}

panel_layout_t panel_layout_of(const part_shape_t *shape) {
    const encoding_t *axes = &shape->encoding;
    /* Dense blocks have no planes to fill, and short ones waste less on a thin factor. */
    panel_layout_t out = {.panels = divide_up(shape->n, PANEL_N),
                          .block_codes = is_wide_float(axes) && !axes->sparse ? 8 : 32};
    out.block_k = out.block_codes << axes->sparse;
    out.block_bytes = PANEL_N * out.block_codes * (axes->bits + 2u * axes->sparse) / 8;
    out.blocks = divide_up(shape->k, out.block_k);
    const size_t padded_cols = out.blocks * out.block_k;
    if (axes->scaling != SCALE_NONE)
        out.groups = axes->group ? divide_up(padded_cols, axes->group) : 1;
    out.outer_groups = super_blocks_per_row(shape);

    size_t table_size;
    lay_out_table(shape, &out, &table_size);
    const size_t scales = out.panels * out.groups * PANEL_N;
    out.tables_at = reserve(&out, table_size);
    out.columns_at = reserve(&out, axes->gathered ? shape->k * sizeof(uint32_t) : 0);
    out.column_scales_at = reserve(&out, axes->column_scaled ? shape->k * sizeof(float) : 0);
    out.scales_at = reserve(&out, scales * scale_bytes(axes->scale_type));
    out.offsets_at = reserve(&out, scales * offset_bytes(axes));
    const size_t outer_bytes = out.panels * out.outer_groups * PANEL_N * scale_bytes(SCALES_F16);
    out.outer_scales_at = reserve(&out, outer_bytes);
    out.outer_offsets_at = reserve(&out, axes->offsets ? outer_bytes : 0);
    const size_t slack = is_integer_valued(axes) ? -padded_cols % MAX_SPAN_K / out.block_k : 0;
    out.codes_at = reserve(&out, (out.panels * out.blocks + slack) * out.block_bytes);
    return out;
}

/* Packing writes only `bytes`, and unpacking only the arrays of `subject`. */
typedef struct {
    const part_t *subject;
    panel_layout_t layout;
    uint8_t *bytes;
    bool packing;
} transfer_t;

/* Where one row's codes lie in a block. */
typedef struct {
    uint8_t *start;
    size_t pitch; /* from one byte of a quad to the next */
} lane_t;

enum { BLOCK_CODES = 32 };

/* Turns a block's codes into what is stored for them, or back. */
static void recode(const encoding_t *axes, uint8_t codes[BLOCK_CODES]) {
    const uint8_t negative_zero = (uint8_t)(axes->map == MAP_FLOAT ? 1 << (axes->bits - 1) : 0);
    const uint8_t flip = axes->map == MAP_AFFINE && axes->bits == 8 ? 0x80 : 0;
    for (size_t i = 0; i < BLOCK_CODES; i++)
        codes[i] = (codes[i] == negative_zero ? 0 : codes[i]) ^ flip;
}

/* Moves the first `count` of a block's codes. */
static void move_planes(const transfer_t *job, const encoding_t *axes, uint8_t *codes, size_t count,
                        lane_t place) {
    uint8_t stored[BLOCK_CODES] = {0};
    if (job->packing) /* a constant size is copied inline */
        recode(axes, count == BLOCK_CODES ? memcpy(stored, codes, BLOCK_CODES)
                                          : memcpy(stored, codes, count));
    transfer_planes(job->packing, axes->bits, stored, count, place.start, place.pitch);
    if (job->packing)
        return;
    recode(axes, stored);
    memcpy(codes, stored, count);
}

static void move_codes(const transfer_t *job, size_t row) {
    static const encoding_t positions = {.bits = 2};
    const panel_layout_t *layout = &job->layout;
    const encoding_t *axes = &job->subject->shape.encoding;
    const size_t stored = stored_cols(&job->subject->shape), width = code_bytes(axes);
    const size_t place = row % PANEL_N, start = stored_row(job->subject, row) * stored;
    const bool transposed = layout->table == SHUFFLED_TABLE && layout->table_bytes > 1;
    uint8_t *block =
        job->bytes + layout->codes_at + row / PANEL_N * layout->blocks * layout->block_bytes;
    for (size_t col = 0; col < stored; col += layout->block_codes, block += layout->block_bytes) {
        const size_t count = min_size(layout->block_codes, stored - col), at = start + col;
        uint8_t *codes = job->subject->codes + at * width;
        if (!is_wide_float(axes))
            move_planes(job, axes, codes, count,
                        transposed ? (lane_t){block + place / 4 * 16 + place % 4, 4}
                                   : (lane_t){block + 4 * place, 1});
        for (size_t i = 0; is_wide_float(axes) && i < count; i++)
            transfer_bytes(job->packing, codes + i * width, block + (i * PANEL_N + place) * width,
                           width);
        if (axes->sparse)
            move_planes(job, &positions, job->subject->sparse_positions + at, count,
                        (lane_t){block + (size_t)axes->bits * LINE_BYTES + 4 * place, 1});
    }
}

static void move_scales(const transfer_t *job, size_t row) {
    const panel_layout_t *layout = &job->layout;
    const encoding_t *axes = &job->subject->shape.encoding;
    const size_t panel = row / PANEL_N, scales_before = panel * layout->groups * PANEL_N;
    const size_t outer_pitch = PANEL_N * sizeof(uint16_t);
    uint8_t *outer = job->bytes + panel * layout->outer_groups * outer_pitch;
    const scaling_sections_t at = {
        .scales = job->bytes + layout->scales_at + scales_before * scale_bytes(axes->scale_type),
        .offsets = job->bytes + layout->offsets_at + scales_before * offset_bytes(axes),
        .outer_scales = outer + layout->outer_scales_at,
        .outer_offsets = outer + layout->outer_offsets_at,
        .outer_pitch = outer_pitch};
    transfer_channel_scaling(job->packing, job->subject, row, at);
}

/* Byte 0 of an entry is at `place`, and the others `pitch` apart. */
static void move_entry(const transfer_t *job, float *entry, uint8_t *place, size_t pitch) {
    const size_t count = max_size(job->layout.table_bytes, 1);
    uint32_t word = 0;
    if (job->packing)
        word = count == 1 ? (uint32_t)(int32_t)*entry : float_bits(*entry) >> 8 * (4 - count);
    for (size_t i = 0; i < count; i++)
        transfer_bytes(job->packing, (uint8_t *)&word + i, place + i * pitch, 1);
    if (!job->packing)
        *entry = count == 1 ? (float)(int8_t)word : float_from_bits(word << 8 * (4 - count));
}

/* `row` is 0 for a shared table. */
static void move_table(const transfer_t *job, float *table, size_t row) {
    const panel_layout_t *layout = &job->layout;
    const encoding_t *axes = &job->subject->shape.encoding;
    const size_t entries = (size_t)1 << axes->bits, pitch = layout->table_lines * LINE_BYTES;
    uint8_t *tables = job->bytes + layout->tables_at;
    if (layout->table == INDEXED_TABLE) {
        transfer_bytes(job->packing, table, tables + row * entries * sizeof(float),
                       entries * sizeof(float));
        return;
    }
    uint8_t *start = tables + row / PANEL_N * layout->table_bytes * pitch + row % 4 * LINE_BYTES +
                     row % PANEL_N / 4 * 16;
    for (size_t copy = 0; copy < (axes->per_channel_tables ? 1 : 4); copy++)
        for (size_t i = 0; i < entries; i++)
            move_entry(job, &table[i], start + i / 16 * LINE_BYTES + copy * 16 + i % 16, pitch);
}

static status_t move_rows(void *context, size_t first, size_t last) {
    const transfer_t *job = context;
    const encoding_t *axes = &job->subject->shape.encoding;
    for (size_t row = first; row < last; row++) {
        move_codes(job, row);
        move_scales(job, row);
        if (axes->per_channel_tables)
            move_table(job, job->subject->tables + (stored_row(job->subject, row) << axes->bits),
                       row);
    }
    return OK;
}

static void move_shared(const transfer_t *job) {
    const part_t *subject = job->subject;
    const encoding_t *axes = &subject->shape.encoding;
    if (axes->map == MAP_TABLE && !axes->per_channel_tables) {
        move_table(job, subject->tables, 0);
    } else if (axes->map == MAP_FLOAT && job->layout.table && job->packing) {
        const minifloat_t type = minifloat_of(axes);
        float multiples[16];
        for (unsigned code = 0; code < COUNT_OF(multiples); code++)
            multiples[code] = minifloat_decode(&type, code) / type.min_subnormal;
        move_table(job, multiples, 0);
    }
    transfer_columns(job->packing, subject, job->bytes + job->layout.columns_at,
                     job->bytes + job->layout.column_scales_at);
}

static size_t part_size(const part_shape_t *shape) {
    return panel_layout_of(shape).size;
}

static status_t move_part(bool packing, const part_t *subject, uint8_t *bytes) {
    transfer_t job = {subject, panel_layout_of(&subject->shape), bytes, packing};
    move_shared(&job);
    return parallel_ranges(subject->shape.n, round_up(grain_for(subject->shape.k), PANEL_N),
                           move_rows, &job);
}

const packer_t panel_packer = {"panels2", OPSCOPE_CPU, part_size, move_part};
