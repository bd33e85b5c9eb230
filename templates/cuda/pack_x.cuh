/* The PACK_X kernel gathers, scales and quantizes X, and writes it as the GEMM's B operand.
 *
 * A packed token is X_TERMS rows of PACKED_X_TYPE, each zero-padded to a multiple of BLOCK_K. For
 * tensor cores, quantized X stays as codes, followed by an f32 scale for each 32 along K. A thread
 * takes THREAD_K columns of PACK_X_BLOCK_M tokens. */

#define TO_INT8 1 /* values of X_QUANTIZATION */
#define TO_MINIFLOAT 2

constexpr int THREAD_K = 16;

struct Columns {
    int first_k;
    u32 gathered[THREAD_K]; /* their indices in X, if GATHERED */
};

INLINE Columns load_columns(const Launch &launch, int first_k) {
    Columns columns = {first_k, {}};
    UNROLL
    for (int i = 0; GATHERED && i < THREAD_K; i += 4)
        if (first_k + i < launch.k)
            load_words(launch.weights + launch.columns_at + sizeof(u32) * (first_k + i), 4,
                       columns.gathered + i);
    return columns;
}

/* Columns past K are zero. */
INLINE void load_x(const Launch &launch, u32 token, const Columns &columns,
                   float values[THREAD_K]) {
    const int first_k = columns.first_k;
    const u8 *x = launch.input + token * launch.input_stride * size_of(X_TYPE);
    const float *column_scales =
        (const float *)(launch.weights + launch.columns_at) + (GATHERED ? launch.k : 0);
    const uint4 *chunks = (const uint4 *)(x + (i64)first_k * size_of(X_TYPE));
    if (!GATHERED && first_k + THREAD_K <= launch.k && is_aligned(x, 16)) {
        UNROLL
        for (int i = 0; i < size_of(X_TYPE); i++) {
            const uint4 chunk = chunks[i];
            const u32 words[4] = {chunk.x, chunk.y, chunk.z, chunk.w};
            UNROLL
            for (int j = 0; j < 4; j++) {
                const float2 pair = widen_pair(X_TYPE, words[j]);
                if (X_TYPE == F32)
                    values[4 * i + j] = __uint_as_float(words[j]);
                else
                    values[8 * i + 2 * j] = pair.x, values[8 * i + 2 * j + 1] = pair.y;
            }
        }
    } else {
        UNROLL
        for (int i = 0, k = first_k; i < THREAD_K; i++, k++)
            values[i] =
                k < launch.k ? load_as_float(X_TYPE, x, GATHERED ? columns.gathered[i] : k) : 0;
    }
    UNROLL
    for (int i = 0; COLUMN_SCALED && i < THREAD_K; i++)
        values[i] = __fmul_rn(values[i], column_scales[min(first_k + i, launch.k - 1)]);
    UNROLL
    for (int i = 0; X_ROUNDS_TO_BF16 && i < THREAD_K; i += 2) {
        const float2 pair = widen_pair(BF16, narrow_pair(BF16, values[i], values[i + 1]));
        values[i] = pair.x, values[i + 1] = pair.y;
    }
}

/* The largest magnitude, as bits, so that a NaN compares above every number. */
INLINE u32 thread_amax(const float values[THREAD_K]) {
    u32 amax = 0;
    UNROLL
    for (int i = 0; i < THREAD_K; i++)
        amax = max(amax, __float_as_uint(values[i]) & 0x7fffffff);
    return amax;
}

INLINE u32 warp_amax(u32 amax, int lanes) {
    UNROLL
    for (int distance = 1; distance < lanes; distance *= 2)
        amax = max(amax, __shfl_xor_sync(FULL_MASK, amax, distance));
    return amax;
}

INLINE u32 token_amax(const Launch &launch, u32 token) {
    u32 amax = 0,
        *warp_amaxes = (u32 *)shared_memory + token % PACK_X_BLOCK_M * PACK_X_THREADS / 32;
    NO_UNROLL
    for (int first_k = threadIdx.x * THREAD_K; first_k < launch.k;
         first_k += PACK_X_THREADS * THREAD_K) {
        float values[THREAD_K];
        load_x(launch, token, load_columns(launch, first_k), values);
        amax = max(amax, thread_amax(values));
    }
    amax = warp_amax(amax, 32);
    if (lane_id() == 0)
        warp_amaxes[threadIdx.x / 32] = amax;
    __syncthreads();
    return warp_amax(warp_amaxes[lane_id() % (PACK_X_THREADS / 32)], PACK_X_THREADS / 32);
}

