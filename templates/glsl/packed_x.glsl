/* A token as MULTIPLY reads it: INPUT_TYPE values, 16-byte aligned and padded with zeros to whole
 * blocks. If they are codes, an f32 scale for each 32 follows. X may be so already. */

const uint INPUT_SIZE = SIZE_OF(INPUT_TYPE);
const uint INPUT_SCALE_COLS = 32;

uint block_count() {
    return divide_up(launch.cols, BLOCK_COLS);
}

uint padded_cols() {
    return block_count() * BLOCK_COLS;
}

/* In words from the start of the token. */
uint input_scale_index(uint col) {
    return padded_cols() / 4 * INPUT_SIZE + col / INPUT_SCALE_COLS;
}

float load_input_scale(uint token, uint col) {
    if (INPUT_IS_CODES == 0)
        return 1;
    return uintBitsToFloat(input_words[input_of(token) / 4 + input_scale_index(col)]);
}
