/* The GEMM kernel on cooperative matrices, named `matrix` in reports. Each subgroup computes a
 * subtile, as a warp does in CUDA. The runtime sets MMA_M, MMA_N and MMA_K to a shape that the
 * device lists, in which the first two divide 16 and the last divides BLOCK_K.
 *
 * Vulkan does not say which thread holds which element. So scales are loaded as matrices too,
 * broadcast by a stride of zero, and accumulators reach the epilogue through shared memory. */

#define MatrixX coopmat<OPERAND_TYPE, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define MatrixW coopmat<OPERAND_TYPE, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define AccumulatorOf(type) coopmat<type, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>
#define Accumulator AccumulatorOf(float)
#define PartialSums AccumulatorOf(ACCUMULATOR_TYPE)
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

const uint SUBTILES = SUBTILES_N * SUBTILES_M;
const uint MMAS_N = 4 * SUBTILE_N_VECS / MMA_N;
const uint MMAS_M = SUBTILE_M / MMA_M;
const uint MMAS_K = BLOCK_K / MMA_K;
const bool SCALES_IN_MAINLOOP = GROUP_K != 0 || PACKED_X_IS_QUANTIZED != 0;

/* The pitch keeps 16-byte alignment, which coopMatLoad needs, and its padding avoids bank
 * conflicts. */
const uint PITCH = BLOCK_K_FRAGS + 4 / PACKED_X_SIZE;
shared XFragment shared_weights[4 * BLOCK_N_VECS * PITCH];
shared XFragment shared_x[BLOCK_M * PITCH];
shared float shared_scales[4 * BLOCK_N_VECS];
shared float shared_x_scales[BLOCK_M];
shared float shared_accumulators[SUBTILES * MMA_M * MMA_N];

Accumulator accumulators[MMAS_N][MMAS_M];

void store_shared_w(uint n_vec, uint k_frag, WFragment weights) {
    UNROLL
    for (uint channel = 0; channel < 4; channel++)
        shared_weights[(4 * n_vec + channel) * PITCH + k_frag] = channel_of(weights, channel);
}

void store_shared_scaling(uint n_vec, Scaling scaling) {
    UNROLL
    for (uint channel = 0; channel < 4; channel++)
        shared_scales[4 * n_vec + channel] = scaling.scale[channel] * INT8_SCALE;
}

void store_shared_x(uint token, uint k_frag, XFragment x) {
    shared_x[token * PITCH + k_frag] = x;
}

void store_shared_x_scale(uint token, float scale) {
    shared_x_scales[token] = scale;
}

/* Where a subtile's matrices begin in the workgroup's tile. */
uint subtile_channel(uint subtile, uint mma_n) {
    return subtile % SUBTILES_N * 4 * SUBTILE_N_VECS + mma_n * MMA_N;
}

uint subtile_token(uint subtile, uint mma_m) {
    return subtile / SUBTILES_N * SUBTILE_M + mma_m * MMA_M;
}

Accumulator scaled(PartialSums partial, uint channel, uint token) {
    Accumulator result = Accumulator(partial), scales;
    coopMatLoad(scales, shared_scales, channel, 0, ROW_MAJOR);
    result = result * scales;
    if (PACKED_X_IS_QUANTIZED == 0)
        return result;
    coopMatLoad(scales, shared_x_scales, token, 0, COLUMN_MAJOR);
    return result * scales;
}

void multiply_k_tile() {
    const uint subtile = gl_SubgroupID;
    MatrixX x[MMAS_M][MMAS_K];
    UNROLL
    for (uint mma_m = 0; mma_m < MMAS_M; mma_m++) {
        UNROLL
        for (uint mma_k = 0; mma_k < MMAS_K; mma_k++)
            coopMatLoad(x[mma_m][mma_k], shared_x,
                        subtile_token(subtile, mma_m) * PITCH + mma_k * MMA_K / 4, PITCH,
                        ROW_MAJOR);
    }
    UNROLL
    for (uint mma_n = 0; mma_n < MMAS_N; mma_n++) {
        const uint channel = subtile_channel(subtile, mma_n);
        MatrixW weights[MMAS_K];
        UNROLL
        for (uint mma_k = 0; mma_k < MMAS_K; mma_k++)
            coopMatLoad(weights[mma_k], shared_weights, channel * PITCH + mma_k * MMA_K / 4, PITCH,
                        COLUMN_MAJOR);
        UNROLL
        for (uint mma_m = 0; mma_m < MMAS_M; mma_m++) {
            PartialSums partial = PartialSums(0);
            if (!SCALES_IN_MAINLOOP)
                partial = PartialSums(accumulators[mma_n][mma_m]);
            UNROLL
            for (uint mma_k = 0; mma_k < MMAS_K; mma_k++)
                partial = coopMatMulAdd(x[mma_m][mma_k], weights[mma_k], partial);
            if (SCALES_IN_MAINLOOP)
                accumulators[mma_n][mma_m] +=
                    scaled(partial, channel, subtile_token(subtile, mma_m));
            else
                accumulators[mma_n][mma_m] = Accumulator(partial);
        }
    }
}

/* Stores the one matrix that each subgroup has left in shared memory. */
void store_shared_accumulators(uint mma_n, uint mma_m) {
    const uint n_vecs = MMA_N / 4;
    NO_UNROLL
    for (uint i = gl_LocalInvocationID.x; i < SUBTILES * MMA_M * n_vecs; i += gl_WorkGroupSize.x) {
        const uint subtile = i / n_vecs / MMA_M;
        const uint channel = subtile_channel(subtile, mma_n) + 4 * (i % n_vecs);
        const uint token = subtile_token(subtile, mma_m) + i / n_vecs % MMA_M;
        vec4 values = vec4(shared_accumulators[4 * i], shared_accumulators[4 * i + 1],
                           shared_accumulators[4 * i + 2], shared_accumulators[4 * i + 3]);
        if (!SCALES_IN_MAINLOOP)
            values *= load_scaling(channel_vec_at(channel / 4), 0).scale;
        store_accumulators(first_token() + token, first_channel() + channel, values);
    }
}

void main() {
    const uint count = MMAS_N * MMAS_M;
    UNROLL
    for (uint i = 0; i < count; i++)
        accumulators[i / MMAS_M][i % MMAS_M] = Accumulator(0);
    mainloop();

    /* This keeps one copy of the epilogue's code, and never indexes the accumulators
     * dynamically. */
    NO_UNROLL
    for (uint stored = 0; stored < count; stored++) {
        UNROLL
        for (uint i = 0; i < count; i++)
            if (i == stored)
                coopMatStore(accumulators[i / MMAS_M][i % MMAS_M], shared_accumulators,
                             gl_SubgroupID * MMA_M * MMA_N, MMA_N, ROW_MAJOR);
        barrier();
        store_shared_accumulators(stored / MMAS_M, stored % MMAS_M);
        barrier();
    }
}
