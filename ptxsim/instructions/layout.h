/* Which lane holds which element of a matrix. This is all that the simulator knows of fragments,
 * and the tests plant faults in a copy of layout.c to show that they would notice one. */
#ifndef PTXSIM_INSTRUCTIONS_LAYOUT_H
#define PTXSIM_INSTRUCTIONS_LAYOUT_H

#include <stdbool.h>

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

#endif
