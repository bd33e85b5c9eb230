/* The GEMM kernel in register tiles (SIMT), named `registers` in reports. Each thread computes a
 * subtile of SUBTILE_M tokens by SUBTILE_N_VECS channel vectors. Subtiles are interleaved, so that
 * neighbouring threads read successive weights from shared memory, share their X, and store
 * successive channels of Y. */

shared WFragmentPart shared_weights[BLOCK_K_FRAGS][W_FRAGMENT_PARTS][BLOCK_N_VECS];
/* A token's fragments are stored together, and the 16 bytes of padding put them in different
 * banks. */
shared XFragment shared_x[BLOCK_K_FRAGS][BLOCK_M + 4 / W_FRAGMENT_PARTS];

const uint ACCUMULATORS = SUBTILE_M * SUBTILE_N_VECS;
vec4 accumulators[ACCUMULATORS];
PartialSums partials[ACCUMULATORS];

void store_shared_w(uint n_vec, uint k_frag, WFragment weights) {
    UNROLL
    for (uint i = 0; i < W_FRAGMENT_PARTS; i++)
        shared_weights[k_frag][i][n_vec] = weights[i];
}

void store_shared_x(uint token, uint k_frag, XFragment x) {
    shared_x[k_frag][token] = x;
}

/* Only quantized X leaves scales to be applied to the sums. Unused shared variables take no
 * room. */
shared vec4 shared_scales[BLOCK_N_VECS];
shared uvec4 shared_offsets[BLOCK_N_VECS];
shared float shared_x_scales[BLOCK_M];

void store_shared_scaling(uint n_vec, Scaling scaling) {
    if (PACKED_X_IS_QUANTIZED == 0)
        return;
    shared_scales[n_vec] = scaling.scale;
    if (OFFSETS != 0)
        shared_offsets[n_vec] =
            OFFSETS == ZERO_POINTS ? scaling.zero : floatBitsToUint(scaling.offset);
}

void store_shared_x_scale(uint token, float scale) {
    shared_x_scales[token] = scale;
}

Scaling load_shared_scaling(uint n_vec) {
    Scaling scaling = Scaling(vec4(1), vec4(0), uvec4(ZERO_CODE));
    if (PACKED_X_IS_QUANTIZED == 0)
        return scaling;
    scaling.scale = shared_scales[n_vec];
    if (OFFSETS == ZERO_POINTS)
        scaling.zero = shared_offsets[n_vec];
    if (OFFSETS == FLOAT_OFFSETS)
        scaling.offset = uintBitsToFloat(shared_offsets[n_vec]);
    return scaling;
}

uint subtile_n_vec(uint i) {
    return i * SUBTILES_N + gl_LocalInvocationID.x % SUBTILES_N;
}

/* With one subtile along M, the compiler sees that all threads read the same X. */
uint subtile_token(uint i) {
    return SUBTILES_M == 1 ? i : i * SUBTILES_M + gl_LocalInvocationID.x / SUBTILES_N;
}

void multiply_fragments(uint k_frag) {
    WFragment weights[SUBTILE_N_VECS];
    UNROLL
    for (uint n_vec = 0; n_vec < SUBTILE_N_VECS; n_vec++) {
        UNROLL
        for (uint i = 0; i < W_FRAGMENT_PARTS; i++)
            weights[n_vec][i] = shared_weights[k_frag][i][subtile_n_vec(n_vec)];
    }
    UNROLL
    for (uint token = 0; token < SUBTILE_M; token++) {
        const XFragment x = shared_x[k_frag][subtile_token(token)];
        UNROLL
        for (uint n_vec = 0; n_vec < SUBTILE_N_VECS; n_vec++)
            multiply_add(partials[token * SUBTILE_N_VECS + n_vec], weights[n_vec], x);
    }
}

void multiply_k_tile() {
    UNROLL
    for (uint i = 0; i < ACCUMULATORS; i++)
        partials[i] = begin_partial_sums(accumulators[i]);
    NO_UNROLL
    for (uint k_frag = 0; k_frag < BLOCK_K_FRAGS; k_frag++)
        multiply_fragments(k_frag);

    Scaling scalings[SUBTILE_N_VECS];
    UNROLL
    for (uint n_vec = 0; n_vec < SUBTILE_N_VECS; n_vec++)
        scalings[n_vec] = load_shared_scaling(subtile_n_vec(n_vec));
    UNROLL
    for (uint token = 0; token < SUBTILE_M; token++) {
        const float x_scale =
            PACKED_X_IS_QUANTIZED == 0 ? 1 : shared_x_scales[subtile_token(token)];
        UNROLL
        for (uint n_vec = 0; n_vec < SUBTILE_N_VECS; n_vec++) {
            const uint i = token * SUBTILE_N_VECS + n_vec;
            accumulators[i] =
                accumulate_partial_sums(accumulators[i], partials[i], scalings[n_vec], x_scale);
        }
    }
}

void main() {
    UNROLL
    for (uint i = 0; i < ACCUMULATORS; i++)
        accumulators[i] = vec4(0);
    mainloop();

    /* The epilogue is long, so there is one copy of it, and the accumulators shift down to feed it.
     * A dynamic index would force them out of registers. */
    NO_UNROLL
    for (uint i = 0; i < ACCUMULATORS; i++) {
        store_accumulators(first_token() + subtile_token(i / SUBTILE_N_VECS),
                           first_channel() + 4 * subtile_n_vec(i % SUBTILE_N_VECS),
                           accumulators[0]);
        UNROLL
        for (uint j = 1; j < ACCUMULATORS; j++)
            accumulators[j - 1] = accumulators[j];
    }
}
