/* Quantizes X to int8 and packs it, for the int8 microkernel, with a scale and sums for each
 * segment. */

#define SPAN_SEGMENTS (SPAN_K / SEGMENT_K)

/* With WINOGRAD, a segment begins with this many pairs of neighbouring quads. */
#define PAIRS (WINOGRAD * SEGMENT_K / 4 * 11 / 32)

#define WITH_NEGATED_X (SPARSE && !X_PLUS_128)

typedef struct {
    float scale;
    i32 compensation; /* cancels OPERAND_CORRECTION and SIGN_FLIP's -1 in each sum */
#if ZERO_POINTS
    i32 sum; /* of the codes */
#elif FLOAT_OFFSETS
    float sum;
#endif
#if WINOGRAD /* see pack_x/winograd.h */
    u32 clipped[SEGMENT_K / 32];
#endif
} x_qparams;

typedef struct {
    /* If WITH_NEGATED_X, each eight codes are followed by their negations. With SIGN_FLIP, all the
     * magnitudes are followed by all the signs, as masks. */
    i8 codes[SPAN_K << (WITH_NEGATED_X || SIGN_FLIP)];
    x_qparams segments[SPAN_SEGMENTS];
} packed_x_block;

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

/* X is packed a step at a time. A step is whole vectors of codes, and whole segments. */
#define VECTOR_K (4 * LANES)
#define STEP_K (SEGMENT_K > VECTOR_K ? SEGMENT_K : VECTOR_K)
#define STEP_VECTORS (STEP_K / VECTOR_K)
#define STEP_SEGMENTS (STEP_K / SEGMENT_K)
#define SEGMENT_LANES (LANES / STEP_SEGMENTS)

/* The fields of x_qparams that follow from the codes are in each of a segment's lanes. */
typedef struct {
    vi8 codes[STEP_VECTORS];
    vi32 compensations, sums;
#if WINOGRAD
    u64 clipped[STEP_VECTORS];
#endif
} x_step;

#if WINOGRAD
INLINE void pair_activations(x_step *step);
#endif

INLINE vi32 sum_by_segment(vi32 lanes) {
    UNROLL
    for (int distance = 1; distance < SEGMENT_LANES; distance *= 2)
        lanes += swap_lanes(lanes, distance);
    return lanes;
}

/* Adds each lane's four codes to its sum. */
INLINE vi32 add_codes(vi32 sums, vi8 codes) {
#if HAS_INT8_DOT
    return dot_bytes(sums, (vu8){0} + 1, codes);
#else
    return sums + widen_pairs(multiply_pairs((vu8){0} + 1, codes));
#endif
}

/* One scale at a time would wait for its reduction across lanes, so those of a chunk are found
 * together. Longer chunks would leave memory idle for too long while they are quantized. */
#define DIVIDE_UP(count, size) (((count) + (size) - 1) / (size))
#define SHORTEST_CHUNK_K \
    (MAX_PADDED_K < 32 * LANES ? DIVIDE_UP(MAX_PADDED_K, STEP_K) * STEP_K : 32 * LANES)
#define CHUNK_SCALES (X_BLOCK_K ? DIVIDE_UP(SHORTEST_CHUNK_K, X_SCALE_K) : 1)
#define CHUNK_K (CHUNK_SCALES * X_SCALE_K)

/* `scales` has one for each X_SCALE_K values of the chunk, here and below. */
INLINE float scale_at(const float *scales, i64 k) {
    return scales[(u64)k / X_SCALE_K % CHUNK_SCALES];
}

