/* Integer operands: any signed bytes, for a dot product with 32-bit sums, which no byte can
 * overflow. Where it wants one side unsigned, the weights are raised by 128, and that comes out
 * with their zero. */

#define RAISE (SIGNED_DOT ? 0 : 128)
#define OPERAND_BIAS (VALUE_BIAS - RAISE)

typedef struct {
    vu8 bytes;
} operand;

INLINE operand decode_operand(strip rows, i64 block, int quad) {
    return (operand){(vu8)decode_integers(rows, block, quad, RAISE)};
}

INLINE vi8 activations_for(operand weights, vi8 x) {
    (void)weights;
    return x;
}
