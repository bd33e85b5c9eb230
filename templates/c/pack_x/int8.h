/* Quantizes X to int8 and packs it, for the int8 microkernel, with a scale and sums for each
 * segment. */

#define SPAN_SEGMENTS (SPAN_K / SEGMENT_K)

#define WITH_NEGATED_X (SPARSE && !X_PLUS_128)

typedef struct {
    float scale;
    i32 compensation; /* cancels OPERAND_CORRECTION and SIGN_FLIP's -1 in each sum */
#if ZERO_POINTS
    i32 sum; /* of the codes */
#elif FLOAT_OFFSETS
    float sum;
#endif
} x_qparams;

typedef struct {
    /* If WITH_NEGATED_X, each eight codes are followed by their negations. With SIGN_FLIP, all the
     * magnitudes are followed by all the signs, as masks. */
    i8 codes[SPAN_K << (WITH_NEGATED_X || SIGN_FLIP)];
    x_qparams segments[SPAN_SEGMENTS];
#if WINOGRAD
    u64 clipped[2]; /* a bit for each code */
#endif
} packed_x_block;

#if WINOGRAD /* rewrites a finished block for microkernel/int8_winograd.h */
INLINE void pair_activations(packed_x_block *x);
#endif

/* The activations for one quad of weights, broadcast to every lane. */
INLINE vi8 load_x(const packed_x_block *x, int quad) {
    if (WITH_NEGATED_X)
        return (vi8)splat_16_bytes(x->codes + 16 * quad);
    if (SPARSE)
        return (vi8)((vu64){0} + UNALIGNED(u64, x->codes + 8 * quad));
    return (vi8)splat_int(UNALIGNED(i32, x->codes + 4 * quad));
}

INLINE vu8 load_signs(const packed_x_block *x, int quad) {
    return (vu8)load_x(x, SPAN_QUADS + quad);
}

/* With MMLA, an even token and the next are interleaved, eight codes at a time, across the `codes`
 * of their two blocks. This is the byte offset of the even token's `k` from its block. */
INLINE i64 interleaved_offset(i64 k) {
    const i64 offset = k / 8 * 16;
    return offset / SPAN_K * PACKED_X_BYTES + offset % SPAN_K;
}

/* Codes are narrowed several vectors at a time, since a shuffle packs two as cheaply as one. */
#define NARROW_K (SEGMENT_K < 4 * LANES ? SEGMENT_K : 4 * LANES)
typedef i32 i32_codes VECTOR(4 * NARROW_K);
typedef i8 i8_codes VECTOR(NARROW_K);

/* Stores codes from `k` on, which counts from the start of a span. */
INLINE void store_codes(x_row row, i64 k, i8_codes codes, packed_x_block *out) {
    const i8_codes signs = codes < 0, negated = -codes;
    if (SIGN_FLIP) {
        UNALIGNED(i8_codes, out->codes + k) = (codes ^ signs) - signs;
        UNALIGNED(i8_codes, out->codes + SPAN_K + k) = signs;
    } else if (MMLA || WITH_NEGATED_X) {
        const i64 odd = row.token % 2;
        UNROLL
        for (int i = 0; i < NARROW_K; i += 8) {
            i8 *eight = WITH_NEGATED_X ? out->codes + 2 * (k + i)
                                       : (i8 *)(out - odd) + interleaved_offset(k + i) + 8 * odd;
            __builtin_memcpy(eight, (const i8 *)&codes + i, 8);
            if (WITH_NEGATED_X)
                __builtin_memcpy(eight + 8, (const i8 *)&negated + i, 8);
        }
    } else {
        UNALIGNED(i8_codes, out->codes + k) = codes ^ (i8)(X_PLUS_128 ? -128 : 0);
    }
}

/* Stores a segment's codes. Adds them to `sums`, and the negative ones to `negatives`, by lanes. */
INLINE void quantize_segment(x_row row, i64 first, vf32 scale, packed_x_block *out, vi32 *sums,
                             vi32 *negatives) {
    ROLLED
    for (i64 k = 0; k < SEGMENT_K; k += NARROW_K) {
        vi32 codes[NARROW_K / LANES];
        UNROLL
        for (int i = 0; i < NARROW_K / LANES; i++) {
            codes[i] = quantize_to_int8(load_input(row, first + k + i * LANES), scale);
            *sums += codes[i];
            *negatives += min_ints(codes[i], splat_int(0));
        }
        store_codes(row, (i64)((u64)first % SPAN_K) + k,
                    __builtin_convertvector(UNALIGNED(i32_codes, codes), i8_codes), out);
    }
}

