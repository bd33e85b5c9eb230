/* What the loops for many tokens share. A workgroup decodes one span of its tile's weights into
 * shared memory, puts the same columns of X beside them, and multiplies. The loop that follows
 * decides how they lie there. */

const uint WORKERS_DOWN = TILE_BANDS / WORKER_BANDS;     /* workers along W */
const uint WORKERS_ACROSS = TILE_TOKENS / WORKER_TOKENS; /* and along X */

void keep_square(uint band, uint square, Square weights);
void keep_scaling(uint band, Scaling scaling);
void keep_inputs(uint token, uint square, Inputs inputs);
void keep_input_scale(uint token, float scale);
void multiply_span();

uint first_token() {
    return gl_WorkGroupID.y * TILE_TOKENS;
}

/* Neighbouring threads read neighbouring bands, and each takes two squares, which share a line or
 * a quad in most formats. */
void stage_weights(uint col, uint piece) {
    const Band band = band_at(piece % TILE_BANDS);
    const Block block = open_block(band, col / BLOCK_COLS);
    const Scaling scaling = load_scaling(band, col);
    const uint pair = piece / TILE_BANDS, in_block = col % BLOCK_COLS / 8 + pair;
    keep_square(band.index, 2 * pair, decode_square(block, 2 * in_block, scaling));
    keep_square(band.index, 2 * pair + 1, decode_square(block, 2 * in_block + 1, scaling));
    if (pair == 0)
        keep_scaling(band.index, scaling);
}

/* Neighbouring threads read along a token. */
void stage_inputs(uint col, uint piece) {
    const uint token = piece / SPAN_SQUARES, square = piece % SPAN_SQUARES;
    keep_inputs(token, square, load_inputs(first_token() + token, col / 4 + square));
    if (INPUT_IS_CODES != 0 && square == 0)
        keep_input_scale(token, load_input_scale(first_token() + token, col));
}

/* Every thread makes the same number of turns, so a driver can unroll them and overlap the loads.
 */
void stage_span(uint col) {
    const uint weight_pieces = TILE_BANDS * SPAN_SQUARES / 2,
               input_pieces = TILE_TOKENS * SPAN_SQUARES;
    const uint thread = gl_LocalInvocationID.x, threads = gl_WorkGroupSize.x;
    for (uint first = 0; first < weight_pieces; first += threads)
        if (weight_pieces % threads == 0 || first + thread < weight_pieces)
            stage_weights(col, first + thread);
    for (uint first = 0; first < input_pieces; first += threads)
        if (input_pieces % threads == 0 || first + thread < input_pieces)
            stage_inputs(col, first + thread);
}

void multiply_all_spans() {
    fill_table();
    const uvec2 range = block_range() * BLOCK_COLS;
    for (uint col = range.x; col < range.y; col += SPAN_COLS) {
        stage_span(col);
        barrier();
        multiply_span();
        barrier();
    }
}
