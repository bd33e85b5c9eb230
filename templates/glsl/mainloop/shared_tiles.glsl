/* The mainloop of simt.glsl and coopmat.glsl. For each k-tile, BLOCK_K deep, the workgroup
 * dequantizes W into shared memory, copies X beside it, and multiplies. Those files define the
 * shared layout and the product, through the functions declared here. */

const uint SUBTILES_N = BLOCK_N_VECS / SUBTILE_N_VECS;
const uint SUBTILES_M = BLOCK_M / SUBTILE_M;

void store_shared_w(uint n_vec, uint k_frag, WFragment weights);
void store_shared_scaling(uint n_vec, Scaling scaling);
void store_shared_x(uint token, uint k_frag, XFragment x);
void store_shared_x_scale(uint token, float scale);
void multiply_k_tile();

uint first_token() {
    return gl_WorkGroupID.y * BLOCK_M;
}

/* Neighbouring threads read neighbouring channel vectors. Each takes two fragments, which in most
 * formats share a line or a quad. */
void stage_weights(uint k, uint item) {
    const ChannelVec n_vec = channel_vec_at(item % BLOCK_N_VECS);
    const CodeBlock code_block = open_code_block(n_vec, k / CODE_BLOCK_K);
    const Scaling scaling = load_scaling(n_vec, k);
    const uint pair = item / BLOCK_N_VECS, pair_in_block = k % CODE_BLOCK_K / 8 + pair;
    store_shared_w(n_vec.index, 2 * pair,
                   dequantize_fragment(code_block, 2 * pair_in_block, scaling));
    store_shared_w(n_vec.index, 2 * pair + 1,
                   dequantize_fragment(code_block, 2 * pair_in_block + 1, scaling));
    if (pair == 0)
        store_shared_scaling(n_vec.index, scaling);
}

/* Neighbouring threads read along K. */
void stage_x(uint k, uint item) {
    const uint token = item / BLOCK_K_FRAGS, k_frag = item % BLOCK_K_FRAGS;
    store_shared_x(token, k_frag, load_x_fragment(first_token() + token, k / 4 + k_frag));
    if (PACKED_X_IS_QUANTIZED != 0 && k_frag == 0)
        store_shared_x_scale(token, load_x_scale(first_token() + token, k));
}

/* All threads have the same trip count, so a driver can unroll the loops and overlap the loads. */
void stage_k_tile(uint k) {
    const uint w_items = BLOCK_N_VECS * BLOCK_K_FRAGS / 2, x_items = BLOCK_M * BLOCK_K_FRAGS;
    const uint thread = gl_LocalInvocationID.x, threads = gl_WorkGroupSize.x;
    for (uint first = 0; first < w_items; first += threads)
        if (w_items % threads == 0 || first + thread < w_items)
            stage_weights(k, first + thread);
    for (uint first = 0; first < x_items; first += threads)
        if (x_items % threads == 0 || first + thread < x_items)
            stage_x(k, first + thread);
}

void mainloop() {
    fill_shared_lut();
    const uvec2 range = split_k_range() * CODE_BLOCK_K;
    for (uint k = range.x; k < range.y; k += BLOCK_K) {
        stage_k_tile(k);
        barrier();
        multiply_k_tile();
        barrier();
    }
}
