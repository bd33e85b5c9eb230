/* Reads lookup tables from global memory, for lut.cuh and pair_lut.cuh. Entries are int8 or f32. */

constexpr int LUT_ENTRIES = 1 << CODE_BITS;
constexpr int STORED_LUT_BYTES = round_up(LUT_ENTRIES * LUT_ENTRY_BYTES, 16);

/* An f32 table can exceed f16's range, so a power of two first brings its largest entry to 2^14. */
constexpr bool PRESCALES_LUT = W_OPERAND_TYPE == F16 && LUT_ENTRY_BYTES == 4;

INLINE i64 lut_index(const Launch &launch, int channel) {
    return CHANNEL_TABLES ? min(channel, launch.n - 1) : 0;
}

INLINE const u8 *lut_address(const Launch &launch, int channel) {
    return launch.weights + launch.tables_at + lut_index(launch, channel) * STORED_LUT_BYTES;
}

INLINE float lut_prescale(const Launch &launch, int channel) {
    const u8 *prescales =
        launch.weights + launch.tables_at + (CHANNEL_TABLES ? launch.n : 1) * STORED_LUT_BYTES;
    return PRESCALES_LUT ? __ldg((const float *)prescales + lut_index(launch, channel)) : 1;
}

INLINE float lut_entry(const Launch &launch, int channel, u32 code) {
    if (LUT_ENTRY_BYTES == 1)
        return __ldg((const signed char *)lut_address(launch, channel) + code);
    return __ldg((const float *)lut_address(launch, channel) + code) *
           lut_prescale(launch, channel);
}

/* Undoes the prescale. Negating a power of two's exponent gives its reciprocal. */
INLINE float deferred_scale(const Launch &launch, int channel) {
    return __uint_as_float((254 << 23) - __float_as_uint(lut_prescale(launch, channel)));
}
