/* Integer operands: affine codes of up to 7 bits, multiplied as they are. The zero comes out
 * afterwards, once a segment, as a multiple of the sum of X.
 *
 * Each kind of integer operand gives decode_operand(), whose `bytes` are what is multiplied;
 * activations_for(), which is what they are multiplied by; and OPERAND_BIAS, what must be added to
 * a byte to get its value. Those that loops/integer.h takes also give the largest byte. */

#define LARGEST_OPERAND LARGEST_CODE
#define OPERAND_BIAS (-ZERO_CODE)

typedef struct {
    vu8 bytes;
} operand;

INLINE operand decode_operand(strip rows, i64 block, int quad) {
    return (operand){load_codes(rows, block, quad)};
}

INLINE vi8 activations_for(operand weights, vi8 x) {
    (void)weights;
    return x;
}
