/* mma, mma.sp and ldmatrix. Every input type is widened to f32, in which products are exact, and so
 * is a sum of 32 products of bytes. The products are summed in order, and then added to C. */
#include "ptxsim/instructions/layout.h"
#include "ptxsim/instructions/memory.h"
#include "ptxsim/instructions/packed.h"

enum { ROWS = 16, COLUMNS = 8, MAX_STORED = 32, MAX_DEPTH = 64, FRAGMENT_WORDS = 4 };
enum { ORDERED_NIBBLES = 0x7310, DISTINCT_NIBBLES = 0x7bde }; /* a bit for each legal one */

typedef float matrix_row_t __attribute__((vector_size(COLUMNS * sizeof(float))));

/* A fragment's values: word after word, each as widen_row leaves it. */
typedef struct {
    float values[FRAGMENT_WORDS * BYTES_PER_ROW];
} fragment_t;

/* layout.c turned around, for one size of element: where in a fragment each element is. */
typedef struct {
    uint16_t a[ROWS][MAX_STORED], b[MAX_DEPTH][COLUMNS];
    metadata_place_t metadata[2][ROWS][MAX_STORED / 2];
} operand_tables_t;

static operand_tables_t tables_by_size[2]; /* of halves, and of bytes */
static uint8_t c_index[FRAGMENT_WORDS][WARP_SIZE], loaded_index[2][2][WARP_SIZE];
static uint8_t b_rows[MAX_STORED][16];

static void tabulate_operands(operand_tables_t *tables, unsigned per_word) {
    for (unsigned index = 0; index < FRAGMENT_WORDS * per_word * WARP_SIZE; index++) {
        const unsigned word = index / per_word;
        const fragment_place_t at = {word % WARP_SIZE, word / WARP_SIZE, index % per_word,
                                     per_word};
        const matrix_place_t a = place_in_a(at), b = place_in_b(at);
        tables->a[a.row][a.column] = tables->b[b.row][b.column] = (uint16_t)index;
        for (unsigned selector = 0; selector < 2; selector++)
            tables->metadata[selector][a.row][a.column / 2] = metadata_of(a, per_word, selector);
    }
}

static void tabulate(void) {
    tabulate_operands(&tables_by_size[0], 2);
    tabulate_operands(&tables_by_size[1], 4);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        for (unsigned number = 0; number < 4; number++) {
            const matrix_place_t c = place_in_c((fragment_place_t){lane, number, 0, 1});
            const matrix_place_t loaded =
                place_in_loaded((fragment_place_t){lane, 0, number % 2, 2}, number / 2);
            c_index[number][lane] = (uint8_t)(c.row * COLUMNS + c.column);
            loaded_index[number / 2][number % 2][lane] = (uint8_t)(loaded.row * 8 + loaded.column);
        }
    }
    for (unsigned column = 0; column < MAX_STORED; column++) {
        for (unsigned nibble = 0; nibble < 16; nibble++)
            b_rows[column][nibble] = (uint8_t)expanded_column(column, nibble);
    }
}

static void widen(const warp_t *self, unsigned first_operand, unsigned word_count,
                  value_type_t type, fragment_t *out) {
    const size_t per_row = type.bits == 8 ? BYTES_PER_ROW : HALVES_PER_ROW;
    for (unsigned word = 0; word < word_count; word++)
        widen_row(operand(self, self->current, first_operand + word), type.kind,
                  out->values + word * per_row);
}

static void require_whole_warp(const warp_t *self) {
    if (self->active != ALL_LANES)
        fault(self, first_lane(self->active), FAILURE_UNDEFINED,
              "this instruction needs a whole warp, and lane %u has exited or does not exist",
              first_lane(~self->active));
}

/* Eight rows at a time, so that the sums stay in registers. */
INLINE void multiply_dense(const operand_tables_t *tables, unsigned stored, const fragment_t *a,
                           const matrix_row_t *b, matrix_row_t *product) {
    for (unsigned first = 0; first < ROWS; first += 8) {
        matrix_row_t sums[8] = {0};
        for (unsigned column = 0; column < stored; column++) {
            for (unsigned index = 0; index < 8; index++)
                sums[index] += a->values[tables->a[first + index][column]] * b[column];
        }
        memcpy(product + first, sums, sizeof sums);
    }
}

