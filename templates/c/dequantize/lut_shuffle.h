/* Value map: a small table, looked up by byte shuffles. Entries are int8, or the TABLE_BYTES
 * leading bytes of an f32, each byte with a table of its own. */

#define VALUE_UNIT TABLE_UNIT
#define VALUE_BIAS 0

/* A shuffle reaches 16 entries. Longer tables, and the four rows that share 16 bytes when each has
 * its own, take a shuffle for each line of the table; `lines` says which one each code wants.
 * Raising the table, not what is found in it, takes that out of the loop. */
INLINE vu8 look_up_byte(strip rows, int byte, vu8 codes, vu8 lines, u8 raise) {
    const i64 table = (ROW_TABLES ? rows.panel * TABLE_BYTES : 0) + byte;
    const u8 *start = rows.weights + TABLES_AT + table * TABLE_LINES * LINE;
    if (!ROW_TABLES)
        rows.row = 0;
    const vu8 indices = CODE_BITS > 4 ? codes & 15 : codes;
    vu8 found = lookup(load_line(rows, start, 0) + raise, indices);
    UNROLL
    for (int line = 1; line < TABLE_LINES; line++)
        found = select_bytes(lines == (u8)line,
                             lookup(load_line(rows, start, line) + raise, indices), found);
    return found;
}

INLINE vi8 decode_integers(strip rows, i64 block, int quad, u8 raise) {
    static const u8 row_of_byte[16] = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
    return (vi8)look_up_byte(rows, 0, load_codes(rows, block, quad), splat_16_bytes(row_of_byte),
                             raise);
}

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    if (TABLE_BYTES == 1) {
        bytes_to_floats(decode_integers(rows, block, quad, 0), out);
        return;
    }
    /* Zipping bytes into floats transposes each four rows' quads, which are packed transposed. */
    const vu8 codes = load_codes(rows, block, quad);
    const vu8 lines = ROW_TABLES ? (vu8)splat_int(0x03020100) : codes >> 4;
    vu8 bytes[4] = {0};
    UNROLL
    for (int byte = 0; byte < TABLE_BYTES; byte++)
        bytes[4 - TABLE_BYTES + byte] = look_up_byte(rows, byte, codes, lines, 0);
    vu16 low[2], high[2];
    zip_bytes(bytes[0], bytes[1], low);
    zip_bytes(bytes[2], bytes[3], high);
    zip_halves(low[0], high[0], out);
    zip_halves(low[1], high[1], out + 2);
}
