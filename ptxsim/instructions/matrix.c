/* mma, mma.sp and ldmatrix. */
#include "ptxsim/instructions/layout.h"
#include "ptxsim/instructions/memory.h"
#include "ptxsim/instructions/tensor_core.h"

static uint8_t loaded_index[2][2][WARP_SIZE];

static void tabulate(void) {
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        for (unsigned number = 0; number < 4; number++) {
            const matrix_place_t loaded =
                place_in_loaded((fragment_place_t){lane, 0, number % 2, 2}, number / 2);
            loaded_index[number / 2][number % 2][lane] = (uint8_t)(loaded.row * 8 + loaded.column);
        }
    }
}

/* The operands are D, A, B and C, and for mma.sp the metadata. */
static void multiply(warp_t *warp, const instruction_t *insn) {
    const unsigned b_words = insn->matrix.sparse ? 4 : 2, first_c = 2 * FRAGMENT_WORDS + b_words;
    fragment_t elements;
    matrix_a_t a;
    matrix_b_t b;
    warp_reg_t sums[FRAGMENT_WORDS];
    require_whole_warp(warp);
    widen_operands(warp, FRAGMENT_WORDS, FRAGMENT_WORDS, insn->matrix.a, &elements);
    arrange_a(warp, &elements, FROM_REGISTERS, operand(warp, insn, insn->operand_count - 1U), &a);
    widen_operands(warp, 2 * FRAGMENT_WORDS, b_words, insn->matrix.b, &elements);
    arrange_b(warp, &elements, FROM_REGISTERS, &b);
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++)
        sums[word] = *operand(warp, insn, first_c + word);
    multiply_and_add(warp, &a, &b, sums);
    for (unsigned word = 0; word < FRAGMENT_WORDS; word++)
        *operand(warp, insn, word) = sums[word];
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

static void decode_load_matrices(parser_t *parser) {
    instruction_t *insn = parser->insn;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tabulate);
    insn->flow = FLOW_COLLECTIVE;
    require_sm(parser, 75);
    insn->memory.transposed = take_modifier(parser, "trans");
    insn->memory.size = 16;
    parse_vector(parser, 1U << expect_modifier_choice(parser, "x1|x2|x4"), 32, parse_output);
    expect_punct(parser, ',');
    insn->memory.displacement = parse_address(parser, SPACE_SHARED);
}

static void decode_multiply(parser_t *parser) {
    instruction_t *insn = parser->insn;
    insn->matrix.ordered = take_modifier(parser, "sp::ordered_metadata");
    insn->matrix.sparse = insn->matrix.ordered || take_modifier(parser, "sp");
    decode_matrix_types(parser);
    const bool is_fp8 = insn->matrix.a.kind >= TYPE_E4M3;
    expect_type(parser, insn->matrix.a.kind <= TYPE_SIGNED ? "s32" : "f32");
    if ((is_fp8 && insn->matrix.sparse) ||
        16U << expect_modifier_choice(parser, "m16n8k16|m16n8k32|m16n8k64") != dense_k(insn))
        unsupported_instruction(parser);
    require_sm(parser, is_fp8 ? 89 : 80);
    decode_tensor_core(parser, false);
    parse_vector(parser, FRAGMENT_WORDS, 32, parse_output);
    for (unsigned input = 0; input < 3; input++) {
        expect_punct(parser, ',');
        parse_vector(parser, input == 1 && !insn->matrix.sparse ? 2 : FRAGMENT_WORDS, 32,
                     parse_input);
    }
    if (insn->matrix.sparse)
        parse_metadata(parser);
}

const form_t matrix_forms[] = {
    {"mma.sync.aligned.row.col.*", PTXSIM_MATRIX, multiply, NULL, decode_multiply},
    {"ldmatrix.sync.aligned.m8n8.shared|shared::cta.b16.*", PTXSIM_SHARED, load_matrices, NULL,
     decode_load_matrices},
    {0},
};
