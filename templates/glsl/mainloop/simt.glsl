/* MULTIPLY for many tokens, in register tiles. A worker is a thread, with WORKER_BANDS bands by
 * WORKER_TOKENS tokens. Those are interleaved with its neighbours', so that threads read successive
 * weights from shared memory, share their inputs, and store successive bands of Y. */

shared Piece shared_weights[SPAN_SQUARES][SQUARE_PIECES][TILE_BANDS];
/* The 16 bytes of padding put the squares of a token, which are stored together, in other banks. */
shared Inputs shared_inputs[SPAN_SQUARES][TILE_TOKENS + 4 / SQUARE_PIECES];

const uint SUM_COUNT = WORKER_TOKENS * WORKER_BANDS;
vec4 sums[SUM_COUNT];
Partial partials[SUM_COUNT];

void keep_square(uint band, uint square, Square weights) {
    UNROLL
    for (uint i = 0; i < SQUARE_PIECES; i++)
        shared_weights[square][i][band] = weights[i];
}

void keep_inputs(uint token, uint square, Inputs inputs) {
    shared_inputs[square][token] = inputs;
}

/* Only codes leave scales for the sums. Shared variables that nothing uses take no room. */
shared vec4 shared_scales[TILE_BANDS];
shared uvec4 shared_offsets[TILE_BANDS];
shared float shared_input_scales[TILE_TOKENS];

void keep_scaling(uint band, Scaling scaling) {
    if (INPUT_IS_CODES == 0)
        return;
    shared_scales[band] = scaling.scale;
    if (OFFSETS != 0)
        shared_offsets[band] =
            OFFSETS == ZERO_POINTS ? scaling.zero : floatBitsToUint(scaling.offset);
}

void keep_input_scale(uint token, float scale) {
    shared_input_scales[token] = scale;
}

Scaling kept_scaling(uint band) {
    Scaling scaling = Scaling(vec4(1), vec4(0), uvec4(ZERO_CODE));
    if (INPUT_IS_CODES == 0)
        return scaling;
    scaling.scale = shared_scales[band];
    if (OFFSETS == ZERO_POINTS)
        scaling.zero = shared_offsets[band];
    if (OFFSETS == FLOAT_OFFSETS)
        scaling.offset = uintBitsToFloat(shared_offsets[band]);
    return scaling;
}

uint own_band(uint i) {
    return i * WORKERS_DOWN + gl_LocalInvocationID.x % WORKERS_DOWN;
}

/* With one worker across, the compiler sees that all threads read the same inputs. */
uint own_token(uint i) {
    return WORKERS_ACROSS == 1 ? i : i * WORKERS_ACROSS + gl_LocalInvocationID.x / WORKERS_DOWN;
}

void multiply_square(uint square) {
    Square weights[WORKER_BANDS];
    UNROLL
    for (uint band = 0; band < WORKER_BANDS; band++) {
        UNROLL
        for (uint i = 0; i < SQUARE_PIECES; i++)
            weights[band][i] = shared_weights[square][i][own_band(band)];
    }
    UNROLL
    for (uint token = 0; token < WORKER_TOKENS; token++) {
        const Inputs inputs = shared_inputs[square][own_token(token)];
        UNROLL
        for (uint band = 0; band < WORKER_BANDS; band++)
            multiply_add(partials[token * WORKER_BANDS + band], weights[band], inputs);
    }
}

void multiply_span() {
    UNROLL
    for (uint i = 0; i < SUM_COUNT; i++)
        partials[i] = begin_span(sums[i]);
    ROLLED
    for (uint square = 0; square < SPAN_SQUARES; square++)
        multiply_square(square);

    Scaling scalings[WORKER_BANDS];
    UNROLL
    for (uint band = 0; band < WORKER_BANDS; band++)
        scalings[band] = kept_scaling(own_band(band));
    UNROLL
    for (uint token = 0; token < WORKER_TOKENS; token++) {
        const float input_scale = INPUT_IS_CODES == 0 ? 1 : shared_input_scales[own_token(token)];
        UNROLL
        for (uint band = 0; band < WORKER_BANDS; band++) {
            const uint i = token * WORKER_BANDS + band;
            sums[i] = end_span(sums[i], partials[i], scalings[band], input_scale);
        }
    }
}

void main() {
    UNROLL
    for (uint i = 0; i < SUM_COUNT; i++)
        sums[i] = vec4(0);
    multiply_all_spans();

    /* Storing takes much code, so there is one copy of it, and the sums move up to meet it. An
     * index that varied would force them out of their registers. */
    ROLLED
    for (uint i = 0; i < SUM_COUNT; i++) {
        store_band(first_token() + own_token(i / WORKER_BANDS),
                   first_row() + 4 * own_band(i % WORKER_BANDS), sums[0]);
        UNROLL
        for (uint j = 1; j < SUM_COUNT; j++)
            sums[j - 1] = sums[j];
    }
}
