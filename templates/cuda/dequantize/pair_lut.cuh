/* One palette of up to 16 entries, looked up two codes at a time.
 *
 * Each pair of codes has a 128-byte line of shared memory, filled with copies of its terms. A lane
 * reads its own place in the line, and so its own banks, whatever codes the others hold. */

static_assert(WEIGHT_TERMS <= 2 && WEIGHT_TERMS + INPUT_TERMS <= 4,
              "every term must meet all of X");
constexpr int TABLE_BYTES = ENTRIES * ENTRIES * 128;

INLINE void fill_table(const Launch &launch, int) {
    /* Lanes take a line each, so each starts at another of its eight pieces. */
    const float entry = table_entry(launch, 0, lane() % ENTRIES);
    for (int first = threadIdx.x - lane(); first < ENTRIES * ENTRIES; first += BLOCK_THREADS) {
        const int index = first + lane();
        u32 terms[WEIGHT_TERMS];
        split_pair<WEIGHT_TERMS>(HALF_TYPE, {entry, __shfl_sync(ALL_LANES, entry, index / ENTRIES)},
                                 terms);
        const uint4 piece = {terms[0], terms[WEIGHT_TERMS - 1], terms[0], terms[WEIGHT_TERMS - 1]};
        UNROLL
        for (int i = 0; i < 8; i++)
            if (index < ENTRIES * ENTRIES)
                ((uint4 *)shared_memory)[8 * index + (lane() + i) % 8] = piece;
    }
}

/* Odd lanes take two terms in the other order, which their sum does not mind. */
INLINE void decode_terms(const Tile &tile, int pair, u32 terms[WEIGHT_TERMS]) {
    UNROLL
    for (int i = 0; i < WEIGHT_TERMS; i++)
        terms[i] = *(const u32 *)(shared_memory + running_field(tile.codes, pair, 2 * CODE_BITS, 7,
                                                                4 * (lane() ^ i)));
}
