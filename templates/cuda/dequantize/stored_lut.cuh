/* Reads palettes from global memory, for both ways of looking codes up. Entries are int8 or f32. */

constexpr int ENTRIES = 1 << CODE_BITS;
constexpr int PALETTE_BYTES = round_up(ENTRIES * ENTRY_BYTES, 16);

/* An f32 table can have any range, and f16 cannot, so its peak is brought to 2^14 first. */
constexpr bool MAGNIFIED = WEIGHT_TYPE == F16 && ENTRY_BYTES == 4;

INLINE i64 table_number(const Launch &launch, int row) {
    return ROW_TABLES ? min(row, launch.rows - 1) : 0;
}

INLINE const u8 *table_of(const Launch &launch, int row) {
    return launch.weights + launch.tables_at + table_number(launch, row) * PALETTE_BYTES;
}

INLINE float magnifier(const Launch &launch, int row) {
    const u8 *all =
        launch.weights + launch.tables_at + (ROW_TABLES ? launch.rows : 1) * PALETTE_BYTES;
    return MAGNIFIED ? __ldg((const float *)all + table_number(launch, row)) : 1;
}

INLINE float table_entry(const Launch &launch, int row, u32 code) {
    if (ENTRY_BYTES == 1)
        return __ldg((const signed char *)table_of(launch, row) + code);
    return __ldg((const float *)table_of(launch, row) + code) * magnifier(launch, row);
}

/* The reciprocal of a power of two is its exponent, mirrored. */
INLINE float value_unit(const Launch &launch, int row) {
    return __uint_as_float((254 << 23) - __float_as_uint(magnifier(launch, row)));
}
