/* PREPARE gathers, scales and rounds X, and writes it as MULTIPLY's operands.
 *
 * A prepared token is INPUT_TERMS rows of INPUT_TYPE, each padded with zeros to whole slabs. For
 * matrix instructions, rounded X is left as codes, and a scale for each 32 columns follows. A
 * thread takes a run of 16 columns, and a task PREPARE_THREADS runs of PREPARE_TOKENS tokens. */

#define TO_INT8 1 /* values of X_QUANTIZATION */
#define TO_MINIFLOAT 2

constexpr int RUN = 16;

struct Run {
    int first;
    u32 gathered[RUN]; /* the columns of X that it takes */
};

INLINE Run run_from(const Launch &launch, int first) {
    Run run = {first, {}};
    UNROLL
    for (int i = 0; GATHERED && i < RUN; i += 4)
        if (first + i < launch.cols)
            load_words(launch.weights + launch.columns_at + sizeof(u32) * (first + i), 4,
                       run.gathered + i);
    return run;
}

/* Columns past the last are zero. */
INLINE void load_run(const Launch &launch, u32 token, const Run &run, float values[RUN]) {
    const int first = run.first;
    const u8 *x = launch.input + token * launch.input_stride * size_of(X_TYPE);
    const float *column_scales =
        (const float *)(launch.weights + launch.columns_at) + (GATHERED ? launch.cols : 0);
    const uint4 *pieces = (const uint4 *)(x + (i64)first * size_of(X_TYPE));
    if (!GATHERED && first + RUN <= launch.cols && is_aligned(x, 16)) {
        UNROLL
        for (int i = 0; i < size_of(X_TYPE); i++) {
            const uint4 piece = pieces[i];
            const u32 words[4] = {piece.x, piece.y, piece.z, piece.w};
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
        for (int i = 0, col = first; i < RUN; i++, col++)
            values[i] =
                col < launch.cols ? load_as_float(X_TYPE, x, GATHERED ? run.gathered[i] : col) : 0;
    }
    UNROLL
    for (int i = 0; COLUMN_SCALED && i < RUN; i++)
        values[i] = __fmul_rn(values[i], column_scales[min(first + i, launch.cols - 1)]);
}

/* As bits, among which a NaN is larger than any number. */
INLINE u32 run_peak(const float values[RUN]) {
    u32 peak = 0;
    UNROLL
    for (int i = 0; i < RUN; i++)
        peak = max(peak, __float_as_uint(values[i]) & 0x7fffffff);
    return peak;
}

INLINE u32 peak_of_lanes(u32 peak, int lanes) {
    UNROLL
    for (int distance = 1; distance < lanes; distance *= 2)
        peak = max(peak, __shfl_xor_sync(ALL_LANES, peak, distance));
    return peak;
}

INLINE u32 token_peak(const Launch &launch, u32 token) {
    u32 peak = 0, *of_warps = (u32 *)shared_memory + token % PREPARE_TOKENS * PREPARE_THREADS / 32;
    ROLLED
    for (int first = threadIdx.x * RUN; first < launch.cols; first += PREPARE_THREADS * RUN) {
        float values[RUN];
        load_run(launch, token, run_from(launch, first), values);
        peak = max(peak, run_peak(values));
    }
    peak = peak_of_lanes(peak, 32);
    if (lane() == 0)
        of_warps[threadIdx.x / 32] = peak;
    __syncthreads();
    return peak_of_lanes(of_warps[lane() % (PREPARE_THREADS / 32)], PREPARE_THREADS / 32);
}

/* NaN if the block holds a NaN or an infinity. */
INLINE float block_scale(u32 peak_bits) {
    const float peak = __uint_as_float(peak_bits);
    if (peak_bits >= 0x7f800000)
        return __uint_as_float(0x7fc00000);
    return X_POW2_SCALES ? fmaxf(binade(peak) / binade(X_MAX), 0x1p-126f) : peak / X_MAX;
}

INLINE float code_value(float value, float scale) {
    const float scaled = scale > 0 ? fminf(fmaxf(value / scale, -X_MAX), X_MAX) : 0;
    /* Beside this number, an f32's last place is worth one step between codes. */
    const float ballast = X_QUANTIZATION == TO_INT8 ? ROUNDER
                                                : fmaxf(binade(scaled), X_MIN_NORMAL) *
                                                      (ROUNDER / (1 << X_MANTISSA_BITS));
    return __fadd_rn(scaled, ballast) - ballast;
}

INLINE u32 two_bytes(float first, float second) {
    if (INPUT_TYPE != S8)
        return fp8_pair_of(INPUT_TYPE, first, second);
    return __byte_perm(__float_as_uint(first + ROUNDER), __float_as_uint(second + ROUNDER), 0x40);
}

INLINE void store_run(const Launch &launch, u8 *token, int first, const float values[RUN]) {
    constexpr int word_count = RUN * size_of(INPUT_TYPE) / 4;
    u32 words[word_count][INPUT_TERMS];
    UNROLL
    for (int i = 0; i < word_count; i++) {
        if (INPUT_TYPE == F32)
            words[i][0] = __float_as_uint(values[i]);
        else if (size_of(INPUT_TYPE) == 2)
            split_pair<INPUT_TERMS>(INPUT_TYPE, {values[2 * i], values[2 * i + 1]}, words[i]);
        else /* in the order of a quad */
            words[i][0] = __byte_perm(two_bytes(values[2 * i], values[2 * i + 8]),
                                      two_bytes(values[2 * i + 1], values[2 * i + 9]), 0x5410);
    }
    UNROLL
    for (int term = 0; term < INPUT_TERMS; term++) {
        uint4 *out =
            (uint4 *)(token + ((i64)term * padded_cols(launch) + first) * size_of(INPUT_TYPE));
        UNROLL
        for (int i = 0; i < word_count; i += 4)
            out[i / 4] = {words[i][term], words[i + 1][term], words[i + 2][term],
                          words[i + 3][term]};
    }
}

INLINE void finish_run(const Launch &launch, u32 token, int first, float values[RUN]) {
    u8 *out = launch.output + token * launch.output_stride * size_of(INPUT_TYPE);
    float scale = 1;
    if (X_QUANTIZATION) {
        scale = block_scale(X_BLOCK_K ? peak_of_lanes(run_peak(values), X_BLOCK_K / RUN)
                                    : token_peak(launch, token));
        UNROLL
        for (int i = 0; i < RUN; i++)
            values[i] = code_value(values[i], scale) * (INPUT_TYPE == F32 ? scale : 1);
    }
    if (first >= padded_cols(launch))
        return;
    store_run(launch, out, first, values);
    if (X_QUANTIZATION && INPUT_TYPE != F32 && first % 32 == 0)
        ((float *)(out + input_scales_at(launch)))[first / 32] = scale;
}

/* Every token's loads start before any is used, so a second adds no wait. */
KERNEL void __launch_bounds__(PREPARE_THREADS) PREPARE(const Launch launch) {
    const u32 tokens = (u32)launch.tokens, token_tasks = (tokens - 1) / PREPARE_TOKENS + 1;
    const u32 first_token = blockIdx.x % token_tasks * PREPARE_TOKENS;
    const Run run =
        run_from(launch, RUN * (blockIdx.x / token_tasks * PREPARE_THREADS + threadIdx.x));
    float values[PREPARE_TOKENS][RUN];
    UNROLL
    for (u32 i = 0; i < PREPARE_TOKENS; i++)
        load_run(launch, i ? min(first_token + i, tokens - 1) : first_token, run, values[i]);
    UNROLL
    for (u32 i = 0; i < PREPARE_TOKENS; i++)
        if (i == 0 || first_token + i < tokens)
            finish_run(launch, first_token + i, run.first, values[i]);
}
