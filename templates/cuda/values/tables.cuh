/* Reads palettes from global memory, for both ways of looking codes up. */

constexpr int ENTRIES = 1 << CODE_BITS;

/* A table can have any range, and f16 cannot, so its peak is brought to 2^14 first. */
constexpr bool MAGNIFIED = WEIGHT_TYPE == F16;

INLINE const float *table_of(const Launch &launch, int row) {
    const float *tables = (const float *)(launch.weights + launch.tables_at);
    return tables + (ROW_TABLES ? (i64)min(row, (int)launch.rows - 1) * (ENTRIES + 1) : 0);
}

INLINE float table_entry(const Launch &launch, int row, u32 code) {
    const float *table = table_of(launch, row);
    return MAGNIFIED ? __ldg(table + code) * __ldg(table + ENTRIES) : __ldg(table + code);
}

INLINE float value_unit(const Launch &launch, int row) {
    if (!MAGNIFIED)
        return 1;
    const u32 magnifier = __float_as_uint(__ldg(table_of(launch, row) + ENTRIES));
    return __uint_as_float((254 << 23) - magnifier); /* the reciprocal of a power of two */
}
