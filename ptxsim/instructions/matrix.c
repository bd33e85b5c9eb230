/* mma, mma.sp and ldmatrix. Every input type is widened to f32, in which products are exact, and so
 * is a sum of 32 products of bytes. The products are summed in order, and then added to C. */
#include "ptxsim/instructions/layout.h"
#include "ptxsim/instructions/memory.h"
#include "ptxsim/instructions/packed.h"

enum { MMA_M = 16, MMA_N = 8, MAX_STORED_K = 32, MAX_K = 64, FRAGMENT_WORDS = 4 };
enum { ORDERED_NIBBLES = 0x7310, DISTINCT_NIBBLES = 0x7bde }; /* a bit for each legal one */

typedef float matrix_row_t __attribute__((vector_size(MMA_N * sizeof(float))));

/* A fragment's values: word after word, each as widen_reg leaves it. */
typedef struct {
    float values[FRAGMENT_WORDS * BYTES_PER_REG];
} fragment_t;

/* The inverse of layout.c, for one element size: each matrix element's index in a fragment. */
typedef struct {
    uint16_t a[MMA_M][MAX_STORED_K], b[MAX_K][MMA_N];
    metadata_place_t metadata[2][MMA_M][MAX_STORED_K / 2];
} operand_tables_t;

static operand_tables_t tables_by_size[2]; /* of halves, and of bytes */
static uint8_t c_index[FRAGMENT_WORDS][WARP_SIZE], loaded_index[2][2][WARP_SIZE];
static uint8_t b_rows[MAX_STORED_K][16];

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
            c_index[number][lane] = (uint8_t)(c.row * MMA_N + c.column);
            loaded_index[number / 2][number % 2][lane] = (uint8_t)(loaded.row * 8 + loaded.column);
        }
    }
    for (unsigned column = 0; column < MAX_STORED_K; column++) {
        for (unsigned nibble = 0; nibble < 16; nibble++)
            b_rows[column][nibble] = (uint8_t)expanded_column(column, nibble);
    }
}

static void widen(const warp_t *warp, unsigned first_operand, unsigned word_count,
                  value_type_t type, fragment_t *out) {
    const size_t per_reg = type.bits == 8 ? BYTES_PER_REG : HALVES_PER_REG;
    for (unsigned word = 0; word < word_count; word++)
        widen_reg(operand(warp, warp->current, first_operand + word), type.kind,
                  out->values + word * per_reg);
}

static void require_whole_warp(const warp_t *warp) {
    if (warp->active != ALL_LANES)
        fault(warp, first_lane(warp->active), FAILURE_UNDEFINED,
              "this instruction needs a whole warp, and lane %u has exited or does not exist",
              first_lane(~warp->active));
}

/* Eight rows of A at a time, so that the accumulators stay in registers. */
INLINE void multiply_dense(const operand_tables_t *tables, unsigned stored, const fragment_t *a,
                           const matrix_row_t *b, matrix_row_t *product) {
    for (unsigned first = 0; first < MMA_M; first += 8) {
        matrix_row_t sums[8] = {0};
        for (unsigned column = 0; column < stored; column++) {
            for (unsigned index = 0; index < 8; index++)
                sums[index] += a->values[tables->a[first + index][column]] * b[column];
        }
        memcpy(product + first, sums, sizeof sums);
    }
}

