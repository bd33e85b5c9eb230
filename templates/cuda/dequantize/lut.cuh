/* Any palette, looked up a code at a time.
 *
 * Each entry has a 128-byte line of shared memory, in which every lane has its own f32 and so its
 * own bank. Row tables take two sets of lines a tile, for rows g and g + 8; those of more than 16
 * entries would not fit, and are read through the cache. */

constexpr int LINE_SETS = !ROW_TABLES ? 1 : ENTRIES <= 16 ? 2 * BLOCK_TILES : 0;
constexpr int TABLE_BYTES = LINE_SETS * ENTRIES * 128;

/* A warp takes 16 bytes of the tables of one set at a time. */
INLINE void fill_table(const Launch &launch, int first_tile) {
    constexpr int pieces = PALETTE_BYTES / 16, piece_entries = least(ENTRIES, 16 / ENTRY_BYTES);
    for (int i = threadIdx.x / 32; i < LINE_SETS * pieces; i += BLOCK_THREADS / 32) {
        const int row = 16 * first_tile + 8 * (i / pieces) + lane() / 4;
        const uint4 piece = __ldg((const uint4 *)table_of(launch, row) + i % pieces);
        const u32 words[4] = {piece.x, piece.y, piece.z, piece.w};
        const float factor = magnifier(launch, row);
        UNROLL
        for (int j = 0; j < piece_entries; j++) {
            const float entry = ENTRY_BYTES == 1 ? (signed char)(words[j / 4] >> j % 4 * 8)
                                                 : __uint_as_float(words[j % 4]);
            ((float *)shared_memory)[32 * (i * piece_entries + j) + lane()] = entry * factor;
        }
    }
}

INLINE float look_up(const Tile &tile, int index) {
    const int half = half_of(index / 2);
    if (!LINE_SETS)
        return table_entry(tile.launch, 16 * tile.index + 8 * half + lane() / 4,
                           running_field(tile.codes, index, CODE_BITS, 0, 0));
    const u32 place = (ROW_TABLES ? (2 * tile.in_block + half) * ENTRIES * 128 : 0) + 4 * lane();
    return *(const float *)(shared_memory + running_field(tile.codes, index, CODE_BITS, 7, place));
}

INLINE float2 decode_floats(const Tile &tile, int pair) {
    return {look_up(tile, 2 * pair), look_up(tile, 2 * pair + 1)};
}

INLINE void decode_terms(const Tile &tile, int pair, u32 terms[WEIGHT_TERMS]) {
    split_pair<WEIGHT_TERMS>(HALF_TYPE, decode_floats(tile, pair), terms);
}