/* CUTLASS pads with a nibble of 0, which is harmless beside zeros. */
INLINE void multiply_sparse(const warp_t *self, const operand_tables_t *tables, unsigned stored,
                            const fragment_t *a, const matrix_row_t *b, matrix_row_t *product) {
    const instruction_t *in = self->current;
    const row_t *metadata = operand(self, in, in->operand_count - 1U);
    const unsigned legal = in->matrix.ordered ? ORDERED_NIBBLES : DISTINCT_NIBBLES;
    for (unsigned index = 0; index < ROWS; index++) {
        matrix_row_t sum = {0};
        for (unsigned column = 0; column < stored; column += 2) {
            const metadata_place_t at = tables->metadata[in->matrix.selector][index][column / 2];
            const unsigned nibble = metadata->lane[at.lane] >> 4 * at.nibble & 15;
            const float first = a->values[tables->a[index][column]];
            const float second = a->values[tables->a[index][column + 1]];
            if (!(legal >> nibble & 1) && (nibble || first != 0 || second != 0))
                fault(self, at.lane, FAILURE_UNDEFINED,
                      "illegal sparse metadata: nibble %u of 0x%08x is 0x%x", at.nibble,
                      metadata->lane[at.lane], nibble);
            sum += first * b[b_rows[column][nibble]];
            sum += second * b[b_rows[column + 1][nibble]];
        }
        product[index] = sum;
    }
}

INLINE void accumulate(warp_t *self, const instruction_t *in, unsigned first_c,
                       const float *product) {
    const bool is_integer = in->matrix.a.kind <= TYPE_SIGNED;
    const int64_t most = in->matrix.saturates ? INT32_MAX : INT64_MAX;
    row_t sums[FRAGMENT_WORDS];
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++) {
        const row_t *c = operand(self, in, first_c + word);
        float terms[WARP_SIZE];
        EACH_LANE(lane) terms[lane] = product[c_index[word][lane]];
        if (is_integer) {
            EACH_LANE(lane) {
                const int64_t sum = (int64_t)get_s32(c, lane) + (int32_t)terms[lane];
                sums[word].lane[lane] = (uint32_t)(sum > most ? most : sum < ~most ? ~most : sum);
            }
        } else {
            EACH_LANE(lane) put_f32(&sums[word], lane, get_f32(c, lane) + terms[lane]);
        }
    }
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++)
        *operand(self, in, word) = sums[word];
}

/* The operands are D, A, B and C, and for mma.sp the metadata. */
static VECTORIZED void multiply(warp_t *self, const instruction_t *in) {
    const bool has_bytes = in->matrix.a.bits == 8;
    const operand_tables_t *tables = &tables_by_size[has_bytes];
    const unsigned stored = has_bytes ? 32 : 16, b_words = in->matrix.sparse ? 4 : 2;
    fragment_t a, b;
    matrix_row_t b_matrix[MAX_DEPTH];
    union {
        matrix_row_t rows[ROWS];
        float values[ROWS * COLUMNS];
    } product;
    require_whole_warp(self);
    widen(self, FRAGMENT_WORDS, FRAGMENT_WORDS, in->matrix.a, &a);
    widen(self, 2 * FRAGMENT_WORDS, b_words, in->matrix.b, &b);
    for (unsigned depth = 0; depth < stored * b_words / 2; depth++) {
        for (unsigned column = 0; column < COLUMNS; column++)
            b_matrix[depth][column] = b.values[tables->b[depth][column]];
    }
    if (in->matrix.sparse)
        multiply_sparse(self, tables, stored, &a, b_matrix, product.rows);
    else
        multiply_dense(tables, stored, &a, b_matrix, product.rows);
    accumulate(self, in, 2 * FRAGMENT_WORDS + b_words, product.values);

    ptxsim_counters_t *counters = &self->block->counters;
    *(!has_bytes                         ? &counters->half_multiply_adds
      : in->matrix.a.kind <= TYPE_SIGNED ? &counters->int8_multiply_adds
                                         : &counters->fp8_multiply_adds) +=
        (uint64_t)stored * ROWS * COLUMNS;
}

