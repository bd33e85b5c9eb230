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

static void move_32(warp_t *self, const instruction_t *in) {
    *operand(self, in, 0) = *operand(self, in, 1);
}

static void move_64(warp_t *self, const instruction_t *in) {
    move_32(self, in);
    operand(self, in, 0)[1] = operand(self, in, 1)[1];
}

/* The option is the width of a part. */
static VECTORIZED void unpack(warp_t *self, const instruction_t *in) {
    const row_t *whole = operand(self, in, in->output_count);
    for (unsigned part = 0; part < in->output_count; part++) {
        const unsigned start = part * in->option;
        row_t *to = operand(self, in, part);
        EACH_LANE(lane) to->lane[lane] = whole[start / 32].lane[lane] >> start % 32;
    }
}

/* How many elements the vector that comes next has, or 1 if none does. */
static unsigned count_parts(parser_t *self, unsigned bits) {
    unsigned count = 1;
    for (const token_t *next = self->next; at_mark(self, '{') && next->kind != TOKEN_END; next++) {
        if (next->text[0] == '}')
            break;
        count += next->text[0] == ',';
    }
    if (count > 1 && ((count != 2 && count != 4) || bits / count < 8))
        refuse(self, "%u bits cannot be split in %u", bits, count);
    return count;
}

static handler_t *packer_of(unsigned bits, unsigned count) {
    if (count == 1)
        return bits == 64 ? move_64 : move_32;
    if (count == 2)
        return bits == 64 ? pack_2x32 : bits == 32 ? pack_2x16 : pack_2x8;
    return bits == 64 ? pack_4x16 : pack_4x8;
}

static void decode_move(parser_t *self) {
    const unsigned bits =
        expect_type(self, "b32|u32|s32|f32|b64|u64|s64|f64|b16|u16|s16|pred").bits;
    const unsigned outputs = count_parts(self, bits);
    parse_vector(self, outputs, bits / outputs, parse_output);
    expect_mark(self, ',');
    const unsigned inputs = outputs == 1 ? count_parts(self, bits) : 1;
    parse_vector(self, inputs, bits / inputs, parse_input);
    self->in->option = bits / outputs;
    self->in->run = outputs > 1 ? unpack : packer_of(bits, inputs);
}

/* Global addresses are generic already. */
static void decode_window(parser_t *self) {
    const uint64_t window =
        window_of((state_space_t)(SPACE_SHARED + expect_choice(self, "shared|local|param")));
    add_constant(self, take(self, "to") ? 0 - window : window, 64);
}

const form_t move_forms[] = {
    {"mov.*", PTXSIM_MOVE, NULL, NULL, decode_move},
    {"cvta.?to.global|const.u64", PTXSIM_MOVE, move_64, "d=d", NULL},
    {"cvta.u64.*", PTXSIM_MOVE, add_window, "d=d", decode_window},
    {0},
};
