/* mov, with its packing and unpacking, and cvta. */
#include "ptxsim/execute/global.h"
#include "ptxsim/instructions/lanewise.h"

// clang-format off
LANEWISE(pack_2x8, u32, u32, (A & 0xff) | B << 8)
LANEWISE(pack_2x16, u32, u16, A | B << 16)
LANEWISE(pack_4x8, u32, u32, (A & 0xff) | (B & 0xff) << 8 | (C & 0xff) << 16 | INPUT(u32, 4) << 24)
LANEWISE(pack_2x32, u64, u32, A | (uint64_t)B << 32)
LANEWISE(pack_4x16, u64, u16, A | B << 16 | (uint64_t)(C | INPUT(u16, 4) << 16) << 32)
LANEWISE(add_window, u64, u64, A + B)
// clang-format on

static void move_32(warp_t *warp, const instruction_t *insn) {
    *operand(warp, insn, 0) = *operand(warp, insn, 1);
}

static void move_64(warp_t *warp, const instruction_t *insn) {
    move_32(warp, insn);
    operand(warp, insn, 0)[1] = operand(warp, insn, 1)[1];
}

/* The option is the width of a part. */
static VECTORIZED void unpack(warp_t *warp, const instruction_t *insn) {
    const warp_reg_t *whole = operand(warp, insn, insn->output_count);
    for (unsigned part = 0; part < insn->output_count; part++) {
        const unsigned start = part * insn->option;
        warp_reg_t *to = operand(warp, insn, part);
        EACH_LANE(lane) to->lane[lane] = whole[start / 32].lane[lane] >> start % 32;
    }
}

/* How many elements the vector that comes next has, or 1 if none does. */
static unsigned count_parts(parser_t *parser, unsigned bits) {
    unsigned count = 1;
    for (const token_t *next = parser->next; at_punct(parser, '{') && next->kind != TOKEN_END;
         next++) {
        if (next->text[0] == '}')
            break;
        count += next->text[0] == ',';
    }
    if (count > 1 && ((count != 2 && count != 4) || bits / count < 8))
        parse_error(parser, "%u bits cannot be split in %u", bits, count);
    return count;
}

static handler_t *packer_of(unsigned bits, unsigned count) {
    if (count == 1)
        return bits == 64 ? move_64 : move_32;
    if (count == 2)
        return bits == 64 ? pack_2x32 : bits == 32 ? pack_2x16 : pack_2x8;
    return bits == 64 ? pack_4x16 : pack_4x8;
}

static void decode_move(parser_t *parser) {
    const unsigned bits =
        expect_type(parser, "b32|u32|s32|f32|b64|u64|s64|f64|b16|u16|s16|pred").bits;
    const unsigned outputs = count_parts(parser, bits);
    parse_vector(parser, outputs, bits / outputs, parse_output);
    expect_punct(parser, ',');
    const unsigned inputs = outputs == 1 ? count_parts(parser, bits) : 1;
    parse_vector(parser, inputs, bits / inputs, parse_input);
    parser->insn->option = bits / outputs;
    parser->insn->run = outputs > 1 ? unpack : packer_of(bits, inputs);
    parser->insn->is_copy = parser->insn->run == move_32;
}

/* Global addresses are generic already. */
static void decode_window(parser_t *parser) {
    const uint64_t window = generic_window_of(
        (state_space_t)(SPACE_SHARED + expect_modifier_choice(parser, "shared|local|param")));
    add_constant(parser, take_modifier(parser, "to") ? 0 - window : window, 64);
}

const form_t move_forms[] = {
    {"mov.*", PTXSIM_MOVE, NULL, NULL, decode_move},
    {"cvta.?to.global|const.u64", PTXSIM_MOVE, move_64, "d=d", NULL},
    {"cvta.u64.*", PTXSIM_MOVE, add_window, "d=d", decode_window},
    {0},
};
