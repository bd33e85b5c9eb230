/* What AVX-512 BF16 and VBMI add to isa/avx512.h.
 *
 * These are assembly, so that they need no compiler flags. A kernel that uses none of them is then
 * the same object as on avx512. */

/* Each lane adds the products of two pairs of bf16 to its f32 sum. Subnormal operands and results
 * count as zero. */
INLINE vf32 dot_bf16(vf32 sums, vu16 a, vu16 b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

INLINE vu16 subtract_saturating(vu16 a, vu16 b) {
    vu16 difference;
    __asm__("vpsubusw %2, %1, %0" : "=v"(difference) : "v"(a), "v"(b));
    return difference;
}

/* Looks up 64 bytes by each index's low six bits. */
INLINE vu8 permute_bytes(vu8 table, vu8 indices) {
    vu8 entries;
    __asm__("vpermb %2, %1, %0" : "=v"(entries) : "v"(indices), "v"(table));
    return entries;
}

/* Looks up 128 bytes by each index's low seven bits. */
INLINE vu8 permute_two_tables(vu8 low, vu8 high, vu8 indices) {
    __asm__("vpermi2b %2, %1, %0" : "+v"(indices) : "v"(low), "v"(high));
    return indices;
}

/* The same, but where `mask` is clear the index stays. */
INLINE vu8 permute_two_tables_where(u64 mask, vu8 low, vu8 high, vu8 indices) {
    __asm__("vpermi2b %2, %1, %0%{%3%}" : "+v"(indices) : "v"(low), "v"(high), "Yk"(mask));
    return indices;
}
