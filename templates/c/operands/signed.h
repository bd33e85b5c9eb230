/* Integer operands: any signed bytes. Most byte products want one side unsigned, and there are
 * three ways to give them that.
 *
 * The weights are raised, where no sum can overflow for it, and that comes out with their zero.
 *
 * With RAISED_X, X is raised by 128, and the loop works out what that adds to each sum. Only the
 * signed side can be read from memory by the product itself, so this saves the weights' loads.
 *
 * Full-range weights would overflow 16 bits either way. With FLIPS, X comes as magnitudes, and
 * flips the bits of each weight that meets a negative value. That makes w into -w - 1, and sums
 * begin with what makes up for the ones. Unlike a negation, a flip is right for -128, and it leaves
 * the multipliers free. */

#define RAISE (SIGNED_DOT || RAISED_X || FLIPS ? 0 : WIDE_SUMS ? 128 : LARGEST_VALUE)
#define LARGEST_OPERAND (FLIPS ? 128 : LARGEST_VALUE + RAISE)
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
