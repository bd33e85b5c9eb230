/* Signed operands: weights that decode to any signed bytes. On x86 one side of a byte product must
 * be unsigned, and there are three ways to arrange that.
 *
 * W_PLUS is added to the weights, where no sum can overflow as a result. It is compensated together
 * with their zero code.
 *
 * With X_PLUS_128, activations get +128 and become the unsigned operand, and the microkernel
 * compensates by 128 times the sum of the weights. Only the signed operand can come from memory, so
 * this saves a load for each vector of weights.
 *
 * Full-range weights would overflow vpmaddubsw's 16 bits either way. With SIGN_FLIP, X is packed as
 * magnitudes and signs, and a weight's bits are inverted where its activation is negative. That
 * turns w into -w - 1, and X's compensation cancels the -1. Unlike a negation, this is right for
 * -128, and it leaves the multiply pipes free. */

#define W_PLUS (SIGNED_DOT || X_PLUS_128 || SIGN_FLIP ? 0 : HAS_INT8_DOT ? 128 : MAX_VALUE)
#define MAX_OPERAND (SIGN_FLIP ? 128 : MAX_VALUE + W_PLUS)
#define OPERAND_CORRECTION (DECODE_CORRECTION - W_PLUS)

typedef struct {
    vu8 bytes;
} operand;

INLINE operand decode_operand(subpanel w, i64 block, int quad) {
    return (operand){(vu8)decode_integers(w, block, quad, W_PLUS)};
}

INLINE vi8 activations_for(operand weights, vi8 x) {
    (void)weights;
    return x;
}
