/* Integer operands: 2:4. A quad is the four weights kept from eight columns. X comes as those
 * eight codes and their negations, so one shuffle finds each weight's activation and applies its
 * sign, and only half of the products are ever formed. The weights keep their signs if the product
 * is signed, or with RAISED_X, which operands/whole.h explains. */

#define LARGEST_OPERAND LARGEST_VALUE
#define OPERAND_BIAS 0

typedef struct {
    vu8 bytes, picks;
} operand;

INLINE operand decode_operand(strip rows, i64 block, int quad) {
    vi8 values = decode_integers(rows, block, quad, 0);
    if (ZERO_POINTS)
        values -= (vi8)(load_zero_points(rows, block, quad) * 0x01010101);
    const vu8 second_four = (vu8)splat_int(0x04040000);
#if SIGNED_DOT || RAISED_X
    return (operand){(vu8)values, load_positions(rows, block, quad) | second_four};
#else
    const vu8 negated = (vu8)(values < 0) & 8;
    return (operand){byte_magnitudes(values),
                     load_positions(rows, block, quad) | second_four | negated};
#endif
}

INLINE vi8 activations_for(operand weights, vi8 x) {
    return (vi8)lookup((vu8)x, weights.picks);
}
