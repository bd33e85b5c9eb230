/* Decodes through a small lookup table, with byte shuffles. An entry is an int8, or the TABLE_BYTES
 * leading bytes of an f32, with a separate table for each byte. */

#define DECODE_SCALE TABLE_SCALE
#define DECODE_CORRECTION 0

/* One shuffle covers 16 entries. Longer tables take a shuffle for each line of the table, and so do
 * per-channel tables, since four channels share 16 bytes. `lines` says which line each code needs.
 * `plus` is added to the table and not to the result, so that it is hoisted out of the mainloop. */
INLINE vu8 look_up_byte(subpanel w, int byte, vu8 codes, vu8 lines, u8 plus) {
    const i64 table = (CHANNEL_TABLES ? w.panel * TABLE_BYTES : 0) + byte;
    const u8 *start = w.weights + SHAPE(w)->tables_at + table * TABLE_LINES * LINE_BYTES;
    if (!CHANNEL_TABLES)
        w.channel = 0;
    const vu8 indices = CODE_BITS > 4 ? codes & 15 : codes;
    vu8 entries = shuffle_bytes(load_line(w, start, 0) + plus, indices);
    UNROLL
    for (int line = 1; line < TABLE_LINES; line++)
        entries = select_bytes(lines == (u8)line,
                               shuffle_bytes(load_line(w, start, line) + plus, indices), entries);
    return entries;
}

INLINE vi8 decode_integers(subpanel w, i64 block, int quad, u8 plus) {
    static const u8 channel_of_byte[16] = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
    return (vi8)look_up_byte(w, 0, load_codes(w, block, quad), splat_16_bytes(channel_of_byte),
                             plus);
}

INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    if (TABLE_BYTES == 1) {
        bytes_to_floats(decode_integers(w, block, quad, 0), out);
        return;
    }
    /* Zipping bytes into floats transposes each four channels' quads, so they are packed
     * transposed. */
    const vu8 codes = load_codes(w, block, quad);
    const vu8 lines = CHANNEL_TABLES ? (vu8)splat_int(0x03020100) : codes >> 4;
    vu8 bytes[4] = {0};
    UNROLL
    for (int byte = 0; byte < TABLE_BYTES; byte++)
        bytes[4 - TABLE_BYTES + byte] = look_up_byte(w, byte, codes, lines, 0);
    zip_floats(bytes, out);
}
