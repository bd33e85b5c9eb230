/* Dequantizes through any lookup table (LUT), one code at a time.
 *
 * Each entry takes a 128-byte line of shared memory, in which every lane has its own f32 and so its
 * own bank. Per-channel tables take two such LUTs for each fragment, for channels g and g + 8.
 * Those of more than 16 entries would not fit, and are read from global memory. */

constexpr int SHARED_LUTS = !CHANNEL_TABLES ? 1 : LUT_ENTRIES <= 16 ? 2 * BLOCK_N_FRAGS : 0;
constexpr int SHARED_LUT_BYTES = SHARED_LUTS * LUT_ENTRIES * 128;

/* A warp fills one shared LUT from 16 bytes of the stored tables at a time. */
INLINE void fill_shared_lut(const Launch &launch, int first_n_frag) {
    constexpr int chunks = STORED_LUT_BYTES / 16,
                  chunk_entries = static_min(LUT_ENTRIES, 16 / LUT_ENTRY_BYTES);
    for (int i = threadIdx.x / 32; i < SHARED_LUTS * chunks; i += BLOCK_THREADS / 32) {
        const int channel = 16 * first_n_frag + 8 * (i / chunks) + lane_id() / 4;
        const uint4 chunk = __ldg((const uint4 *)lut_address(launch, channel) + i % chunks);
        const u32 words[4] = {chunk.x, chunk.y, chunk.z, chunk.w};
        const float prescale = lut_prescale(launch, channel);
        UNROLL
        for (int j = 0; j < chunk_entries; j++) {
            const float entry = LUT_ENTRY_BYTES == 1 ? (signed char)(words[j / 4] >> j % 4 * 8)
                                                     : __uint_as_float(words[j % 4]);
            ((float *)shared_memory)[32 * (i * chunk_entries + j) + lane_id()] = entry * prescale;
        }
    }
}

INLINE float look_up(const WeightTile &w_tile, int index) {
    const int n_half = n_half_of(index / 2);
    if (!SHARED_LUTS)
        return lut_entry(w_tile.launch, 16 * w_tile.n_frag + 8 * n_half + lane_id() / 4,
                         extract_bit_field(w_tile.codes, index, CODE_BITS, 0, 0));
    const u32 lane_address =
        (CHANNEL_TABLES ? (2 * w_tile.n_frag_in_block + n_half) * LUT_ENTRIES * 128 : 0) +
        4 * lane_id();
    return *(const float *)(shared_memory +
                            extract_bit_field(w_tile.codes, index, CODE_BITS, 7, lane_address));
}

INLINE float2 dequantize_f32(const WeightTile &w_tile, int pair) {
    return {look_up(w_tile, 2 * pair), look_up(w_tile, 2 * pair + 1)};
}

INLINE void dequantize_terms(const WeightTile &w_tile, int pair, u32 terms[W_TERMS]) {
    split_pair<W_TERMS>(DEQUANTIZE_TYPE, dequantize_f32(w_tile, pair), terms);
}
