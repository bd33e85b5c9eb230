/* The layout of a packed token, which the GEMM reads: values of PACKED_X_TYPE, 16-byte aligned and
 * zero-padded to a multiple of CODE_BLOCK_K. If they are quantized, an f32 scale for each 32
 * follows. X that already has this layout is read in place. */

const uint PACKED_X_SIZE = SIZE_OF(PACKED_X_TYPE);
const uint X_SCALE_K = 32;

uint code_block_count() {
    return divide_up(launch.k, CODE_BLOCK_K);
}

uint padded_k() {
    return code_block_count() * CODE_BLOCK_K;
}

/* In words from the start of the token. */
uint x_scale_index(uint k) {
    return padded_k() / 4 * PACKED_X_SIZE + k / X_SCALE_K;
}

float load_x_scale(uint token, uint k) {
    if (PACKED_X_IS_QUANTIZED == 0)
        return 1;
    return uintBitsToFloat(input_words[input_address(token) / 4 + x_scale_index(k)]);
}
