/* Sums a segment with multiply_pairs(), as in vpmaddubsw, where there is no dot product. Each lane
 * keeps two 16-bit sums for as long as they provably fit, and then widens them to 32 bits. */

#define SUBTRACT_EXCESS 0 /* X_PLUS_128 comes only with PREDECODE */

INLINE vi16 pair_products(operand weights, const packed_x_block *x, int quad) {
    if (SIGN_FLIP)
        return multiply_pairs((vu8)load_x(x, quad), (vi8)(weights.bytes ^ load_signs(x, quad)));
    if (X_PLUS_128)
        return multiply_pairs((vu8)load_x(x, quad), (vi8)weights.bytes);
    return multiply_pairs(weights.bytes, activations_for(weights, load_x(x, quad)));
}

#if X_PLUS_128
INLINE void predecode_compensation(int quad, int vector, predecoded_span *out) {
    const int step = quad % SEGMENT_QUADS;
    vu16 *compensation = &out->compensations[quad / SEGMENT_QUADS][step / I16_QUADS][vector];
    *compensation = (step % I16_QUADS ? *compensation : (vu16){0}) -
                    (vu16)multiply_pairs((vu8){0} + 128, (vi8)out->quads[quad][vector].bytes);
}
#endif

/* With X_PLUS_128 a 16-bit sum may wrap on the way, but its final value fits. */
INLINE vu16 initial_sum16(const predecoded_span *predecoded, int segment, int step, int vector) {
#if X_PLUS_128
    return predecoded->compensations[segment][step / I16_QUADS][vector];
#else
    (void)predecoded, (void)segment, (void)step, (void)vector;
    return (vu16){0};
#endif
}

/* Adds the products of a segment's quad number `step` to the 16-bit sum, and that to the 32-bit sum
 * when it is full. */
INLINE void add_and_widen(int step, vi16 products, vu16 initial, vu16 *sum16, vi32 *sum) {
    vu16 next = (step % I16_QUADS ? *sum16 : initial) + (vu16)products;
    if ((step + 1) % I16_QUADS && step + 1 < SEGMENT_QUADS) {
        VALUE_BARRIER(next);
        *sum16 = next;
        return;
    }
    vi32 widened = *sum + widen_pairs((vi16)next);
    VALUE_BARRIER(widened);
    *sum = widened;
}

INLINE void add_products(operand weights, const predecoded_span *predecoded,
                         const packed_x_block *x, int quad, int vector, vi8 *x_vector, vu16 *sum16,
                         vi32 *sum) {
    const int segment = quad / SEGMENT_QUADS, step = quad % SEGMENT_QUADS;
    (void)x_vector;
    if (step == 0)
        *sum = splat_int(x_compensation(x, segment));
    add_and_widen(step, pair_products(weights, x, quad),
                  initial_sum16(predecoded, segment, step, vector), sum16, sum);
}
