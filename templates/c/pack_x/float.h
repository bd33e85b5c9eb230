/* Prepares X as f32, after rounding it to int8 or to a small float if the activations ask that. */

typedef struct {
    float values[SPAN_COLS];
} record;

/* A span can be as short as eight columns, so a vector may be stored as two pieces. */
#define PIECE_COLS (LANES < 8 ? LANES : 8)

#define X_IS_INT8 (X_QUANTIZATION == 1)
#define X_IS_MINIFLOAT (X_QUANTIZATION == 2)

#if X_IS_MINIFLOAT
INLINE vi32 binade(vf32 values) {
    return (vi32)values & 0x7f800000;
}

INLINE vf32 block_scale(vf32 peak) {
    if (!X_POW2_SCALES)
        return peak / X_MAX;
    const vf32 scale = (vf32)binade(peak) / (vf32)binade(splat(X_MAX));
    return (vf32)max_ints((vi32)scale, (vi32)splat(0x1p-126f)) + (peak - peak); /* keeps a NaN */
}

/* values / scale, within +-limit; zero where the scale is zero or NaN. */
INLINE vf32 divide_and_clamp(vf32 values, vf32 scale, float limit) {
    const vf32 quotient = values / scale;
    const vi32 magnitude = min_ints(magnitude_bits(quotient), (vi32)splat(limit));
    return (vf32)((magnitude | ((vi32)quotient & ~0x7fffffff)) & (scale > 0));
}

INLINE vf32 round_input(vf32 values, vf32 scale) {
    const vf32 scaled = divide_and_clamp(values, scale, X_MAX);
    const vf32 step =
        (vf32)max_ints(binade(scaled), (vi32)splat(X_MIN_NORMAL)) / (1 << X_MANTISSA_BITS);
    return ((scaled / step + ROUNDER) - ROUNDER) * step * scale;
}
#else
INLINE vf32 block_scale(vf32 peak) {
    return peak / 127;
}

INLINE vf32 round_input(vf32 values, vf32 scale) {
    return X_IS_INT8 ? to_floats(round_to_int8(values, scale)) * scale : values;
}
#endif

/* In every lane. */
INLINE vf32 block_peak(input_row row, i64 first, i64 last) {
    vi32 peak = lane_peaks(row, first, last);
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        peak = max_ints(peak, swap_lanes(peak, distance));
    return peak_from_bits(peak);
}

#define CHUNK_COLS X_SCALE_COLS

/* `out` is the row's first record. */
INLINE void prepare_chunk(input_row row, i64 first, i64 last, record *out) {
    const vf32 scale = X_QUANTIZATION ? block_scale(block_peak(row, first, last)) : splat(1);
    ROLLED
    for (i64 col = first; col < last; col += LANES) {
        const vf32 values = round_input(load_input(row, col), scale);
        UNROLL
        for (int piece = 0; piece < LANES; piece += PIECE_COLS) {
            const i64 start = col + piece;
            if (piece == 0 || start < last)
                __builtin_memcpy(out[start / SPAN_COLS * TILE_ROWS].values + start % SPAN_COLS,
                                 (const float *)&values + piece, PIECE_COLS * sizeof(float));
        }
    }
}
