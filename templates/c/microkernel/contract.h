/* The microkernel contract, which float.h, bf16.h, int16.h and int8.h each fulfil.
 *
 * The register tile is MR tokens by NR = NR_VECTORS * LANES channels. A lane belongs to one channel
 * and activations are broadcast, so no sum crosses lanes:
 *
 *                   vector 0        vector 1             vector NR_VECTORS - 1
 *     token 0      | LANES channels | LANES channels | ... | LANES channels |
 *       ...
 *     token MR - 1 | LANES channels | LANES channels | ... | LANES channels |
 *
 * K is divided as follows, from the smallest unit to the largest:
 *
 *     quad       four consecutive codes of a channel: QUAD_K = 4 values of k, or 8 with 2:4
 *     block      BLOCK_K, the unit of packed W
 *     span       SPAN_K, a whole number of blocks: one iteration of the mainloop, fully unrolled
 *     KC block   KC = KC_SPANS * SPAN_K: one call of the microkernel. The last may be shorter
 *
 * For int8 a span is also a whole number of segments. A segment is SEGMENT_K values of k over which
 * no scale changes, so that its products can be summed as integers.
 *
 * A microkernel has no edge cases. Packed X is zero past K and past M, packed W can be read to the
 * end of the last span, and the epilogue drops the channels past N. */

/* One span of a tile's weights, decoded into the operands that the microkernel multiplies. */
typedef struct predecoded_span predecoded_span;

/* With PREDECODE, this is called once for each span of a KC block, before the first pass over it.
 */
INLINE void predecode_span(subpanel tile, i64 span, predecoded_span *out);

/* Adds the products of spans `first` to `last` - 1 to accumulators[0] to accumulators[mr - 1].
 *
 *     mr             a compile-time constant, at most MR
 *     tile           the tile's first subpanel; subpanel_of_tile() gives the others
 *     prefetch       to pass to prefetch_span(), once for each span
 *     predecoded     with PREDECODE, the weights of span `first` and those after it. Otherwise it
 *                    is not read, and the microkernel decodes packed W in registers
 *     x              packed X from span `first` on, as [span][MR tokens]
 *     accumulators   f32, with X's scales and W's zero points, offsets and group scales applied.
 *                    DECODE_SCALE, and W's scale if SCALE_IN_EPILOGUE, are left to the epilogue */
INLINE void microkernel(int mr, subpanel tile, i64 first, i64 last, prefetcher *prefetch,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vf32 accumulators[][NR_VECTORS]);
