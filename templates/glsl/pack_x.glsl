/* PREPARE gathers, scales and rounds X, and writes it as MULTIPLY reads it. A thread takes a quad
 * of columns, and a workgroup a run of one token; or all of it, if one scale covers that. */

const bool TAKES_WHOLE_TOKENS = X_QUANTIZATION != 0 && X_BLOCK_K == 0;
const uint PEAK_THREADS = X_BLOCK_K == 0 ? THREADS : X_BLOCK_K / 4; /* that share a scale */

float load_element(uint col) {
    const uint at = input_of(gl_WorkGroupID.y) + col * SIZE_OF(X_TYPE);
    const uint word = input_words[at / 4];
    return X_TYPE == F32 ? uintBitsToFloat(word) : widen_pair(X_TYPE, word >> at % 4 * 8).x;
}

/* Columns past the last are zero. */
vec4 load_quad(uint first) {
    precise vec4 values;
    UNROLL
    for (uint i = 0; i < 4; i++) {
        const uint col = min(first + i, launch.cols - 1);
        values[i] = load_element(GATHERED == 0 ? col : header_word(HEADER_ENTRIES + col));
        if (COLUMN_SCALED != 0)
            values[i] *=
                uintBitsToFloat(header_word(HEADER_ENTRIES + GATHERED * launch.cols + col));
    }
    return mix(vec4(0), values, lessThan(first + uvec4(0, 1, 2, 3), uvec4(launch.cols)));
}

void store_quad(uint col, vec4 values) {
    const uint at = output_of(gl_WorkGroupID.y) + col * INPUT_SIZE;
    if (INPUT_TYPE == F32) {
        output_quads[at / 16] = floatBitsToUint(values);
    } else if (INPUT_TYPE == S8) {
        output_words[at / 4] = pack_bytes(ivec4(values));
    } else {
        output_words[at / 4] = narrow_pair(INPUT_TYPE, values.xy);
        output_words[at / 4 + 1] = narrow_pair(INPUT_TYPE, values.zw);
    }
}

/* As bits, among which a NaN is larger than any number. */
shared uint peaks[THREADS / PEAK_THREADS];

uint block_peak(uint first, uint last) {
    const uint block = gl_LocalInvocationID.x / PEAK_THREADS;
    if (gl_LocalInvocationID.x % PEAK_THREADS == 0)
        peaks[block] = 0;
    uvec4 own = uvec4(0);
    for (uint col = first; col < last; col += 4 * THREADS)
        own = max(own, floatBitsToUint(load_quad(col)) & MAGNITUDE_BITS);
    barrier();
    atomicMax(peaks[block], max(max(own.x, own.y), max(own.z, own.w)));
    barrier();
    return peaks[block];
}

void store_rounded(uint col, vec4 values, float scale) {
    UNROLL
    for (uint i = 0; i < 4; i++)
        values[i] = code_value(values[i], scale);
    store_quad(col, INPUT_IS_CODES != 0 ? values : values * scale);
    if (INPUT_IS_CODES != 0 && col % INPUT_SCALE_COLS == 0)
        output_words[output_of(gl_WorkGroupID.y) / 4 + input_scale_index(col)] =
            floatBitsToUint(scale);
}

void main() {
    const uint first = 4 * (task() * THREADS + gl_LocalInvocationID.x);
    const uint last = TAKES_WHOLE_TOKENS ? padded_cols() : min(first + 4, padded_cols());
    const float scale = X_QUANTIZATION == 0 ? 1 : block_scale(block_peak(first, last));
    for (uint col = first; col < last; col += 4 * THREADS) {
        if (X_QUANTIZATION == 0)
            store_quad(col, load_quad(col));
        else
            store_rounded(col, load_quad(col), scale);
    }
}
