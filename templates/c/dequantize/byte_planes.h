/* Decodes any code of up to 8 bits with VBMI's byte permutes, which look up 64 or 128 entries.
 *
 * A value is the VALUE_BYTES leading bytes of an f32. Each of those bytes has a table of its own,
 * a plane, and the bytes that are looked up are then zipped together. The planes come from W's
 * lookup table, or from CONSTANT_PLANES if the values are those of integers or small floats.
 *
 * With INT16_DOT a value is an int16, in the planes of a bf16. Up to 16 entries then need no VBMI.
 */

/* An 8-bit float's sign is copied from its code, which halves the table. */
#define COPIES_SIGN (IS_MINIFLOAT && CODE_BITS == 8)
#define INDEX_BITS (CODE_BITS - COPIES_SIGN)

#if !TABLE_PLANES
#define DECODE_SCALE VALUE_UNIT
#define VALUE_BYTES 2

/* Entries 64 part to 64 part + 63 of one plane. `byte` counts as in an f32. */
INLINE vu8 plane_part(subpanel w, int byte, int part) {
    static const u8 planes[VALUE_BYTES][256] = CONSTANT_PLANES;
    (void)w;
    return UNALIGNED(vu8, &planes[byte - 2][64 * part]);
}
#else
#define DECODE_SCALE 1.0f
#define VALUE_BYTES (INT16_DOT ? 2 : TABLE_BYTES)
#define PLANE_PARTS ((TABLE_LINES + 3) / 4)

INLINE vu8 plane_part(subpanel w, int byte, int part) {
    return w.table_planes[4 * part + byte];
}
#endif

#if TABLE_PLANES && !INT16_DOT
/* Fills a subpanel's table_planes from W's table. */
INLINE void load_table_planes(subpanel w, vu8 out[4 * PLANE_PARTS]) {
    const vi32 lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vu8 low_bytes = (vu8)(lanes % 4 * 0x10101010 + 0x0c080400); /* of 16 floats, repeated */
    UNROLL
    for (int i = 0; i < 4 * PLANE_PARTS; i++) {
        vi32 entries = {0};
        UNROLL
        for (int line = 0; line < min_i64(TABLE_LINES, 4); line++) {
            const vu8 floats = (vu8)table_entries(w, i / 4 * 64 + 16 * line);
            const vu8 bytes = permute_bytes(floats, low_bytes + (u8)(i % 4));
            entries = select_ints(lanes / 4 == line, (vi32)bytes, entries);
        }
        out[i] = (vu8)entries;
    }
}
#endif

INLINE vu8 look_up_plane(subpanel w, int byte, vu8 codes) {
    const vu8 first = plane_part(w, byte, 0);
#if INT16_DOT && CODE_BITS <= 4
    return shuffle_bytes(first, codes);
#else
    if (INDEX_BITS <= 6)
        return permute_bytes(first, codes);
    const vu8 second = plane_part(w, byte, 1);
    if (INDEX_BITS == 7)
        return permute_two_tables(first, second, codes) |
               (codes & (u8)(COPIES_SIGN && byte == 3 ? 0x80 : 0));
    return permute_two_tables_where(
        movemask((vi8)codes), plane_part(w, byte, 2), plane_part(w, byte, 3),
        permute_two_tables_where(movemask((vi8)~codes), first, second, codes));
#endif
}

/* Zipping deals each 16 bytes out to 2 or 4 vectors, so the codes are first put in that order. */
INLINE vu8 reorder_codes(vu8 codes, const u8 order[16]) {
    VALUE_BARRIER(codes); /* or the shuffle is repeated for each bit plane */
    return shuffle_bytes(codes, splat_16_bytes(order));
}

#if BF16_DOT || INT16_DOT
INLINE void decode_pairs(subpanel w, i64 block, int quad, vu16 out[2]) {
    static const u8 orders[2][16] = {{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15},
                                     {0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15}};
    const vu8 codes = reorder_codes(load_codes(w, block, quad), orders[TRANSPOSED_CODES]);
    zip_bytes(look_up_plane(w, 2, codes), look_up_plane(w, 3, codes), out);
}
#else
INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    static const u8 transpose[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    vu8 codes = load_codes(w, block, quad), bytes[4] = {0};
    if (!TRANSPOSED_CODES)
        codes = reorder_codes(codes, transpose);
    UNROLL
    for (int byte = 4 - VALUE_BYTES; byte < 4; byte++)
        bytes[byte] = look_up_plane(w, byte, codes);
    zip_floats(bytes, out);
}
#endif
