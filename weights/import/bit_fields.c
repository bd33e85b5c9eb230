/* Unpacks bit fields. */
#include "weights/import/bit_fields.h"

#include "base/parallel.h"

/* Most layouts are read transposed; a tile this size stays in the cache meanwhile. */
enum { TILE = 64 };

size_t words_for(size_t count, size_t bits, field_order_t order) {
    return order == WITHIN_WORDS ? divide_up(count, 32 / bits) : divide_up(count * bits, 32);
}

bit_fields_t fields_along_rows(const stored_tensor_t *tensor, size_t bits) {
    return (bit_fields_t){tensor->bytes, tensor->size / tensor->shape[0], 4,
                          .bits = (unsigned)bits};
}

bit_fields_t fields_along_columns(const stored_tensor_t *tensor, size_t bits) {
    return (bit_fields_t){tensor->bytes, 4, tensor->size / tensor->shape[0],
                          .bits = (unsigned)bits};
}

/* A field's address is the sum of an offset for its row and one for its column. */
typedef struct {
    size_t byte;
    size_t straddle; /* how much further on its last byte is; 0 if it has only one */
    unsigned shift;
} field_offset_t;

static size_t first_bit(const bit_fields_t *fields, size_t index) {
    const size_t per_word = 32 / fields->bits;
    switch (fields->order) {
    case WITHIN_WORDS:
        return index / per_word * 32 + index % per_word * fields->bits;
    case HIGH_NIBBLE_FIRST:
        return (index ^ 1) * 4;
    case EVENS_FIRST:
        return index / 8 * 32 + index % 2 * 16 + index % 8 / 2 * 4;
    default:
        return index * fields->bits;
    }
}

static size_t byte_of(const bit_fields_t *fields, size_t bit) {
    return bit / 32 * fields->word_pitch + bit % 32 / 8;
}

static field_offset_t offset_of_field(const bit_fields_t *fields, size_t index,
                                      bool is_within_stream) {
    if (!is_within_stream)
        return (field_offset_t){.byte = index * fields->stream_pitch};
    const size_t bit = first_bit(fields, index), byte = byte_of(fields, bit);
    return (field_offset_t){byte, byte_of(fields, bit + fields->bits - 1) - byte, bit % 8};
}

static inline uint8_t field_at(const bit_fields_t *fields, field_offset_t row, field_offset_t col) {
    const uint8_t *first = fields->bytes + row.byte + col.byte;
    const unsigned pair = first[0] | (unsigned)first[row.straddle + col.straddle] << 8;
    const unsigned field = pair >> (row.shift + col.shift) & ((1u << fields->bits) - 1);
    return (uint8_t)(field ^ (unsigned)fields->is_signed << (fields->bits - 1));
}

typedef struct {
    bit_fields_t from;
    const field_offset_t *cols;
    size_t col_count;
    uint8_t *codes;
} code_copy_t;

static status_t copy_rows(void *context, size_t first, size_t last) {
    const code_copy_t job = *(const code_copy_t *)context;
    field_offset_t rows[TILE];
    for (size_t row = first; row < last; row++)
        rows[row - first] = offset_of_field(&job.from, row, job.from.is_transposed);
    for (size_t left = 0; left < job.col_count; left += TILE)
        for (size_t row = first; row < last; row++) {
            const field_offset_t row_offset = rows[row - first];
            uint8_t *codes = job.codes + row * job.col_count;
            for (size_t col = left; col < min_size(left + TILE, job.col_count); col++)
                codes[col] = field_at(&job.from, row_offset, job.cols[col]);
        }
    return OK;
}

/* The commonest cases need no offsets: rows of whole bytes, or of whole pairs of nibbles. */
static status_t copy_contiguous_rows(void *context, size_t first, size_t last) {
    const code_copy_t job = *(const code_copy_t *)context;
    const uint8_t flip = (uint8_t)(job.from.is_signed << 7);
    const size_t is_swapped = job.from.order == HIGH_NIBBLE_FIRST;
    for (size_t row = first; row < last; row++) {
        const uint8_t *bytes = job.from.bytes + row * job.from.stream_pitch;
        uint8_t *codes = job.codes + row * job.col_count;
        if (job.from.bits == 8)
            for (size_t i = 0; i < job.col_count; i++)
                codes[i] = bytes[i] ^ flip;
        else
            for (size_t i = 0; i < job.col_count / 2; i++) {
                codes[2 * i + is_swapped] = bytes[i] & 15;
                codes[2 * i + 1 - is_swapped] = bytes[i] >> 4;
            }
    }
    return OK;
}

static bool is_contiguous(const bit_fields_t *fields, size_t count) {
    return !fields->is_transposed && fields->word_pitch == 4 && fields->order != EVENS_FIRST &&
           (fields->bits == 8 || (fields->bits == 4 && count % 2 == 0 && !fields->is_signed));
}

status_t copy_codes(const bit_fields_t *fields, part_t *part) {
    const size_t count = stored_cols(&part->shape);
    if (!part->gather_indices && is_contiguous(fields, count))
        return parallel_ranges(part->shape.n, grain_for(count), copy_contiguous_rows,
                               &(code_copy_t){*fields, NULL, count, part->codes});
    AUTO_FREE field_offset_t *cols = NULL;
    TRY(ALLOCATE(cols, count));
    for (size_t col = 0; col < count; col++)
        cols[col] = offset_of_field(fields, part->gather_indices ? part->gather_indices[col] : col,
                                    !fields->is_transposed);
    return parallel_ranges(part->shape.n, TILE, copy_rows,
                           &(code_copy_t){*fields, cols, count, part->codes});
}

void copy_zero_points(const bit_fields_t *fields, part_t *part) {
    const size_t groups = groups_per_row(&part->shape);
    for (size_t row = 0; row < part->shape.n; row++) {
        const field_offset_t row_offset = offset_of_field(fields, row, fields->is_transposed);
        for (size_t group = 0; group < groups; group++)
            part->offsets[row * groups + group] = field_at(
                fields, row_offset, offset_of_field(fields, group, !fields->is_transposed));
    }
}

int uniform_field(const bit_fields_t *fields, size_t rows, size_t cols) {
    const uint8_t first = field_at(fields, offset_of_field(fields, 0, fields->is_transposed),
                                   offset_of_field(fields, 0, !fields->is_transposed));
    for (size_t row = 0; row < rows; row++) {
        const field_offset_t row_offset = offset_of_field(fields, row, fields->is_transposed);
        for (size_t col = 0; col < cols; col++)
            if (field_at(fields, row_offset,
                         offset_of_field(fields, col, !fields->is_transposed)) != first)
                return -1;
    }
    return first;
}
