/* Unsigned operands: affine codes of up to 7 bits are multiplied as they are. The zero code is
 * compensated once a segment, by a multiple of the sum of X.
 *
 * Each file in this folder turns a quad of weights into the int8 microkernel's operand. It defines:
 *
 *     decode_operand()     an `operand`, whose `bytes` are multiplied
 *     activations_for()    the bytes of X that they are multiplied by
 *     OPERAND_CORRECTION   what must be added to a byte to get the weight's value
 *     MAX_OPERAND          the largest magnitude of a byte, which bounds 16-bit sums */

#define MAX_OPERAND MAX_CODE
#define OPERAND_CORRECTION (-ZERO_CODE)

typedef struct {
    vu8 bytes;
} operand;

INLINE operand decode_operand(subpanel w, i64 block, int quad) {
    return (operand){load_codes(w, block, quad)};
}

INLINE vi8 activations_for(operand weights, vi8 x) {
    (void)weights;
    return x;
}
