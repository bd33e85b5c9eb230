/* Value map: one table of floats for all rows, looked up 32 entries at a time by permute_floats().
 * It takes either layout of table, from values/shuffled.h or values/indexed.h. */

#define VALUE_UNIT TABLE_UNIT

/* Entries 16 line to 16 line + 15. Compilers take this out of the loop. */
INLINE vf32 table_line(strip rows, int line) {
    const u8 *table = rows.weights + TABLES_AT;
    if (!BYTE_PLANES)
        return AT(vf32, table + line * LINE);
    if (TABLE_BYTES == 1)
        return to_floats(__builtin_convertvector(AT(lane_signed_bytes, table), vi32));
    vu32 entries = {0};
    UNROLL
    for (int byte = 0; byte < TABLE_BYTES; byte++) {
        const lane_bytes plane = AT(lane_bytes, table + (byte * TABLE_LINES + line) * LINE);
        entries |= __builtin_convertvector(plane, vu32) << 8 * (4 - TABLE_BYTES + byte);
    }
    return (vf32)entries;
}

/* Each lane's code is in its low byte. The code's top three bits pick among the parts' entries. */
INLINE vf32 look_up_floats(strip rows, vi32 codes) {
    enum { PARTS = (TABLE_LINES + 1) / 2 };
    vi32 found[PARTS];
    UNROLL
    for (int part = 0; part < PARTS; part++)
        found[part] = (vi32)permute_floats(table_line(rows, 2 * part),
                                           table_line(rows, 2 * part + (TABLE_LINES > 1)), codes);
    UNROLL
    for (int step = 1; step < PARTS; step *= 2) {
        UNROLL
        for (int part = 0; part < PARTS; part += 2 * step)
            found[part] = select_ints((codes & 32 * step) != 0, found[part + step], found[part]);
    }
    return (vf32)found[0];
}

/* Codes 2 pair and 2 pair + 1 of a quad, in the low half of each lane. */
INLINE vu8 pair_of_codes(vu8 codes, int pair) {
    if (!BYTE_PLANES || TABLE_BYTES == 1)
        return (vu8)((vu32)codes >> 16 * pair);
    static const u32 transposed[4] = {0x400, 0x501, 0x602,
                                      0x703}; /* as each four rows are packed */
    return lookup(codes, splat_16_bytes(transposed) + (u8)(8 * pair));
}

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    vu8 codes = load_codes(rows, block, quad);
    PIN(codes); /* or each pair is unpacked anew */
    UNROLL
    for (int i = 0; i < 4; i += 2) {
        const vu8 pair = pair_of_codes(codes, i / 2);
        out[i] = look_up_floats(rows, (vi32)pair);
        /* A shift would compete with the permutations, where a product does not. */
        out[i + 1] = look_up_floats(rows, (vi32)multiply_pairs(pair, (vi8)splat_int(0x100)));
    }
}
