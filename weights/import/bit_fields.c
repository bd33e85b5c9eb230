/* Unpacks bit fields. */
#include "weights/import/bit_fields.h"

#include "base/parallel.h"

/* Most layouts are read across their grain; a tile this size stays in the cache meanwhile. */
enum { TILE = 64 };

size_t words_for(size_t count, size_t bits, field_order_t order) {
    return order == WITHIN_WORDS ? divide_up(count, 32 / bits) : divide_up(count * bits, 32);
}

bit_fields_t fields_along_rows(const stored_tensor_t *piece, size_t bits) {
    return (bit_fields_t){piece->bytes, piece->size / piece->shape[0], 4, .bits = (unsigned)bits};
}

bit_fields_t fields_along_columns(const stored_tensor_t *piece, size_t bits) {
    return (bit_fields_t){piece->bytes, 4, piece->size / piece->shape[0], .bits = (unsigned)bits};
}

/* A field's address is the sum of a place for its row and one for its column. */
typedef struct {
    size_t byte;
    size_t straddle; /* how much further on its last byte is; 0 if it has only one */
    unsigned shift;
} place_t;

static size_t first_bit(const bit_fields_t *from, size_t index) {
    const size_t per_word = 32 / from->bits;
    switch (from->order) {
    case WITHIN_WORDS:
        return index / per_word * 32 + index % per_word * from->bits;
    case HIGH_NIBBLE_FIRST:
        return (index ^ 1) * 4;
    case EVENS_FIRST:
        return index / 8 * 32 + index % 2 * 16 + index % 8 / 2 * 4;
    default:
        return index * from->bits;
    }
}

static size_t byte_of(const bit_fields_t *from, size_t bit) {
    return bit / 32 * from->word_pitch + bit % 32 / 8;
}

static place_t place_of(const bit_fields_t *from, size_t index, bool is_within_stream) {
    if (!is_within_stream)
        return (place_t){.byte = index * from->stream_pitch};
    const size_t bit = first_bit(from, index), byte = byte_of(from, bit);
    return (place_t){byte, byte_of(from, bit + from->bits - 1) - byte, bit % 8};
}

static inline uint8_t field_at(const bit_fields_t *from, place_t row, place_t col) {
    const uint8_t *first = from->bytes + row.byte + col.byte;
    const unsigned pair = first[0] | (unsigned)first[row.straddle + col.straddle] << 8;
    const unsigned field = pair >> (row.shift + col.shift) & ((1u << from->bits) - 1);
    return (uint8_t)(field ^ (unsigned)from->is_signed << (from->bits - 1));
}

typedef struct {
    bit_fields_t from;
    const place_t *cols;
    size_t col_count;
    uint8_t *codes;
} code_copy_t;

static status_t copy_rows(void *context, size_t first, size_t last) {
    const code_copy_t job = *(const code_copy_t *)context;
    place_t rows[TILE];
    for (size_t row = first; row < last; row++)
        rows[row - first] = place_of(&job.from, row, job.from.is_turned);
    for (size_t left = 0; left < job.col_count; left += TILE)
        for (size_t row = first; row < last; row++) {
            const place_t here = rows[row - first];
            uint8_t *codes = job.codes + row * job.col_count;
            for (size_t col = left; col < min_size(left + TILE, job.col_count); col++)
                codes[col] = field_at(&job.from, here, job.cols[col]);
        }
    return OK;
}

/* The commonest cases need no places: rows of whole bytes, or of whole pairs of nibbles. */
static status_t copy_straight_rows(void *context, size_t first, size_t last) {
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

static bool is_straight(const bit_fields_t *from, size_t count) {
    return !from->is_turned && from->word_pitch == 4 && from->order != EVENS_FIRST &&
           (from->bits == 8 || (from->bits == 4 && count % 2 == 0 && !from->is_signed));
}

status_t copy_codes(const bit_fields_t *from, part_t *to) {
    const size_t count = stored_cols(&to->shape);
    if (!to->gather_indices && is_straight(from, count))
        return parallel_ranges(to->shape.n, grain_for(count), copy_straight_rows,
                               &(code_copy_t){*from, NULL, count, to->codes});
    AUTO_FREE place_t *cols = NULL;
    TRY(ALLOCATE(cols, count));
    for (size_t col = 0; col < count; col++)
        cols[col] =
            place_of(from, to->gather_indices ? to->gather_indices[col] : col, !from->is_turned);
    return parallel_ranges(to->shape.n, TILE, copy_rows,
                           &(code_copy_t){*from, cols, count, to->codes});
}

void copy_zero_points(const bit_fields_t *from, part_t *to) {
    const size_t groups = groups_per_row(&to->shape);
    for (size_t row = 0; row < to->shape.n; row++) {
        const place_t here = place_of(from, row, from->is_turned);
        for (size_t group = 0; group < groups; group++)
            to->offsets[row * groups + group] =
                field_at(from, here, place_of(from, group, !from->is_turned));
    }
}

int uniform_field(const bit_fields_t *from, size_t rows, size_t cols) {
    const uint8_t first =
        field_at(from, place_of(from, 0, from->is_turned), place_of(from, 0, !from->is_turned));
    for (size_t row = 0; row < rows; row++) {
        const place_t here = place_of(from, row, from->is_turned);
        for (size_t col = 0; col < cols; col++)
            if (field_at(from, here, place_of(from, col, !from->is_turned)) != first)
                return -1;
    }
    return first;
}
