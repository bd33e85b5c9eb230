/* Integer operands: affine codes of up to 7 bits, multiplied as they are. The zero comes out
 * afterwards, once a segment, as a multiple of the sum of X.
 *
 * Each kind of integer operand gives decode_operand() and add_products(), the largest
 * magnitude that it multiplies, and OPERAND_BIAS: what must be added to each to get its value. */

#define LARGEST_OPERAND LARGEST_CODE
#define OPERAND_BIAS (-ZERO_CODE)

typedef struct {
    vu8 codes;
} operand;

INLINE operand decode_operand(strip rows, i64 block, int quad) {
    return (operand){load_codes(rows, block, quad)};
}

INLINE vdot add_products(vdot sums, operand weights, vi8 x) {
    return dot_add(sums, weights.codes, x);
}