#if !defined(HAS_ROUND_TO_BYTES)
INLINE vi8 round_to_bytes(const vf32 values[4]) {
    typedef i32 four_vectors VECTOR(4 * VECTOR_K);
    vi32 ints[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        ints[i] = round_and_clamp(values[i], -128, 127);
    return __builtin_convertvector(UNALIGNED(four_vectors, ints), vi8);
}
#endif

/* Only a subnormal scale is coarse enough to need the clamp. Where the scale is zero or NaN, any
 * code will do. */
INLINE vi8 quantize_vector(x_row row, i64 k, const float *scales) {
    vf32 quotients[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        quotients[i] = load_input(row, k, i * LANES) / scale_at(scales, k + i * LANES);
    const vi8 codes = round_to_bytes(quotients);
    return (vi8)select_bytes(codes > -127, (vu8)codes, (vu8){0} - 127);
}

INLINE x_step quantize_step(x_row row, i64 first, const float *scales) {
    x_step step;
    vi32 sums = {0}, negatives = {0};
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        const vi8 codes = step.codes[i] = quantize_vector(row, first + i * VECTOR_K, scales);
        sums = add_codes(sums, codes);
        negatives = add_codes(negatives, codes & (codes < 0));
    }
    step.sums = sum_by_segment(sums);
    step.compensations = OPERAND_CORRECTION * sums - SIGN_FLIP * negatives;
#if WINOGRAD
    pair_activations(&step);
#endif
    step.compensations = sum_by_segment(step.compensations);
    return step;
}

/* As many of a vector's codes as lie in one segment. */
#define PIECE_K (VECTOR_K / STEP_SEGMENTS)
typedef i8 code_piece VECTOR(PIECE_K);

/* Stores codes from `k` on, which counts from the start of a span. */
INLINE void store_codes(x_row row, i64 k, code_piece codes, packed_x_block *out) {
    const code_piece signs = codes < 0, negated = -codes;
    if (SIGN_FLIP) {
        UNALIGNED(code_piece, out->codes + k) = (codes ^ signs) - signs;
        UNALIGNED(code_piece, out->codes + SPAN_K + k) = signs;
    } else if (MMLA || WITH_NEGATED_X) {
        const i64 odd = row.token % 2;
        UNROLL
        for (int i = 0; i < PIECE_K; i += 8) {
            i8 *eight = WITH_NEGATED_X ? out->codes + 2 * (k + i)
                                       : (i8 *)(out - odd) + interleaved_offset(k + i) + 8 * odd;
            __builtin_memcpy(eight, (const i8 *)&codes + i, 8);
            if (WITH_NEGATED_X)
                __builtin_memcpy(eight + 8, (const i8 *)&negated + i, 8);
        }
    } else {
        UNALIGNED(code_piece, out->codes + k) = codes ^ (i8)(X_PLUS_128 ? -128 : 0);
    }
}

/* Stores a step's segment number `index`, which begins at `k` of the span at `out`. */
INLINE void store_segment(x_row row, const x_step *step, int index, i64 k, float scale,
                          packed_x_block *out) {
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++)
        store_codes(row, k + i * VECTOR_K,
                    UNALIGNED(code_piece, (const i8 *)&step->codes[i] + index * PIECE_K), out);
    x_qparams *qparams = &out->segments[k / SEGMENT_K];
    const int lane = index * SEGMENT_LANES;
    qparams->scale = scale;
    qparams->compensation = step->compensations[lane];
#if ZERO_POINTS
    qparams->sum = step->sums[lane];
#elif FLOAT_OFFSETS
    qparams->sum = to_floats(step->sums)[lane];
#endif
#if WINOGRAD
    UNROLL
    for (int i = 0; i < SEGMENT_K / 32; i++)
        qparams->clipped[i] = (u32)(step->clipped[i / 2] >> 32 * (index + i % 2));
#endif
}

/* Takes a segment into its block's amax and peak, by lanes. */
INLINE void scan_segment(x_row row, i64 first, vi32 *amax, vi32 *peak) {
    UNROLL
    for (int k = 0; k < SEGMENT_K; k += LANES) {
        const vf32 values = load_input(row, first, k);
        *amax = max_ints(*amax, magnitude_bits(values));
        if (k < 8 * PAIRS) /* the lowest bit keeps the sign */
            *peak = max_ints(*peak, (magnitude_bits(values) & ~1) | (vi32)((vu32)values >> 31));
    }
}

/* With WINOGRAD, a scale's sign is the one that makes the largest paired activation negative. */
INLINE vf32 chunk_scales(x_row row, i64 first, i64 last) {
    vi32 amaxes[CHUNK_SCALES], peaks[CHUNK_SCALES];
    RESERVE_STACK_SLOT(amaxes);
    RESERVE_STACK_SLOT(peaks);
#if GATHERED || COLUMN_SCALED /* whose loads take much code */
    ROLLED
#else
    UNROLL
#endif
    for (int i = 0; i < CHUNK_SCALES; i++) {
        const i64 start = first + i * X_SCALE_K;
        vi32 amax = {0}, peak = {0};
        ROLLED
        for (i64 k = 0; k < X_SCALE_K; k += SEGMENT_K) {
            if (start + k >= last)
                break;
            scan_segment(row, start + k, &amax, &peak);
        }
        amaxes[i] = amax, peaks[i] = peak;
    }
    const vf32 scales = amax_from_bits(max_of_each(amaxes, CHUNK_SCALES)) / 127;
    return WINOGRAD ? (vf32)((vu32)scales | (vu32)~max_of_each(peaks, CHUNK_SCALES) << 31) : scales;
}

/* `out` is the token's first block. */
INLINE void pack_chunk(x_row row, i64 first, i64 last, packed_x_block *out) {
    const vf32 scale_lanes = chunk_scales(row, first, last);
    const float *scales = (const float *)&scale_lanes;
    ROLLED
    for (i64 start = first; start < last; start += STEP_K) {
        prefetch_input(row, start, STEP_K);
        const x_step step = quantize_step(row, start, scales);
        UNROLL
        for (int i = 0; i < STEP_SEGMENTS; i++) {
            const i64 k = start + i * SEGMENT_K;
            if (i * SEGMENT_K < SPAN_K || k < last)
                store_segment(row, &step, i, (i64)((u64)k % SPAN_K), scale_at(scales, k),
                              out + (u64)k / SPAN_K * MR);
        }
    }
}
