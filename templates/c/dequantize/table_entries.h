/* Reads a lookup table that all channels share, in the layout of either lut_shuffle.h or
 * lut_gather.h. */

/* LANES entries, from number `first` on. Compilers hoist this out of the mainloop. */
INLINE vf32 table_entries(subpanel w, int first) {
    const u8 *table = w.weights + SHAPE(w)->tables_at;
    if (!BYTE_PLANES)
        return UNALIGNED(vf32, table + first * size_of_type(F32));
    table += first / 16 * LINE_BYTES + first % 16;
    if (TABLE_BYTES == 1)
        return to_floats(__builtin_convertvector(UNALIGNED(lane_signed_bytes, table), vi32));
    vu32 entries = {0};
    UNROLL
    for (int byte = 0; byte < TABLE_BYTES; byte++) {
        const lane_bytes plane = UNALIGNED(lane_bytes, table + byte * TABLE_LINES * LINE_BYTES);
        entries |= __builtin_convertvector(plane, vu32) << 8 * (4 - TABLE_BYTES + byte);
    }
    return (vf32)entries;
}
