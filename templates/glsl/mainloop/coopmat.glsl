/* MULTIPLY for many tokens, by cooperative matrices. A worker is a subgroup. The runtime sets the
 * matrices' shape to one that the device lists, with sides that divide 16, and columns a span.
 *
 * Which thread holds which element is the driver's secret. So scales are loaded as matrices too,
 * with a stride of zero to repeat them, and sums leave through shared memory. */

#define Tokens coopmat<ELEMENT, gl_ScopeSubgroup, MATRIX_TOKENS, MATRIX_COLS, gl_MatrixUseA>
#define Weights coopmat<ELEMENT, gl_ScopeSubgroup, MATRIX_COLS, MATRIX_ROWS, gl_MatrixUseB>
#define SumsOf(type) \
    coopmat<type, gl_ScopeSubgroup, MATRIX_TOKENS, MATRIX_ROWS, gl_MatrixUseAccumulator>
#define Sums SumsOf(float)
#define Products SumsOf(PRODUCT)
#define BY_TOKEN gl_CooperativeMatrixLayoutRowMajor
#define BY_ROW gl_CooperativeMatrixLayoutColumnMajor

const uint WORKERS = WORKERS_DOWN * WORKERS_ACROSS;
const uint MATRICES_DOWN = 4 * WORKER_BANDS / MATRIX_ROWS;
const uint MATRICES_ACROSS = WORKER_TOKENS / MATRIX_TOKENS;
const uint MATRICES_DEEP = SPAN_COLS / MATRIX_COLS;
const bool SCALES_EACH_SPAN = GROUP_COLS != 0 || INPUT_IS_CODES != 0;

/* Rows stay 16-byte aligned, as matrix loads need, and the padding spreads them over the banks. */
const uint PITCH = SPAN_SQUARES + 4 / INPUT_SIZE;
shared Inputs shared_weights[4 * TILE_BANDS * PITCH];
shared Inputs shared_inputs[TILE_TOKENS * PITCH];
shared float shared_scales[4 * TILE_BANDS];
shared float shared_input_scales[TILE_TOKENS];
shared float shared_sums[WORKERS * MATRIX_TOKENS * MATRIX_ROWS];

Sums sums[MATRICES_DOWN][MATRICES_ACROSS];

void keep_square(uint band, uint square, Square weights) {
    UNROLL
    for (uint row = 0; row < 4; row++)
        shared_weights[(4 * band + row) * PITCH + square] = row_of(weights, row);
}

void keep_scaling(uint band, Scaling scaling) {
    UNROLL
    for (uint row = 0; row < 4; row++)
        shared_scales[4 * band + row] = scaling.scale[row] * BYTE_UNIT;
}

void keep_inputs(uint token, uint square, Inputs inputs) {
    shared_inputs[token * PITCH + square] = inputs;
}

void keep_input_scale(uint token, float scale) {
    shared_input_scales[token] = scale;
}

/* Where a worker's matrices begin in the tile. */
uint own_row(uint worker, uint down) {
    return worker % WORKERS_DOWN * 4 * WORKER_BANDS + down * MATRIX_ROWS;
}

uint own_token(uint worker, uint across) {
    return worker / WORKERS_DOWN * WORKER_TOKENS + across * MATRIX_TOKENS;
}

Sums scaled(Products products, uint row, uint token) {
    Sums result = Sums(products), scales;
    coopMatLoad(scales, shared_scales, row, 0, BY_TOKEN);
    result = result * scales;
    if (INPUT_IS_CODES == 0)
        return result;
    coopMatLoad(scales, shared_input_scales, token, 0, BY_ROW);
    return result * scales;
}

void multiply_span() {
    const uint worker = gl_SubgroupID;
    Tokens tokens[MATRICES_ACROSS][MATRICES_DEEP];
    UNROLL
    for (uint across = 0; across < MATRICES_ACROSS; across++) {
        UNROLL
        for (uint deep = 0; deep < MATRICES_DEEP; deep++)
            coopMatLoad(tokens[across][deep], shared_inputs,
                        own_token(worker, across) * PITCH + deep * MATRIX_COLS / 4, PITCH,
                        BY_TOKEN);
    }
    UNROLL
    for (uint down = 0; down < MATRICES_DOWN; down++) {
        const uint row = own_row(worker, down);
        Weights weights[MATRICES_DEEP];
        UNROLL
        for (uint deep = 0; deep < MATRICES_DEEP; deep++)
            coopMatLoad(weights[deep], shared_weights, row * PITCH + deep * MATRIX_COLS / 4, PITCH,
                        BY_ROW);
        UNROLL
        for (uint across = 0; across < MATRICES_ACROSS; across++) {
            Products products = Products(0);
            if (!SCALES_EACH_SPAN)
                products = Products(sums[down][across]);
            UNROLL
            for (uint deep = 0; deep < MATRICES_DEEP; deep++)
                products = coopMatMulAdd(tokens[across][deep], weights[deep], products);
            if (SCALES_EACH_SPAN)
                sums[down][across] += scaled(products, row, own_token(worker, across));
            else
                sums[down][across] = Sums(products);
        }
    }
}

/* Stores the matrix that each worker has left in shared memory. */
void store_matrices(uint down, uint across) {
    const uint bands = MATRIX_ROWS / 4;
    ROLLED
    for (uint i = gl_LocalInvocationID.x; i < WORKERS * MATRIX_TOKENS * bands;
         i += gl_WorkGroupSize.x) {
        const uint worker = i / bands / MATRIX_TOKENS;
        const uint row = own_row(worker, down) + 4 * (i % bands);
        const uint token = own_token(worker, across) + i / bands % MATRIX_TOKENS;
        vec4 values = vec4(shared_sums[4 * i], shared_sums[4 * i + 1], shared_sums[4 * i + 2],
                           shared_sums[4 * i + 3]);
        if (!SCALES_EACH_SPAN)
            values *= load_scaling(band_at(row / 4), 0).scale;
        store_band(first_token() + token, first_row() + row, values);
    }
}

void main() {
    const uint count = MATRICES_DOWN * MATRICES_ACROSS;
    UNROLL
    for (uint i = 0; i < count; i++)
        sums[i / MATRICES_ACROSS][i % MATRICES_ACROSS] = Sums(0);
    multiply_all_spans();

    /* One copy of the storing code, and no index into the sums that varies. */
    ROLLED
    for (uint turn = 0; turn < count; turn++) {
        UNROLL
        for (uint i = 0; i < count; i++)
            if (i == turn)
                coopMatStore(sums[i / MATRICES_ACROSS][i % MATRICES_ACROSS], shared_sums,
                             gl_SubgroupID * MATRIX_TOKENS * MATRIX_ROWS, MATRIX_ROWS, BY_TOKEN);
        barrier();
        store_matrices(turn / MATRICES_ACROSS, turn % MATRICES_ACROSS);
        barrier();
    }
}
