/* The PACK_X kernel gathers, scales and quantizes X, into the layout of packed_x.glsl. A thread
 * takes four columns, and a workgroup 4 THREADS of one token; or the whole token, if it has one
 * scale. */

const bool HAS_TOKEN_SCALE = X_QUANTIZATION != 0 && X_BLOCK_K == 0;
const uint SCALE_THREADS = X_BLOCK_K == 0 ? THREADS : X_BLOCK_K / 4; /* that share a scale */

float load_element(uint k) {
    const uint address = input_address(gl_WorkGroupID.y) + k * SIZE_OF(X_TYPE);
    const uint word = input_words[address / 4];
    return X_TYPE == F32 ? uintBitsToFloat(word) : widen_pair(X_TYPE, word >> address % 4 * 8).x;
}

/* Columns past K are zero. */
vec4 load_quad(uint first_k) {
    precise vec4 values;
    UNROLL
    for (uint i = 0; i < 4; i++) {
        const uint k = min(first_k + i, launch.k - 1);
        values[i] = load_element(GATHERED == 0 ? k : header_word(HEADER_LUT_ENTRIES + k));
        if (COLUMN_SCALED != 0)
            values[i] *= uintBitsToFloat(header_word(HEADER_LUT_ENTRIES + GATHERED * launch.k + k));
#if X_ROUNDS_TO_BF16
        values[i] = uintBitsToFloat(narrow(BF16, values[i]) << 16);
#endif
    }
    return mix(vec4(0), values, lessThan(first_k + uvec4(0, 1, 2, 3), uvec4(launch.k)));
}

void store_quad(uint k, vec4 values) {
    const uint address = output_address(gl_WorkGroupID.y) + k * PACKED_X_SIZE;
    if (PACKED_X_TYPE == F32) {
        output_uvec4s[address / 16] = floatBitsToUint(values);
    } else if (PACKED_X_TYPE == S8) {
        output_words[address / 4] = pack_bytes(ivec4(values));
    } else {
        output_words[address / 4] = narrow_pair(PACKED_X_TYPE, values.xy);
        output_words[address / 4 + 1] = narrow_pair(PACKED_X_TYPE, values.zw);
    }
}

/* The largest magnitudes, as bits, so that a NaN compares above every number. */
shared uint amaxes[THREADS / SCALE_THREADS];

uint block_amax(uint first_k, uint end_k) {
    const uint block = gl_LocalInvocationID.x / SCALE_THREADS;
    if (gl_LocalInvocationID.x % SCALE_THREADS == 0)
        amaxes[block] = 0;
    uvec4 thread_amax = uvec4(0);
    for (uint k = first_k; k < end_k; k += 4 * THREADS)
        thread_amax = max(thread_amax, floatBitsToUint(load_quad(k)) & MAGNITUDE_BITS);
    barrier();
    atomicMax(amaxes[block],
              max(max(thread_amax.x, thread_amax.y), max(thread_amax.z, thread_amax.w)));
    barrier();
    return amaxes[block];
}

void store_quantized(uint k, vec4 values, float scale) {
    UNROLL
    for (uint i = 0; i < 4; i++)
        values[i] = quantize(values[i], scale);
    store_quad(k, PACKED_X_IS_QUANTIZED != 0 ? values : values * scale);
    if (PACKED_X_IS_QUANTIZED != 0 && k % X_SCALE_K == 0)
        output_words[output_address(gl_WorkGroupID.y) / 4 + x_scale_index(k)] =
            floatBitsToUint(scale);
}

void main() {
    const uint first_k = 4 * (tile_index() * THREADS + gl_LocalInvocationID.x);
    const uint end_k = HAS_TOKEN_SCALE ? padded_k() : min(first_k + 4, padded_k());
    const float scale = X_QUANTIZATION == 0 ? 1 : block_scale(block_amax(first_k, end_k));
    for (uint k = first_k; k < end_k; k += 4 * THREADS) {
        if (X_QUANTIZATION == 0)
            store_quad(k, load_quad(k));
        else
            store_quantized(k, load_quad(k), scale);
    }
}
