/* The GEMV kernel for small M, named `stream` in reports. It is bound by memory bandwidth, so
 * weights go straight to registers and are used once. A thread has one channel vector and one slice
 * of sliced-K: every SLICE_K-th code block. Neighbouring threads read neighbouring channel vectors,
 * then the next code block. */

const uint SLICE_K = gl_WorkGroupSize.x / BLOCK_N_VECS;

/* A cluster is the threads whose accumulators are added by shuffles, with no shared memory. Its
 * first slice holds the result. */
#if USES_SHUFFLES
const uint CLUSTER_THREADS = SUBGROUP_SIZE > BLOCK_N_VECS ? SUBGROUP_SIZE : BLOCK_N_VECS;

/* Subgroups are full, but nothing says which local indices each has. */
uint thread_index() {
    return gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID;
}

vec4 cluster_sum(vec4 accumulators) {
    UNROLL
    for (uint distance = BLOCK_N_VECS; distance < CLUSTER_THREADS; distance *= 2)
        accumulators += subgroupShuffleXor(accumulators, distance);
    return accumulators;
}
#else
const uint CLUSTER_THREADS = BLOCK_N_VECS;

uint thread_index() {
    return gl_LocalInvocationID.x;
}

vec4 cluster_sum(vec4 accumulators) {
    return accumulators;
}
#endif

const uint CLUSTERS = gl_WorkGroupSize.x / CLUSTER_THREADS;
shared vec4 cluster_sums[CLUSTERS][BLOCK_M * BLOCK_N_VECS];

vec4 accumulators[BLOCK_M];

uint first_token() {
    return gl_WorkGroupID.y * BLOCK_M;
}

void multiply_k_tile(CodeBlock code_block, uint first_k_frag, uint k, Scaling scaling) {
    PartialSums partials[BLOCK_M];
    UNROLL
    for (uint token = 0; token < BLOCK_M; token++)
        partials[token] = begin_partial_sums(accumulators[token]);
    UNROLL
    for (uint i = 0; i < BLOCK_K_FRAGS; i++) {
        const WFragment weights = dequantize_fragment(code_block, first_k_frag + i, scaling);
        UNROLL
        for (uint token = 0; token < BLOCK_M; token++)
            multiply_add(partials[token], weights,
                         load_x_fragment(first_token() + token, k / 4 + i));
    }
    UNROLL
    for (uint token = 0; token < BLOCK_M; token++)
        accumulators[token] = accumulate_partial_sums(accumulators[token], partials[token], scaling,
                                                      load_x_scale(first_token() + token, k));
}

void mainloop(ChannelVec n_vec, uint slice) {
    Scaling scaling = load_scaling(n_vec, 0);
    const uvec2 range = split_k_range();
    for (uint index = range.x + slice; index < range.y; index += SLICE_K) {
        const CodeBlock code_block = open_code_block(n_vec, index);
        UNROLL
        for (uint k_frag = 0; k_frag < CODE_BLOCK_FRAGS; k_frag += BLOCK_K_FRAGS) {
            const uint k = index * CODE_BLOCK_K + 4 * k_frag;
            if (GROUP_K != 0)
                scaling = load_scaling(n_vec, k);
            multiply_k_tile(code_block, k_frag, k, scaling);
        }
    }
}

/* Clusters are added in order, so the result is deterministic. */
void reduce_slices_and_store(uint thread) {
    UNROLL
    for (uint token = 0; token < BLOCK_M; token++) {
        const vec4 reduced = cluster_sum(accumulators[token]);
        if (thread % CLUSTER_THREADS < BLOCK_N_VECS)
            cluster_sums[thread / CLUSTER_THREADS][token * BLOCK_N_VECS + thread % BLOCK_N_VECS] =
                reduced;
    }
    barrier();
    NO_UNROLL
    for (uint i = thread; i < BLOCK_M * BLOCK_N_VECS; i += gl_WorkGroupSize.x) {
        vec4 total = cluster_sums[0][i];
        for (uint cluster = 1; cluster < CLUSTERS; cluster++)
            total += cluster_sums[cluster][i];
        store_accumulators(first_token() + i / BLOCK_N_VECS,
                           first_channel() + 4 * (i % BLOCK_N_VECS), total);
    }
}

void main() {
    fill_shared_lut();
    const uint thread = thread_index();
    UNROLL
    for (uint token = 0; token < BLOCK_M; token++)
        accumulators[token] = vec4(0);
    /* With one slice the compiler sees that all threads read the same X, and loads it once. */
    mainloop(channel_vec_at(thread % BLOCK_N_VECS), SLICE_K == 1 ? 0 : thread / BLOCK_N_VECS);
    reduce_slices_and_store(thread);
}
