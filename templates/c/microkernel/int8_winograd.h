/* Sums a segment of staged ternary codes with Winograd's inner product, which gets two products
 * from one multiplication and two additions. For activations x and y, and their codes c and d:
 *
 *     (x + 127 + d) (y - 1 + c) = x c + y d + [(x + 127) (y - 1) + 127] + [(127 + d) (c - 1)]
 *
 * The first bracket depends only on X, and the second only on W, so both come out of the start of
 * the sum. The additions run on pipes that dot_bytes() leaves idle. They have room to pair two
 * thirds of the quads, and the rest are multiplied as they are.
 *
 * The factors must fit an unsigned and a signed byte, which every activation but 127 allows. A 127
 * is clipped to 126, and the product that this loses is added afterwards. */

/* Each half of a segment has PAIRS quads that are paired with the other half's, then plain ones. */
#define PAIRS 11
#define PLAIN_QUADS 5
#define HALF_QUADS (PAIRS + PLAIN_QUADS)

_Static_assert(SPAN_SEGMENTS == 1 && SEGMENT_QUADS == 2 * HALF_QUADS && HALF_QUADS == LANES,
               "a record must be one segment, and two vectors of codes");

INLINE int count_bytes(vi8 mask) {
    return __builtin_popcountll(bits_of_bytes(mask));
}

/* Turns a record's paired codes into x + 127 and y - 1. Negating both the codes and their scale
 * changes no product, and few blocks hold both 127 and -127, so one sign usually clips nothing. */
INLINE void pair_activations(record *x) {
    const vi32 quads = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vi8 is_paired = (vi8)(quads < PAIRS);
    vi8 codes[2];
    int surplus = 0; /* of 127s over -127s */
    UNROLL
    for (int half = 0; half < 2; half++) {
        codes[half] = AT(vi8, x->codes + half * 4 * HALF_QUADS);
        surplus += count_bytes((codes[half] == 127) & is_paired) -
                   count_bytes((codes[half] == -127) & is_paired);
    }
    const int sign = surplus > 0 ? -1 : 1;
    const i8 flip = (i8)(sign >> 1);

    vu8 factor[2];
    UNROLL
    for (int half = 0; half < 2; half++) {
        const vi8 with_sign = (codes[half] ^ flip) - flip;
        const vi8 is_clipped = (with_sign == 127) & is_paired;
        x->clipped[half] = bits_of_bytes(is_clipped);
        factor[half] = (vu8)(with_sign + is_clipped) + (vu8)(is_paired & (i8)(half ? -1 : 127));
        AT(vu8, x->codes + half * 4 * HALF_QUADS) = factor[half];
    }
    const vi32 brackets =
        dot_bytes(splat_int(4 * 127), factor[0], (vi8)factor[1]) & (vi32)is_paired;
    x->segments[0].scale *= (float)sign;
    x->segments[0].start = sign * x->segments[0].start - reduce_vectors(SUM, &brackets, 1)[0];
}

INLINE void stage_start(int quad, int vector, staged_span *out) {
    const int pair = quad - HALF_QUADS;
    if (pair < 0 || pair >= PAIRS)
        return;
    const vu8 c = out->quads[pair][vector].bytes, d = out->quads[quad][vector].bytes;
    vi32 *start = &out->starts[0][vector];
    *start = dot_bytes(pair ? *start : (vi32){0}, 127 + d, 1 - (vi8)c);
}

INLINE void add_quad(int rows, int quad, const staged_span *staged, const record *x,
                     vi32 sums[TILE_ROWS][TILE_VECTORS]) {
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++) {
        const int r = i / TILE_VECTORS, v = i % TILE_VECTORS;
        vi32 next = dot_bytes(sums[r][v], staged->quads[quad][v].bytes, load_x(&x[r], quad));
        PIN(next);
        sums[r][v] = next;
    }
}

INLINE void add_pair(int rows, int quad, const staged_span *staged, const record *x,
                     vi32 sums[TILE_ROWS][TILE_VECTORS]) {
    const int other = quad + HALF_QUADS;
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++) {
        const int r = i / TILE_VECTORS, v = i % TILE_VECTORS;
        const vu8 first = (vu8)load_x(&x[r], quad) + staged->quads[other][v].bytes;
        const vu8 second = (vu8)load_x(&x[r], other) + staged->quads[quad][v].bytes;
        vi32 next = dot_bytes(sums[r][v], first, (vi8)second);
        PIN(next);
        sums[r][v] = next;
    }
}

/* What clipping took from a quad's activations, in every lane: bit i of four becomes byte i. */
INLINE vi8 clipped_ones(const record *x, int half, int pair) {
    const u32 bits = (u32)(x->clipped[half] >> 4 * pair) & 15;
    return (vi8)splat_int((i32)(bits * 0x204081 & 0x1010101));
}

INLINE void add_clipped(const staged_span *staged, const record *x, vi32 sums[TILE_VECTORS]) {
    u64 left = x->clipped[0] | x->clipped[1];
    while (__builtin_expect(left != 0, 0)) {
        const int pair = __builtin_ctzll(left) / 4;
        left &= ~((u64)15 << 4 * pair);
        UNROLL
        for (int i = 0; i < 2 * TILE_VECTORS; i++) {
            const int half = i / TILE_VECTORS, v = i % TILE_VECTORS;
            sums[v] = dot_bytes(sums[v], staged->quads[pair + half * HALF_QUADS][v].bytes,
                                clipped_ones(x, half, pair));
        }
    }
}

/* Pairs and plain quads take turns, so that every pipe always has work. */
INLINE void sum_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                        const record *x, vi32 sums[TILE_ROWS][TILE_VECTORS]) {
    (void)tile, (void)span;
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            sums[r][v] = staged->starts[segment][v] + first_sum(&x[r], segment);
        add_clipped(staged, &x[r], sums[r]);
    }
    ROLLED
    for (int turn = 0; turn < PLAIN_QUADS; turn++) {
        UNROLL
        for (int half = 0; half < 2; half++) {
            add_pair(rows, 2 * turn + half, staged, x, sums);
            add_quad(rows, PAIRS + turn + half * HALF_QUADS, staged, x, sums);
        }
    }
    UNROLL
    for (int pair = 2 * PLAIN_QUADS; pair < PAIRS; pair++)
        add_pair(rows, pair, staged, x, sums);
}
