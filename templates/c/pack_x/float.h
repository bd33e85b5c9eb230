/* Packs X as f32, bf16 or int16, for the microkernel of that type. If the activations are of a
 * narrower type, X is first quantized to that and dequantized again. */

#if BF16_DOT || INT16_DOT
typedef u16 packed_x_value;
#else
typedef float packed_x_value;
#endif

typedef struct {
    packed_x_value values[SPAN_K];
#if INT16_DOT
    float scale;
#endif
} packed_x_block;

/* A span can be as short as 8, so a vector may be stored as two pieces. */
#define PIECE_K (LANES < 8 ? LANES : 8)

#define X_IS_INT8 (X_QUANTIZATION == 1)
#define X_IS_MINIFLOAT (X_QUANTIZATION == 2)
#define X_IS_INT16 (X_QUANTIZATION == 4)

#if X_IS_MINIFLOAT || X_IS_INT16
INLINE vi32 binade(vf32 values) {
    return (vi32)values & 0x7f800000;
}

INLINE vf32 block_scale(vf32 amax) {
    if (!X_POW2_SCALES)
        return amax / X_MAX;
    const vf32 scale = (vf32)binade(amax) / (vf32)binade(splat(X_MAX));
    return (vf32)max_ints((vi32)scale, (vi32)splat(0x1p-126f)) + (amax - amax); /* keeps a NaN */
}

#else
INLINE vf32 block_scale(vf32 amax) {
    return amax / 127;
}
#endif

#if X_IS_MINIFLOAT
/* values / scale, within +-limit; zero where the scale is zero or NaN. */
INLINE vf32 divide_and_clamp(vf32 values, vf32 scale, float limit) {
    const vf32 quotient = values / scale;
    const vi32 magnitude = min_ints(magnitude_bits(quotient), (vi32)splat(limit));
    return (vf32)((magnitude | ((vi32)quotient & ~0x7fffffff)) & (scale > 0));
}

INLINE vf32 fake_quantize(vf32 values, vf32 scale) {
    const vf32 scaled = divide_and_clamp(values, scale, X_MAX);
    const vf32 step =
        (vf32)max_ints(binade(scaled), (vi32)splat(X_MIN_NORMAL)) / (1 << X_MANTISSA_BITS);
    return ((scaled / step + MAGIC_BIAS) - MAGIC_BIAS) * step * scale;
}
#else
INLINE vi32 quantize_to_integers(vf32 values, vf32 scale) {
    return round_and_clamp(values / scale, -(i32)X_MAX, (i32)X_MAX);
}

INLINE vf32 fake_quantize(vf32 values, vf32 scale) {
    if (X_ROUNDS_TO_BF16)
        return (vf32)((vu32)round_to_bf16(values) << 16);
    return X_IS_INT8 || X_IS_INT16 ? to_floats(quantize_to_integers(values, scale)) * scale
                                   : values;
}
#endif

/* The result is in every lane. */
INLINE vf32 block_amax(x_row row, i64 first, i64 last) {
    vi32 amax = {0};
    for (i64 k = first; k < last; k += LANES)
        amax = max_ints(amax, magnitude_bits(load_input(row, k, 0)));
    return amax_from_bits(max_of_lanes(amax));
}

#define CHUNK_K X_SCALE_K

/* `out` is the token's first block. */
INLINE void pack_chunk(x_row row, i64 first, i64 last, packed_x_block *out) {
    const vf32 scale = X_QUANTIZATION ? block_scale(block_amax(row, first, last)) : splat(1);
#if INT16_DOT
    out[first / SPAN_K * MR].scale = scale[0];
#endif
    ROLLED
    for (i64 k = first; k < last; k += LANES) {
        const vf32 input = load_input(row, k, 0);
#if INT16_DOT
        const lane_halves values =
            __builtin_convertvector(quantize_to_integers(input, scale), lane_halves);
#elif BF16_DOT
        const lane_halves values =
            __builtin_convertvector((vu32)fake_quantize(input, scale) >> 16, lane_halves);
#else
        const vf32 values = fake_quantize(input, scale);
#endif
        UNROLL
        for (int piece = 0; piece < LANES; piece += PIECE_K) {
            const i64 start = k + piece;
            if (piece == 0 || start < last)
                __builtin_memcpy(out[start / SPAN_K * MR].values + start % SPAN_K,
                                 (const packed_x_value *)&values + piece,
                                 PIECE_K * sizeof(packed_x_value));
        }
    }
}