/* CUTLASS pads with a nibble of 0, which is harmless beside zeros. */
INLINE void multiply_sparse(const warp_t *warp, const operand_tables_t *tables, unsigned stored,
                            const fragment_t *a, const matrix_row_t *b, matrix_row_t *product) {
    const instruction_t *insn = warp->current;
    const warp_reg_t *metadata = operand(warp, insn, insn->operand_count - 1U);
    const unsigned legal = insn->matrix.ordered ? ORDERED_NIBBLES : DISTINCT_NIBBLES;
    for (unsigned index = 0; index < MMA_M; index++) {
        matrix_row_t sum = {0};
        for (unsigned column = 0; column < stored; column += 2) {
            const metadata_place_t at = tables->metadata[insn->matrix.selector][index][column / 2];
            const unsigned nibble = metadata->lane[at.lane] >> 4 * at.nibble & 15;
            const float first = a->values[tables->a[index][column]];
            const float second = a->values[tables->a[index][column + 1]];
            if (!(legal >> nibble & 1) && (nibble || first != 0 || second != 0))
                fault(warp, at.lane, FAILURE_UNDEFINED,
                      "illegal sparse metadata: nibble %u of 0x%08x is 0x%x", at.nibble,
                      metadata->lane[at.lane], nibble);
            sum += first * b[b_rows[column][nibble]];
            sum += second * b[b_rows[column + 1][nibble]];
        }
        product[index] = sum;
    }
}

INLINE void accumulate(warp_t *warp, const instruction_t *insn, unsigned first_c,
                       const float *product) {
    const bool is_integer = insn->matrix.a.kind <= TYPE_SIGNED;
    const int64_t limit = insn->matrix.saturates ? INT32_MAX : INT64_MAX;
    warp_reg_t sums[FRAGMENT_WORDS];
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++) {
        const warp_reg_t *c = operand(warp, insn, first_c + word);
        float terms[WARP_SIZE];
        EACH_LANE(lane) terms[lane] = product[c_index[word][lane]];
        if (is_integer) {
            EACH_LANE(lane) {
                const int64_t sum = (int64_t)get_s32(c, lane) + (int32_t)terms[lane];
                sums[word].lane[lane] = (uint32_t)(sum > limit    ? limit
                                                   : sum < ~limit ? ~limit
                                                                  : sum);
            }
        } else {
            EACH_LANE(lane) put_f32(&sums[word], lane, get_f32(c, lane) + terms[lane]);
        }
    }
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++)
        *operand(warp, insn, word) = sums[word];
}

/* The operands are D, A, B and C, and for mma.sp the metadata. */
static VECTORIZED void multiply(warp_t *warp, const instruction_t *insn) {
    const bool has_bytes = insn->matrix.a.bits == 8;
    const operand_tables_t *tables = &tables_by_size[has_bytes];
    const unsigned stored = has_bytes ? 32 : 16, b_words = insn->matrix.sparse ? 4 : 2;
    fragment_t a, b;
    matrix_row_t b_matrix[MAX_K];
    union {
        matrix_row_t rows[MMA_M];
        float values[MMA_M * MMA_N];
    } product;
    require_whole_warp(warp);
    widen(warp, FRAGMENT_WORDS, FRAGMENT_WORDS, insn->matrix.a, &a);
    widen(warp, 2 * FRAGMENT_WORDS, b_words, insn->matrix.b, &b);
    for (unsigned k = 0; k < stored * b_words / 2; k++) {
        for (unsigned column = 0; column < MMA_N; column++)
            b_matrix[k][column] = b.values[tables->b[k][column]];
    }
    if (insn->matrix.sparse)
        multiply_sparse(warp, tables, stored, &a, b_matrix, product.rows);
    else
        multiply_dense(tables, stored, &a, b_matrix, product.rows);
    accumulate(warp, insn, 2 * FRAGMENT_WORDS + b_words, product.values);

    ptxsim_counters_t *counters = &warp->block->counters;
    *(!has_bytes                           ? &counters->half_multiply_adds
      : insn->matrix.a.kind <= TYPE_SIGNED ? &counters->int8_multiply_adds
                                           : &counters->fp8_multiply_adds) +=
        (uint64_t)stored * MMA_M * MMA_N;
}

