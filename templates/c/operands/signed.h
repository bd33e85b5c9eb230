/* Integer operands: any signed bytes, for 16-bit sums. The byte product wants one side unsigned,
 * and biasing by 128 would overflow it, so each weight's sign moves to its activation. That is safe
 * because activations stay within +-127, and it leaves 2 * 128 * 127, which fits 16 bits. Widening
 * both sides to 16 bits instead measures within 5% of this. */

#define LARGEST_OPERAND (CODE_BITS == 8 ? 128 : LARGEST_VALUE)
#define OPERAND_BIAS VALUE_BIAS

typedef struct {
    vu8 bytes;
    vi8 signs;
} operand;

INLINE operand decode_operand(strip rows, i64 block, int quad) {
    const vi8 values = decode_integers(rows, block, quad, 0);
    return (operand){byte_magnitudes(values), values};
}

INLINE vi8 activations_for(operand weights, vi8 x) {
    return times_sign(x, weights.signs);
}
