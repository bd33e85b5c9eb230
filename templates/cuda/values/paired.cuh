/* One palette of up to 16 entries, looked up two codes at a time.
 *
 * Each pair of codes has a 128-byte line of shared memory, filled with copies of its terms. A lane
 * reads its own place in the line, and so its own banks, whatever codes the others hold. */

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

INLINE void decode_terms(const Tile &tile, int pair, u32 terms[WEIGHT_TERMS]) {
    const u32 place = lane() * 4 * WEIGHT_TERMS % 128;
    const u8 *copy = shared_memory + running_field(tile.codes, pair, 2 * CODE_BITS, 7, place);
    if (WEIGHT_TERMS == 1) {
        terms[0] = *(const u32 *)copy;
    } else {
        const uint2 both = *(const uint2 *)copy;
        terms[0] = both.x, terms[WEIGHT_TERMS - 1] = both.y;
    }
}
