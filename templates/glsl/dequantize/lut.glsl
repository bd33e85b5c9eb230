/* Palettes. A workgroup keeps SHARED_TABLES of them in shared memory, as [entry][table]: the
 * tensor's one, or one for each of its rows, or none if those are too large. */

const uint ENTRIES = 1u << CODE_BITS;

uint row_entry(Band band, uint row, uint code) {
    const uint tables_at = band.strip + launch.strip_bytes - ENTRIES * STRIP_ROWS * 4;
    return strip_words[tables_at / 4 + code * STRIP_ROWS + 4 * band.place + row];
}

#if SHARED_TABLES
shared float tables[ENTRIES * SHARED_TABLES];

void fill_table() {
    for (uint i = gl_LocalInvocationID.x; i < ENTRIES * SHARED_TABLES; i += gl_WorkGroupSize.x) {
        const uint row = i % SHARED_TABLES, code = i / SHARED_TABLES;
        tables[i] = uintBitsToFloat(ROW_TABLES == 0 ? header_word(code)
                                                    : row_entry(band_at(row / 4), row % 4, code));
    }
    barrier();
}

float look_up(Band band, uint row, uint code) {
    return tables[code * SHARED_TABLES + ROW_TABLES * (4 * band.index + row)];
}
#else
void fill_table() {}

float look_up(Band band, uint row, uint code) {
    return uintBitsToFloat(row_entry(band, row, code));
}
#endif

mat4 quad_values(Block block, uint quad, uvec4 zero) {
    const uvec4 codes = codes_of(block, quad);
    mat4 values;
    UNROLL
    for (uint i = 0; i < 4; i++) {
        UNROLL
        for (uint row = 0; row < 4; row++)
            values[i][row] = look_up(block.band, row, codes[row] >> 8 * i & 0xff);
    }
    return values;
}
