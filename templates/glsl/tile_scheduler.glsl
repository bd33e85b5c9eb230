/* The GEMM's tile scheduler. A workgroup computes one BLOCK_M x BLOCK_N tile of Y, over one split
 * of K. Kernels handle four channels at once, a channel vector, which lies in one strip of W. */

#define BLOCK_N_VECS (BLOCK_N / 4)
#define SUBTILE_N_VECS (SUBTILE_N / 4)

const uint STRIP_N = 16, STRIP_N_VECS = 4;

struct ChannelVec {
    uint strip; /* its strip's byte offset */
    uint index_in_strip;
    uint index; /* in the workgroup's tile */
};

uint first_channel() {
    return tile_index() * 4 * BLOCK_N_VECS;
}

/* Tiles that overhang N read the last strip again. */
ChannelVec channel_vec_at(uint index) {
    const uint channel = min(first_channel() + 4 * index, launch.n - 1);
    const uint strip = (channel - launch.first_tile * 4 * BLOCK_N_VECS) / STRIP_N;
    return ChannelVec(launch.strips_at + strip * launch.strip_bytes, index % STRIP_N_VECS, index);
}

/* This workgroup's code blocks: the first, and one past the last. */
uvec2 split_k_range() {
    return (gl_WorkGroupID.z + uvec2(0, 1)) * code_block_count() / launch.k_splits;
}