/* Lane 8 i + y gives the address of row y of matrix i. */
static VECTORIZED void load_matrices(warp_t *self, const instruction_t *in) {
    const unsigned count = in->output_count;
    request_t access;
    union {
        payload_t data;
        uint16_t matrices[4][8 * 8];
    } loaded;
    require_whole_warp(self);
    start_request(&access, self, operand(self, in, count), in->memory.displacement, SPACE_SHARED);
    access.lanes = ALL_LANES >> (WARP_SIZE - 8 * count);
    shared_read(self, &access, &loaded.data);
    count_wavefronts(self, &access, true);
    const uint8_t *low = loaded_index[in->memory.transposed][0];
    const uint8_t *high = loaded_index[in->memory.transposed][1];
    for (unsigned matrix = 0; matrix < count; matrix++) {
        const uint16_t *elements = loaded.matrices[matrix];
        row_t *to = operand(self, in, matrix);
        EACH_LANE(lane) to->lane[lane] = elements[low[lane]] | (uint32_t)elements[high[lane]] << 16;
    }
}

static void decode_collective(parser_t *self) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tabulate);
    self->in->flow = FLOW_COLLECTIVE;
}

static void decode_load_matrices(parser_t *self) {
    instruction_t *in = self->in;
    decode_collective(self);
    need_target(self, 75);
    in->memory.transposed = take(self, "trans");
    in->memory.size = 16;
    parse_vector(self, 1U << expect_choice(self, "x1|x2|x4"), 32, parse_output);
    expect_mark(self, ',');
    in->memory.displacement = parse_address(self, SPACE_SHARED);
}

static void decode_matrix_types(parser_t *self) {
    instruction_t *in = self->in;
    const bool is_integer = expect_choice(self, "f32|s32");
    const value_type_t a = in->matrix.a =
        expect_type(self, is_integer ? "s8|u8" : "f16|bf16|e4m3|e5m2");
    const bool is_fp8 = !is_integer && a.bits == 8;
    in->matrix.b = expect_type(self, is_integer           ? "s8|u8"
                                     : is_fp8             ? "e4m3|e5m2"
                                     : a.kind == TYPE_F16 ? "f16"
                                                          : "bf16");
    expect_type(self, is_integer ? "s32" : "f32");
    in->matrix.saturates = is_integer && take(self, "satfinite");
    if (is_fp8 && in->matrix.sparse)
        refuse_form(self);
    if (expect_choice(self, "m16n8k16|m16n8k32|m16n8k64") != (a.bits == 8) + in->matrix.sparse)
        refuse_form(self);
    need_target(self, is_fp8 ? 89 : 80);
}

static void decode_multiply(parser_t *self) {
    instruction_t *in = self->in;
    decode_collective(self);
    in->matrix.ordered = take(self, "sp::ordered_metadata");
    in->matrix.sparse = in->matrix.ordered || take(self, "sp");
    decode_matrix_types(self);
    parse_vector(self, FRAGMENT_WORDS, 32, parse_output);
    for (unsigned input = 0; input < 3; input++) {
        expect_mark(self, ',');
        parse_vector(self, input == 1 && !in->matrix.sparse ? 2 : FRAGMENT_WORDS, 32, parse_input);
    }
    if (in->matrix.sparse) {
        parse_operands(self, "w");
        expect_mark(self, ',');
        in->matrix.selector = (uint8_t)expect_count(self, in->matrix.a.bits == 16);
    }
}

const form_t matrix_forms[] = {
    {"mma.sync.aligned.row.col.*", PTXSIM_MATRIX, multiply, NULL, decode_multiply},
    {"ldmatrix.sync.aligned.m8n8.shared|shared::cta.b16.*", PTXSIM_SHARED, load_matrices, NULL,
     decode_load_matrices},
    {0},
};