/* NaN if the block holds a NaN or an infinity. */
INLINE float block_scale(u32 amax_bits) {
    const float amax = __uint_as_float(amax_bits);
    if (amax_bits >= 0x7f800000)
        return __uint_as_float(0x7fc00000);
    return X_POW2_SCALES ? fmaxf(binade(amax) / binade(X_MAX), 0x1p-126f) : amax / X_MAX;
}

INLINE float quantize(float value, float scale) {
    const float scaled = scale > 0 ? fminf(fmaxf(value / scale, -X_MAX), X_MAX) : 0;
    /* Adding this makes an f32's last place one step between codes, and so rounds to a code. */
    const float magic = X_QUANTIZATION == TO_INT8 ? ROUNDING_MAGIC
                                                  : fmaxf(binade(scaled), X_MIN_NORMAL) *
                                                        (ROUNDING_MAGIC / (1 << X_MANTISSA_BITS));
    return __fadd_rn(scaled, magic) - magic;
}

INLINE u32 narrow_8bit_pair(float first, float second) {
    if (PACKED_X_TYPE != S8)
        return narrow_fp8_pair(PACKED_X_TYPE, first, second);
    return __byte_perm(__float_as_uint(first + ROUNDING_MAGIC),
                       __float_as_uint(second + ROUNDING_MAGIC), 0x40);
}

INLINE void store_packed(const Launch &launch, u8 *token, int first_k,
                         const float values[THREAD_K]) {
    constexpr int word_count = THREAD_K * size_of(PACKED_X_TYPE) / 4;
    u32 words[word_count][X_TERMS];
    UNROLL
    for (int i = 0; i < word_count; i++) {
        if (PACKED_X_TYPE == F32)
            words[i][0] = __float_as_uint(values[i]);
        else if (size_of(PACKED_X_TYPE) == 2)
            split_pair<X_TERMS>(PACKED_X_TYPE, {values[2 * i], values[2 * i + 1]}, words[i]);
        else /* in a quad's order; see operands/8bit.cuh */
            words[i][0] =
                __byte_perm(narrow_8bit_pair(values[2 * i], values[2 * i + 8]),
                            narrow_8bit_pair(values[2 * i + 1], values[2 * i + 9]), 0x5410);
    }
    UNROLL
    for (int term = 0; term < X_TERMS; term++) {
        uint4 *out =
            (uint4 *)(token + ((i64)term * padded_k(launch) + first_k) * size_of(PACKED_X_TYPE));
        UNROLL
        for (int i = 0; i < word_count; i += 4)
            out[i / 4] = {words[i][term], words[i + 1][term], words[i + 2][term],
                          words[i + 3][term]};
    }
}

INLINE void quantize_and_store(const Launch &launch, u32 token, int first_k,
                               float values[THREAD_K]) {
    u8 *out = launch.output + token * launch.output_stride * size_of(PACKED_X_TYPE);
    float scale = 1;
    if (X_QUANTIZATION) {
        scale = block_scale(X_BLOCK_K ? warp_amax(thread_amax(values), X_BLOCK_K / THREAD_K)
                                      : token_amax(launch, token));
        UNROLL
        for (int i = 0; i < THREAD_K; i++)
            values[i] = quantize(values[i], scale) * (PACKED_X_TYPE == F32 ? scale : 1);
    }
    if (first_k >= padded_k(launch))
        return;
    store_packed(launch, out, first_k, values);
    if (X_QUANTIZATION && PACKED_X_TYPE != F32 && first_k % 32 == 0)
        ((float *)(out + x_scales_at(launch)))[first_k / 32] = scale;
}

/* All tokens' loads are issued before any is used, so a second token adds no latency. */
KERNEL void __launch_bounds__(PACK_X_THREADS) PACK_X(const Launch launch) {
    const u32 m = (u32)launch.m, m_tiles = (m - 1) / PACK_X_BLOCK_M + 1;
    const u32 first_token = blockIdx.x % m_tiles * PACK_X_BLOCK_M;
    const Columns columns =
        load_columns(launch, THREAD_K * (blockIdx.x / m_tiles * PACK_X_THREADS + threadIdx.x));
    take_over_from_earlier_grid();
    float values[PACK_X_BLOCK_M][THREAD_K];
    UNROLL
    for (u32 i = 0; i < PACK_X_BLOCK_M; i++)
        load_x(launch, i ? min(first_token + i, m - 1) : first_token, columns, values[i]);
    UNROLL
    for (u32 i = 0; i < PACK_X_BLOCK_M; i++)
        if (i == 0 || first_token + i < m)
            quantize_and_store(launch, first_token + i, columns.first_k, values[i]);
}
