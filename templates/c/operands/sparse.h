/* 2:4 sparse operands. A quad is the four weights kept from eight values of k. X is packed as those
 * eight codes and their negations, so one shuffle finds each weight's activation and applies the
 * weight's sign, and only half of the dense products are formed. The weights keep their signs if
 * SIGNED_DOT, or with X_PLUS_128, which signed.h explains. */

#define MAX_OPERAND MAX_VALUE
#define OPERAND_CORRECTION 0

typedef struct {
    vu8 bytes, x_indices;
} operand;

INLINE operand decode_operand(subpanel w, i64 block, int quad) {
    vi8 values = decode_integers(w, block, quad, 0);
    if (ZERO_POINTS)
        values -= (vi8)(load_zero_points(w, block, quad) * 0x01010101);
    const vu8 second_four = (vu8)splat_int(0x04040000);
#if SIGNED_DOT || X_PLUS_128
    return (operand){(vu8)values, load_positions(w, block, quad) | second_four};
#else
    const vu8 negated = (vu8)(values < 0) & 8;
    return (operand){abs_bytes(values), load_positions(w, block, quad) | second_four | negated};
#endif
}

INLINE vi8 activations_for(operand weights, vi8 x) {
    return (vi8)shuffle_bytes((vu8)x, weights.x_indices);
}
