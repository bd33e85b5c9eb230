/* Where each element of a matrix lies, in registers or in shared memory. This is all that the
 * simulator knows of layouts, and the tests plant faults in a copy of layout.c to show that they
 * would notice one. */
#ifndef PTXSIM_INSTRUCTIONS_LAYOUT_H
#define PTXSIM_INSTRUCTIONS_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    unsigned row, column;
} matrix_place_t;

/* Element 0 is the lowest of a register's `per_word`, which is 2 or 4. */
typedef struct {
    unsigned lane, word, element, per_word;
} fragment_place_t;

typedef struct {
    unsigned lane, nibble;
} metadata_place_t;

/* For mma.sp, a column of A counts only the stored values. */
matrix_place_t place_in_a(fragment_place_t at);
matrix_place_t place_in_b(fragment_place_t at);
matrix_place_t place_in_c(fragment_place_t at);
/* Within the 8 x 8 matrix that ldmatrix puts in one register. */
matrix_place_t place_in_loaded(fragment_place_t at, bool transposed);

/* The nibble that says where a stored value of A belongs, and the row of B that it then meets. */
metadata_place_t metadata_of(matrix_place_t stored, unsigned per_word, unsigned selector);
unsigned expanded_column(unsigned stored_column, unsigned nibble);

/* In wgmma: the rows of each of the four warps, and the columns of each four accumulators. */
unsigned first_row_of_warp(unsigned warp);
unsigned first_column_of_fragment(unsigned fragment);

/* Where a swizzle that spans so many bytes puts an offset in shared memory. 16 is no swizzle. */
uint32_t swizzled_offset(uint32_t offset, uint32_t span);

/* The bits of a matrix descriptor that are simulated. */
#define DESCRIPTOR_FIELDS 0xc0003fff3fff3fffU
/* Where a K-major matrix has a 16-byte chunk of a row of A, or of a column of B. */
uint32_t described_offset(uint64_t descriptor, unsigned row, unsigned chunk);

#endif