/* Lane 8 i + y gives the address of row y of matrix i. */
static VECTORIZED void load_matrices(warp_t *warp, const instruction_t *insn) {
    const unsigned count = insn->output_count;
    request_t access;
    union {
        payload_t data;
        uint16_t matrices[4][8 * 8];
    } loaded;
    require_whole_warp(warp);
    start_request(&access, warp, operand(warp, insn, count), insn->memory.displacement,
                  SPACE_SHARED);
    access.lanes = ALL_LANES >> (WARP_SIZE - 8 * count);
    shared_read(warp, &access, &loaded.data);
    count_wavefronts(warp, &access, true);
    const uint8_t *low = loaded_index[insn->memory.transposed][0];
    const uint8_t *high = loaded_index[insn->memory.transposed][1];
    for (unsigned matrix = 0; matrix < count; matrix++) {
        const uint16_t *elements = loaded.matrices[matrix];
        warp_reg_t *to = operand(warp, insn, matrix);
        EACH_LANE(lane) to->lane[lane] = elements[low[lane]] | (uint32_t)elements[high[lane]] << 16;
    }
}

static void decode_collective(parser_t *parser) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tabulate);
    parser->insn->flow = FLOW_COLLECTIVE;
}

static void decode_load_matrices(parser_t *parser) {
    instruction_t *insn = parser->insn;
    decode_collective(parser);
    require_sm(parser, 75);
    insn->memory.transposed = take_modifier(parser, "trans");
    insn->memory.size = 16;
    parse_vector(parser, 1U << expect_modifier_choice(parser, "x1|x2|x4"), 32, parse_output);
    expect_punct(parser, ',');
    insn->memory.displacement = parse_address(parser, SPACE_SHARED);
}

static void decode_matrix_types(parser_t *parser) {
    instruction_t *insn = parser->insn;
    const bool is_integer = expect_modifier_choice(parser, "f32|s32");
    const value_type_t a = insn->matrix.a =
        expect_type(parser, is_integer ? "s8|u8" : "f16|bf16|e4m3|e5m2");
    const bool is_fp8 = !is_integer && a.bits == 8;
    insn->matrix.b = expect_type(parser, is_integer           ? "s8|u8"
                                         : is_fp8             ? "e4m3|e5m2"
                                         : a.kind == TYPE_F16 ? "f16"
                                                              : "bf16");
    expect_type(parser, is_integer ? "s32" : "f32");
    insn->matrix.saturates = is_integer && take_modifier(parser, "satfinite");
    if (is_fp8 && insn->matrix.sparse)
        unsupported_instruction(parser);
    if (expect_modifier_choice(parser, "m16n8k16|m16n8k32|m16n8k64") !=
        (a.bits == 8) + insn->matrix.sparse)
        unsupported_instruction(parser);
    require_sm(parser, is_fp8 ? 89 : 80);
}

static void decode_multiply(parser_t *parser) {
    instruction_t *insn = parser->insn;
    decode_collective(parser);
    insn->matrix.ordered = take_modifier(parser, "sp::ordered_metadata");
    insn->matrix.sparse = insn->matrix.ordered || take_modifier(parser, "sp");
    decode_matrix_types(parser);
    parse_vector(parser, FRAGMENT_WORDS, 32, parse_output);
    for (unsigned input = 0; input < 3; input++) {
        expect_punct(parser, ',');
        parse_vector(parser, input == 1 && !insn->matrix.sparse ? 2 : FRAGMENT_WORDS, 32,
                     parse_input);
    }
    if (insn->matrix.sparse) {
        parse_operands(parser, "w");
        expect_punct(parser, ',');
        insn->matrix.selector = (uint8_t)expect_count(parser, insn->matrix.a.bits == 16);
    }
}

const form_t matrix_forms[] = {
    {"mma.sync.aligned.row.col.*", PTXSIM_MATRIX, multiply, NULL, decode_multiply},
    {"ldmatrix.sync.aligned.m8n8.shared|shared::cta.b16.*", PTXSIM_SHARED, load_matrices, NULL,
     decode_load_matrices},
    {0},
};
