/* Constant shuffles and reductions, for vectors of any width. Compilers find the one instruction
 * that each shuffle takes. */

/* Concatenates a list of shuffle indices for each 16-byte chunk of a vector. */
#if LANES == 4
#define EACH_16(list, argument) list(0, argument)
#elif LANES == 8
#define EACH_16(list, argument) list(0, argument), list(1, argument)
#else
#define EACH_16(list, argument) \
    list(0, argument), list(1, argument), list(2, argument), list(3, argument)
#endif

/* Elements from `first` on, each followed by the same element of a second vector of `length`. */
#define ZIP_2(first, length) first, (first) + (length), (first) + 1, (first) + 1 + (length)
#define ZIP_4(first, length) ZIP_2(first, length), ZIP_2((first) + 2, length)
#define ZIP_8(first, length) ZIP_4(first, length), ZIP_4((first) + 4, length)

#define ZIPPED_BYTES(chunk, half) ZIP_8(16 * (chunk) + 8 * (half), 4 * LANES)
#define ZIPPED_HALVES(chunk, half) ZIP_4(8 * (chunk) + 4 * (half), 2 * LANES)
#define BOTH_WORDS(chunk, unused) 0, 1
#define EVERY_OTHER_16(chunk, first)                                                         \
    8 * (chunk) + 4 * (first), 8 * (chunk) + 4 * (first) + 1, 8 * (chunk) + 4 * (first) + 2, \
        8 * (chunk) + 4 * (first) + 3
#define EVERY_OTHER_IN_16(chunk, first)                                              \
    4 * (chunk) + (first), 4 * (chunk) + 2 + (first), LANES + 4 * (chunk) + (first), \
        LANES + 4 * (chunk) + 2 + (first)
#define SWAP_2(lane, distance) \
    (((lane) ^ (distance)) % LANES), ((((lane) + 1) ^ (distance)) % LANES)
#define SWAPPED(chunk, distance) SWAP_2(4 * (chunk), distance), SWAP_2(4 * (chunk) + 2, distance)

INLINE vu8 splat_16_bytes(const void *bytes) {
    typedef u64 two_words VECTOR(16);
    const two_words words = UNALIGNED(two_words, bytes);
    return (vu8)__builtin_shufflevector(words, words, EACH_16(BOTH_WORDS, 0));
}

/* Within each 16 bytes, these join elements of `low` and `high` into elements twice as wide:
 * the first half of them in out[0], the rest in out[1]. */
INLINE void zip_bytes(vu8 low, vu8 high, vu16 out[2]) {
    out[0] = (vu16)__builtin_shufflevector(low, high, EACH_16(ZIPPED_BYTES, 0));
    out[1] = (vu16)__builtin_shufflevector(low, high, EACH_16(ZIPPED_BYTES, 1));
}

INLINE void zip_halves(vu16 low, vu16 high, vf32 out[2]) {
    out[0] = (vf32)__builtin_shufflevector(low, high, EACH_16(ZIPPED_HALVES, 0));
    out[1] = (vf32)__builtin_shufflevector(low, high, EACH_16(ZIPPED_HALVES, 1));
}

/* Joins four planes of bytes, lowest first. out[i] takes bytes 4 i to 4 i + 3 of each 16. */
INLINE void zip_floats(const vu8 bytes[4], vf32 out[4]) {
    vu16 low[2], high[2];
    zip_bytes(bytes[0], bytes[1], low);
    zip_bytes(bytes[2], bytes[3], high);
    zip_halves(low[0], high[0], out);
    zip_halves(low[1], high[1], out + 2);
}

/* Lane i takes lane i ^ distance, for a power of two below LANES. */
INLINE vi32 swap_lanes(vi32 lanes, int distance) {
    if (distance == 8)
        return __builtin_shufflevector(lanes, lanes, EACH_16(SWAPPED, 8));
    if (distance == 4)
        return __builtin_shufflevector(lanes, lanes, EACH_16(SWAPPED, 4));
    if (distance == 2)
        return __builtin_shufflevector(lanes, lanes, EACH_16(SWAPPED, 2));
    return __builtin_shufflevector(lanes, lanes, EACH_16(SWAPPED, 1));
}

/* The result is in every lane. */
INLINE vi32 max_of_lanes(vi32 lanes) {
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        lanes = max_ints(lanes, swap_lanes(lanes, distance));
    return lanes;
}

/* Joins one byte from each lane of four vectors: the one at bit `shift`. */
INLINE vu8 narrow_to_bytes(const vu32 vectors[4], int shift) {
    typedef u32 four_vectors VECTOR(16 * LANES);
    return __builtin_convertvector(UNALIGNED(four_vectors, vectors) >> shift, vu8);
}

#define MAX_OF_HALVES(left, right, list)                             \
    max_ints(__builtin_shufflevector(left, right, EACH_16(list, 0)), \
             __builtin_shufflevector(left, right, EACH_16(list, 1)))

/* Lane i of the result is the largest lane of vectors[i], for a constant `count` of up to LANES.
 * That takes two shuffles a vector, where a lone vector takes one for each halving. The first two
 * halvings stay within 16 bytes, where shuffles are fastest. */
INLINE vi32 max_of_each(const vi32 *vectors, int count) {
    vi32 tree[2 * LANES - 1];
    UNROLL
    for (int i = 0; i < LANES; i++)
        tree[i] = i < count ? vectors[i] : (vi32){0};
    UNROLL
    for (int i = 0; i < LANES - 1; i++) {
        const vi32 left = tree[2 * i], right = tree[2 * i + 1];
        tree[LANES + i] = i < LANES / 2 + LANES / 4 ? MAX_OF_HALVES(left, right, EVERY_OTHER_IN_16)
                                                    : MAX_OF_HALVES(left, right, EVERY_OTHER_16);
    }
    return tree[2 * LANES - 2];
}
