/* A matrix of packed bit fields, as quantizers store codes and zero points. Each row, or else each
 * column, is a stream of little-endian 32-bit words, which need not be adjacent. */
#ifndef WEIGHTS_IMPORT_BIT_FIELDS_H
#define WEIGHTS_IMPORT_BIT_FIELDS_H

#include "weights/files/tensor_file.h"
#include "weights/formats/encoded.h"

typedef enum {
    LOW_FIRST,         /* with no gaps, so that a field may straddle two words */
    WITHIN_WORDS,      /* the same, but each word's spare top bits are left unused */
    HIGH_NIBBLE_FIRST, /* within each byte */
    EVENS_FIRST        /* a word's nibbles are fields 0, 2, 4, 6, 1, 3, 5, 7 */
} field_order_t;

typedef struct {
    const uint8_t *bytes;
    size_t stream_pitch, word_pitch; /* in bytes */
    unsigned bits;
    field_order_t order;
    bool is_transposed; /* a stream is a column of the fields' matrix */
    bool is_signed;     /* two's complement, which is read plus 2^(bits - 1) */
} bit_fields_t;

/* How many words a stream of `count` fields fills. */
size_t words_for(size_t count, size_t bits, field_order_t order);

/* The streams are the rows of `tensor`, or its columns, which needs elements of 32 bits. */
bit_fields_t fields_along_rows(const stored_tensor_t *tensor, size_t bits);
bit_fields_t fields_along_columns(const stored_tensor_t *tensor, size_t bits);

/* The caller has checked that the fields cover the part. Codes follow its `columns`, if any. */
status_t copy_codes(const bit_fields_t *fields, part_t *part);
void copy_zero_points(const bit_fields_t *fields, part_t *part);

/* The value that a whole matrix of fields has, or -1 if they differ. */
int uniform_field(const bit_fields_t *fields, size_t rows, size_t cols);

#endif
