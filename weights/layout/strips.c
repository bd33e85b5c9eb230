/* Packs and unpacks the Vulkan layout. */
#include "weights/layout/strips.h"

#include "base/parallel.h"
#include "weights/layout/packer.h"
#include "weights/layout/transfer.h"

enum { WORD_BYTES = 4, STRIP_LINE_BYTES = STRIP_N * WORD_BYTES };

static size_t table_entries(const encoding_t *axes, bool of_a_row) {
    return axes->map == MAP_TABLE && axes->per_channel_tables == of_a_row ? (size_t)1 << axes->bits
                                                                          : 0;
}

static size_t outer_record_bytes(const encoding_t *axes) {
    return STRIP_N * sizeof(uint16_t) * (axes->offsets ? 2 : 1);
}

strip_layout_t strip_layout_of(const part_shape_t *shape) {
    const encoding_t *axes = &shape->encoding;
    strip_layout_t out = {.strips = divide_up(shape->n, STRIP_N),
                          .code_block_k = (size_t)CODES_PER_BLOCK << axes->sparse,
                          .code_block_bytes =
                              (size_t)STRIP_LINE_BYTES * (axes->bits + 2u * axes->sparse)};
    out.code_blocks = divide_up(shape->k, out.code_block_k);
    const size_t groups = axes->group ? divide_up(out.code_blocks * out.code_block_k, axes->group)
                                      : axes->scaling != SCALE_NONE;
    out.scales_at = out.code_blocks * out.code_block_bytes;
    out.offsets_at = out.scales_at + groups * STRIP_N * scale_bytes(axes->scale_type);
    out.outer_scales_at = out.offsets_at + groups * STRIP_N * offset_bytes(axes);
    out.tables_at =
        round_up(out.outer_scales_at + super_blocks_per_row(shape) * outer_record_bytes(axes),
                 STRIP_LINE_BYTES);
    out.strip_bytes = out.tables_at + table_entries(axes, true) * STRIP_LINE_BYTES;

    const size_t column_lists = (size_t)axes->gathered + axes->column_scaled;
    out.header_bytes = round_up(WORD_BYTES * (table_entries(axes, false) + column_lists * shape->k),
                                STRIP_LINE_BYTES);
    out.size = out.header_bytes + out.strips * out.strip_bytes;
    return out;
}

typedef struct {
    const part_t *subject;
    strip_layout_t layout;
    uint8_t *bytes;
    bool packing;
} transfer_t;

/* Moves a run of bytes into one row's word of successive lines. */
static void move_words(bool packing, uint8_t *plain, size_t size, uint8_t *word) {
    for (size_t done = 0; done < size; done += WORD_BYTES, word += STRIP_LINE_BYTES)
        transfer_bytes(packing, plain + done, word, min_size(WORD_BYTES, size - done));
}

static void move_codes(const transfer_t *job, size_t row, uint8_t *word) {
    const part_t *subject = job->subject;
    const encoding_t *axes = &subject->shape.encoding;
    const size_t stored = stored_cols(&subject->shape), width = code_bytes(axes);
    for (size_t col = 0; col < stored;
         col += CODES_PER_BLOCK, word += job->layout.code_block_bytes) {
        const size_t count = min_size(CODES_PER_BLOCK, stored - col), at = row * stored + col;
        if (is_wide_float(axes))
            move_words(job->packing, subject->codes + at * width, count * width, word);
        else
            transfer_planes(job->packing, axes->bits, subject->codes + at, count, word, 1);
        if (axes->sparse)
            transfer_planes(job->packing, 2, subject->sparse_positions + at, count,
                            word + (size_t)axes->bits * STRIP_LINE_BYTES, 1);
    }
}

static void move_scales(const transfer_t *job, size_t row, uint8_t *strip) {
    const strip_layout_t *layout = &job->layout;
    const scaling_sections_t at = {
        .scales = strip + layout->scales_at,
        .offsets = strip + layout->offsets_at,
        .outer_scales = strip + layout->outer_scales_at,
        .outer_offsets = strip + layout->outer_scales_at + STRIP_N * sizeof(uint16_t),
        .outer_pitch = outer_record_bytes(&job->subject->shape.encoding)};
    transfer_channel_scaling(job->packing, job->subject, row, at);
}

static status_t move_rows(void *context, size_t first, size_t last) {
    const transfer_t *job = context;
    const strip_layout_t *layout = &job->layout;
    const size_t entries = table_entries(&job->subject->shape.encoding, true);
    for (size_t row = first; row < last; row++) {
        uint8_t *strip = job->bytes + layout->header_bytes + row / STRIP_N * layout->strip_bytes;
        uint8_t *word = strip + row % STRIP_N * WORD_BYTES;
        move_codes(job, row, word);
        move_scales(job, row, strip);
        if (entries)
            move_words(job->packing, (uint8_t *)(job->subject->tables + row * entries),
                       entries * WORD_BYTES, word + layout->tables_at);
    }
    return OK;
}

static void move_header(const transfer_t *job) {
    const part_t *subject = job->subject;
    const encoding_t *axes = &subject->shape.encoding;
    const size_t table_size = table_entries(axes, false) * WORD_BYTES;
    if (table_size)
        transfer_bytes(job->packing, subject->tables, job->bytes, table_size);
    transfer_columns(job->packing, subject, job->bytes + table_size, NULL);
}

static size_t part_size(const part_shape_t *shape) {
    return strip_layout_of(shape).size;
}

static status_t move_part(bool packing, const part_t *subject, uint8_t *bytes) {
    transfer_t job = {subject, strip_layout_of(&subject->shape), bytes, packing};
    move_header(&job);
    return parallel_ranges(subject->shape.n, round_up(grain_for(subject->shape.k), STRIP_N),
                           move_rows, &job);
}

const packer_t strip_packer = {"strips1", OPSCOPE_VULKAN, part_size, move_part};
