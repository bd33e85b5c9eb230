/* Operands: registers, literals, special registers, vectors and addresses. */
#include "ptxsim/execute/global.h"
#include "ptxsim/parse/decode.h"

static const struct {
    const char *name;
    preset_kind_t kind;
    bool has_axis;
} special_registers[] = {
    {"%tid", PRESET_THREAD, true},
    {"%ntid", PRESET_BLOCK_SIZE, true},
    {"%ctaid", PRESET_BLOCK, true},
    {"%nctaid", PRESET_GRID_SIZE, true},
    {"%laneid", PRESET_LANE, false},
    {"%warpid", PRESET_WARP, false},
    {"%dynamic_smem_size", PRESET_DYNAMIC_SIZE, false},
};

static uint32_t constant_slot(parser_t *self, uint64_t value, unsigned bits) {
    return preset_slot(self, SLOT_PRESET, PRESET_CONSTANT, value, bits);
}

static void add_operand(parser_t *self, uint32_t number) {
    instruction_t *in = self->in;
    in->wide_operands |= (uint32_t)(self->slots[number].bits == 64) << in->operand_count;
    in->operands[in->operand_count++] = number;
}

static symbol_t *next_symbol(parser_t *self, uint32_t *number) {
    return self->next->kind == TOKEN_NAME ? look_up(self, self->next->text, number) : NULL;
}

unsigned next_register_bits(parser_t *self) {
    uint32_t number;
    const symbol_t *found = next_symbol(self, &number);
    return found && found->kind == SYMBOL_REGISTER ? self->slots[found->value].bits : 0;
}

uint32_t parse_register(parser_t *self, unsigned width) {
    uint32_t number;
    const symbol_t *found = next_symbol(self, &number);
    if (!found || found->kind != SYMBOL_REGISTER)
        refuse_token(self, "a declared register");
    const unsigned bits = self->slots[found->value].bits, wanted = width % OR_WIDER;
    if (width & OR_WIDER ? bits < wanted : bits != wanted)
        refuse(self, "%s has %u bits, where %u are needed", self->next->text, bits, wanted);
    self->next++;
    return (uint32_t)found->value + number;
}

static uint32_t parse_axis(parser_t *self) {
    if (accept_dotted(self, "x"))
        return 0;
    if (accept_dotted(self, "y"))
        return 1;
    if (accept_dotted(self, "z"))
        return 2;
    refuse_token(self, ".x, .y or .z");
}

static uint32_t parse_special_register(parser_t *self, unsigned bits) {
    const char *name = self->next++->text;
    if (strcmp(name, "WARP_SZ") == 0)
        return constant_slot(self, WARP_SIZE, bits);
    for (size_t index = 0; index < sizeof special_registers / sizeof *special_registers; index++) {
        if (strcmp(special_registers[index].name, name) == 0)
            return preset_slot(self, SLOT_PRESET, special_registers[index].kind,
                               special_registers[index].has_axis ? parse_axis(self) : 0, bits);
    }
    refuse(self, "%s is neither declared nor a special register that the simulator knows", name);
}

static int32_t parse_displacement(parser_t *self) {
    if (!accept_mark(self, '+') && !at_mark(self, '-'))
        return 0;
    const int64_t value = (int64_t)expect_literal(self, 64);
    if (value < INT32_MIN || value > INT32_MAX)
        refuse(self, "a displacement must fit in 32 bits");
    return (int32_t)value;
}

static uint32_t variable_slot(parser_t *self, symbol_t *variable, uint64_t addend, unsigned bits) {
    if (variable->kind == SYMBOL_VARIABLE)
        return constant_slot(self, address_of(self, variable) + addend, bits);
    if (variable->kind != SYMBOL_DYNAMIC_SHARED)
        refuse(self, "%s has no address", variable->name);
    if (self->dynamic_alignment < variable->alignment)
        self->dynamic_alignment = variable->alignment;
    return preset_slot(self, SLOT_DYNAMIC_SHARED, PRESET_CONSTANT, addend, bits);
}

uint32_t parse_source(parser_t *self, unsigned width) {
    const unsigned bits = width % OR_WIDER;
    if (self->next->kind != TOKEN_NAME) {
        const uint64_t value = expect_literal(self, bits);
        return constant_slot(self, bits == 1 && value ? UINT32_MAX : value, bits);
    }
    uint32_t number;
    symbol_t *found = next_symbol(self, &number);
    if (bits == 1 || (found && found->kind == SYMBOL_REGISTER))
        return parse_register(self, width);
    if (!found)
        return parse_special_register(self, bits);
    self->next++;
    return variable_slot(self, found, (uint64_t)(int64_t)parse_displacement(self), bits);
}

void parse_input(parser_t *self, unsigned width) {
    add_operand(self, parse_source(self, width));
}

void add_constant(parser_t *self, uint64_t value, unsigned bits) {
    add_operand(self, constant_slot(self, value, bits));
}

void add_unused_output(parser_t *self, unsigned bits) {
    add_operand(self, new_slot(self, bits));
    self->in->output_count++;
}

void parse_output(parser_t *self, unsigned width) {
    if (self->next->kind == TOKEN_NAME && strcmp(self->next->text, "_") == 0) {
        self->next++;
        add_unused_output(self, width % OR_WIDER);
    } else {
        add_operand(self, parse_register(self, width));
        self->in->output_count++;
    }
}

void parse_second_output(parser_t *self) {
    (accept_mark(self, '|') ? parse_output : add_unused_output)(self, 1);
}

static unsigned width_named(char letter) {
    static const char letters[] = "phwdHW";
    static const unsigned widths[] = {1, 16, 32, 64, 16 | OR_WIDER, 32 | OR_WIDER};
    return widths[strchr(letters, letter) - letters];
}

void parse_operands(parser_t *self, const char *signature) {
    const char *inputs = strchr(signature, '=');
    for (const char *letter = signature; *letter; letter++) {
        if (letter == inputs)
            continue;
        if (self->in->operand_count)
            expect_mark(self, ',');
        (inputs && letter < inputs ? parse_output : parse_input)(self, width_named(*letter));
    }
}

void parse_vector(parser_t *self, unsigned count, unsigned width,
                  void (*element)(parser_t *, unsigned)) {
    const bool is_braced = count > 1 || at_mark(self, '{');
    if (is_braced)
        expect_mark(self, '{');
    for (unsigned index = 0; index < count; index++) {
        if (index)
            expect_mark(self, ',');
        element(self, width);
    }
    if (is_braced)
        expect_mark(self, '}');
}

int32_t parse_address(parser_t *self, state_space_t space) {
    const unsigned bits = space == SPACE_GLOBAL || space == SPACE_GENERIC ? 64 : 32;
    expect_mark(self, '[');
    uint32_t number;
    symbol_t *found = next_symbol(self, &number);
    if (found && found->kind != SYMBOL_REGISTER) {
        if (space != SPACE_GENERIC && found->space != space)
            refuse(self, "%s is in another state space", found->name);
        const bool needs_window = space == SPACE_GENERIC && found->space != SPACE_GLOBAL;
        add_operand(self,
                    variable_slot(self, found, needs_window ? window_of(found->space) : 0, bits));
        self->next++;
    } else {
        parse_input(self, bits | OR_WIDER);
    }
    const int32_t displacement = parse_displacement(self);
    expect_mark(self, ']');
    return displacement;
}
