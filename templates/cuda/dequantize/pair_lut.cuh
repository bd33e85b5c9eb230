/* Dequantizes through one lookup table (LUT) of up to 16 entries, two codes at a time.
 *
 * Each pair of codes has a 128-byte line of shared memory, filled with copies of its terms. A lane
 * reads its own word of the line, so no codes can cause a bank conflict. */

static_assert(W_TERMS <= 2 && W_TERMS + X_TERMS <= 4, "every term must meet all of X");
constexpr int SHARED_LUT_BYTES = LUT_ENTRIES * LUT_ENTRIES * 128;

INLINE void fill_shared_lut(const Launch &launch, int) {
    /* Each lane fills a line, and starts at a different one of its eight chunks to avoid bank
     * conflicts. */
    const float entry = lut_entry(launch, 0, lane_id() % LUT_ENTRIES);
    for (int first = threadIdx.x - lane_id(); first < LUT_ENTRIES * LUT_ENTRIES;
         first += BLOCK_THREADS) {
        const int index = first + lane_id();
        u32 terms[W_TERMS];
        split_pair<W_TERMS>(DEQUANTIZE_TYPE,
                            {entry, __shfl_sync(FULL_MASK, entry, index / LUT_ENTRIES)}, terms);
        const uint4 chunk = {terms[0], terms[W_TERMS - 1], terms[0], terms[W_TERMS - 1]};
        UNROLL
        for (int i = 0; i < 8; i++)
            if (index < LUT_ENTRIES * LUT_ENTRIES)
                ((uint4 *)shared_memory)[8 * index + (lane_id() + i) % 8] = chunk;
    }
}

/* Odd lanes read two terms in the opposite order, which does not change their sum. */
INLINE void dequantize_terms(const WeightTile &w_tile, int pair, u32 terms[W_TERMS]) {
    UNROLL
    for (int i = 0; i < W_TERMS; i++)
        terms[i] =
            *(const u32 *)(shared_memory + extract_bit_field(w_tile.codes, pair, 2 * CODE_BITS, 7,
                                                             4 * (lane_id() ^ i)));
}