/* `out` is the token's first block, here and below. */
INLINE packed_x_block *packed_x_at(packed_x_block *out, i64 k) {
    return out + (u64)k / SPAN_K * MR;
}

INLINE x_qparams *qparams_at(packed_x_block *out, i64 k) {
    return &packed_x_at(out, k)->segments[(u64)k % SPAN_K / SEGMENT_K];
}

/* One at a time, each scale and each sum would wait for a reduction across lanes. So up to LANES of
 * them are reduced together, in groups of nearly equal size. */
#define DIVIDE_UP(count, size) (((count) + (size) - 1) / (size))
#define REDUCTION_SIZE(count) DIVIDE_UP(count, DIVIDE_UP(count, LANES))
#define CHUNK_SCALES REDUCTION_SIZE(DIVIDE_UP(MAX_PADDED_K, X_SCALE_K))
#define CHUNK_K (CHUNK_SCALES * X_SCALE_K)
#define REDUCTION_SEGMENTS \
    REDUCTION_SIZE((CHUNK_K < MAX_PADDED_K ? CHUNK_K : MAX_PADDED_K) / SEGMENT_K)

#if MAX_PADDED_K <= 64 /* so short that the steps overlap only if they stay in registers */
#define REDUCTION_LOOP UNROLL
#else
#define REDUCTION_LOOP ROLLED
#endif

/* gcc 12 can give an array that a loop fills through a pointer the stack slot of another variable,
 * unless something names the array first. */
#if defined(__clang__)
#define RESERVE_STACK_SLOT(array) (void)0
#else
#define RESERVE_STACK_SLOT(array) __asm__ volatile("" : "=m"(array))
#endif

/* `scales` has one for each X_SCALE_K values of the chunk. */
INLINE void pack_segments(x_row row, i64 first, i64 last, const float *scales,
                          packed_x_block *out) {
    vi32 lane_sums[REDUCTION_SEGMENTS], lane_negatives[REDUCTION_SEGMENTS];
    RESERVE_STACK_SLOT(lane_sums);
    RESERVE_STACK_SLOT(lane_negatives);
    REDUCTION_LOOP
    for (i64 i = 0, k = first; i < REDUCTION_SEGMENTS; i++, k += SEGMENT_K) {
        lane_sums[i] = lane_negatives[i] = (vi32){0};
        if (k >= last)
            continue;
        const float scale = scales[(u64)k / X_SCALE_K % CHUNK_SCALES];
        quantize_segment(row, k, splat(scale), packed_x_at(out, k), &lane_sums[i],
                         &lane_negatives[i]);
        qparams_at(out, k)->scale = scale;
    }
    const vi32 sums = reduce_vectors(SUM, lane_sums, REDUCTION_SEGMENTS);
    const vi32 compensations = OPERAND_CORRECTION * sums -
                               SIGN_FLIP * reduce_vectors(SUM, lane_negatives, REDUCTION_SEGMENTS);
    REDUCTION_LOOP
    for (i64 i = 0, k = first; i < REDUCTION_SEGMENTS && k < last; i++, k += SEGMENT_K) {
        qparams_at(out, k)->compensation = ((const i32 *)&compensations)[i];
#if ZERO_POINTS
        qparams_at(out, k)->sum = ((const i32 *)&sums)[i];
#elif FLOAT_OFFSETS
        qparams_at(out, k)->sum = (float)((const i32 *)&sums)[i];
#elif WINOGRAD
        pair_activations(packed_x_at(out, k));
#endif
    }
}

INLINE void pack_chunk(x_row row, i64 first, i64 last, packed_x_block *out) {
    vi32 amaxes[CHUNK_SCALES];
    RESERVE_STACK_SLOT(amaxes);
    REDUCTION_LOOP
    for (i64 i = 0, k = first; i < CHUNK_SCALES; i++, k += X_SCALE_K)
        amaxes[i] = k < last ? lane_amax(row, k, end_of_range(row, k, X_SCALE_K)) : (vi32){0};
    const vf32 scales = amax_from_bits(reduce_vectors(MAXIMUM, amaxes, CHUNK_SCALES)) / 127;
    ROLLED
    for (i64 k = first; k < last; k += REDUCTION_SEGMENTS * SEGMENT_K)
        pack_segments(row, k, min_i64(k + REDUCTION_SEGMENTS * SEGMENT_K, last),
                      (const float *)&scales, out);
}
