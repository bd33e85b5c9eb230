/* Decodes through one lookup table that all channels share, 32 floats at a time, with
 * permute_floats(). */

#define DECODE_SCALE TABLE_SCALE

/* Each lane's code is in its low byte. Its top three bits choose a 32-entry slice of the table. */
INLINE vf32 look_up_floats(subpanel w, vi32 codes) {
    enum { SLICES = (TABLE_LINES + 1) / 2 };
    vi32 entries[SLICES];
    UNROLL
    for (int slice = 0; slice < SLICES; slice++)
        entries[slice] =
            (vi32)permute_floats(table_entries(w, 32 * slice),
                                 table_entries(w, 32 * slice + 16 * (TABLE_LINES > 1)), codes);
    UNROLL
    for (int step = 1; step < SLICES; step *= 2) {
        UNROLL
        for (int slice = 0; slice < SLICES; slice += 2 * step)
            entries[slice] =
                select_ints((codes & 32 * step) != 0, entries[slice + step], entries[slice]);
    }
    return (vf32)entries[0];
}

/* Codes 2 pair and 2 pair + 1 of a quad, in the low half of each lane. */
INLINE vu8 pair_of_codes(vu8 codes, int pair) {
    if (!BYTE_PLANES || TABLE_BYTES == 1)
        return (vu8)((vu32)codes >> 16 * pair);
    /* The quads of each four channels are packed transposed. */
    static const u32 transposed[4] = {0x400, 0x501, 0x602, 0x703};
    return shuffle_bytes(codes, splat_16_bytes(transposed) + (u8)(8 * pair));
}

INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    vu8 codes = load_codes(w, block, quad);
    VALUE_BARRIER(codes); /* or each pair is unpacked anew */
    UNROLL
    for (int i = 0; i < 4; i += 2) {
        const vu8 pair = pair_of_codes(codes, i / 2);
        out[i] = look_up_floats(w, (vi32)pair);
        /* A shift would compete with the permutes for a pipe, and a multiply does not. */
        out[i + 1] = look_up_floats(w, (vi32)multiply_pairs(pair, (vi8)splat_int(0x100)));
    }
}
