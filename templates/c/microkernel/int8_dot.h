/* Sums a segment with dot_bytes(), as in vpdpbusd or sdot, which adds each lane's four byte
 * products to a 32-bit sum. Its weights are signed if SIGNED_DOT, and otherwise unsigned.
 *
 * With BY_LANE there is also dot_bytes_by_lane(), which multiplies every lane of weights by one
 * lane of X. One load of X then serves four quads. */

#define X_VECTOR_QUADS (BY_LANE && !SPARSE ? 4 : 1)

/* With X_PLUS_128, a sum is too large by 128 times the sum of its weights. With PREDECODE it starts
 * that much lower. Without, the excess is summed beside it and subtracted at the end. */
#define SUBTRACT_EXCESS (X_PLUS_128 && !PREDECODE)

INLINE vi32 add_excess(vi32 excess, operand weights) {
    return dot_bytes(excess, (vu8){0} + 128, (vi8)weights.bytes);
}

#if X_PLUS_128
INLINE void predecode_compensation(int quad, int vector, predecoded_span *out) {
    vi32 *compensation = &out->compensations[quad / SEGMENT_QUADS][vector];
    const vi32 excess =
        add_excess(quad % SEGMENT_QUADS ? *compensation : (vi32){0}, out->quads[quad][vector]);
    *compensation = (quad + 1) % SEGMENT_QUADS ? excess : -excess;
}
#endif

INLINE vi32 initial_sum(const predecoded_span *predecoded, const packed_x_block *x, int segment,
                        int vector) {
#if X_PLUS_128 && PREDECODE
    (void)x;
    return predecoded->compensations[segment][vector];
#else
    (void)predecoded, (void)vector;
    return splat_int(x_compensation(x, segment));
#endif
}

/* The tile's first vector of channels loads `x_vector` for the others. */
INLINE void add_products(operand weights, const predecoded_span *predecoded,
                         const packed_x_block *x, int quad, int v, vi8 *x_vector, vu16 *sum16,
                         vi32 *sum) {
    (void)sum16;
    if (quad % X_VECTOR_QUADS == 0 && (v == 0 || INNER_QUADS > 1))
        *x_vector = X_VECTOR_QUADS > 1 ? UNALIGNED(vi8, x->codes + 4 * quad) : load_x(x, quad);
    vi32 next = quad % SEGMENT_QUADS ? *sum : initial_sum(predecoded, x, quad / SEGMENT_QUADS, v);
#if X_VECTOR_QUADS > 1
    next = dot_bytes_by_lane(next, weights.bytes, *x_vector, quad % X_VECTOR_QUADS);
#else
    const vi8 activations = activations_for(weights, *x_vector);
    next = X_PLUS_128 ? dot_bytes(next, (vu8)activations, (vi8)weights.bytes)
                      : dot_bytes(next, weights.bytes, activations);
#endif
    VALUE_BARRIER(next);
    *sum = next;
}
