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

static uint32_t constant_vreg(parser_t *parser, uint64_t value, unsigned bits) {
    return preset_vreg(parser, VREG_PRESET, PRESET_CONSTANT, value, bits);
}

static void add_operand(parser_t *parser, uint32_t number) {
    instruction_t *insn = parser->insn;
    insn->wide_operands |= (uint32_t)(parser->vregs[number].bits == 64) << insn->operand_count;
    insn->operands[insn->operand_count++] = number;
}

static symbol_t *next_symbol(parser_t *parser, uint32_t *number) {
    return parser->next->kind == TOKEN_NAME ? look_up(parser, parser->next->text, number) : NULL;
}

unsigned next_register_bits(parser_t *parser) {
    uint32_t number;
    const symbol_t *symbol = next_symbol(parser, &number);
    return symbol && symbol->kind == SYMBOL_REGISTER ? parser->vregs[symbol->value].bits : 0;
}

uint32_t parse_register(parser_t *parser, unsigned width) {
    uint32_t number;
    const symbol_t *symbol = next_symbol(parser, &number);
    if (!symbol || symbol->kind != SYMBOL_REGISTER)
        unexpected_token(parser, "a declared register");
    const unsigned bits = parser->vregs[symbol->value].bits, needed_bits = width % OR_WIDER;
    if (width & OR_WIDER ? bits < needed_bits : bits != needed_bits)
        parse_error(parser, "%s has %u bits, where %u are needed", parser->next->text, bits,
                    needed_bits);
    parser->next++;
    return (uint32_t)symbol->value + number;
}

static uint32_t parse_axis(parser_t *parser) {
    if (accept_dotted(parser, "x"))
        return 0;
    if (accept_dotted(parser, "y"))
        return 1;
    if (accept_dotted(parser, "z"))
        return 2;
    unexpected_token(parser, ".x, .y or .z");
}

static uint32_t parse_special_register(parser_t *parser, unsigned bits) {
    const char *name = parser->next++->text;
    if (strcmp(name, "WARP_SZ") == 0)
        return constant_vreg(parser, WARP_SIZE, bits);
    for (size_t index = 0; index < sizeof special_registers / sizeof *special_registers; index++) {
        if (strcmp(special_registers[index].name, name) == 0)
            return preset_vreg(parser, VREG_PRESET, special_registers[index].kind,
                               special_registers[index].has_axis ? parse_axis(parser) : 0, bits);
    }
    parse_error(parser, "%s is neither declared nor a special register that the simulator knows",
                name);
}

static int32_t parse_displacement(parser_t *parser) {
    if (!accept_punct(parser, '+') && !at_punct(parser, '-'))
        return 0;
    const int64_t value = (int64_t)expect_literal(parser, 64);
    if (value < INT32_MIN || value > INT32_MAX)
        parse_error(parser, "a displacement must fit in 32 bits");
    return (int32_t)value;
}

static uint32_t variable_vreg(parser_t *parser, symbol_t *variable, uint64_t addend,
                              unsigned bits) {
    if (variable->kind == SYMBOL_VARIABLE)
        return constant_vreg(parser, address_of(parser, variable) + addend, bits);
    if (variable->kind != SYMBOL_DYNAMIC_SHARED)
        parse_error(parser, "%s has no address", variable->name);
    if (parser->dynamic_alignment < variable->alignment)
        parser->dynamic_alignment = variable->alignment;
    return preset_vreg(parser, VREG_DYNAMIC_SHARED, PRESET_CONSTANT, addend, bits);
}

uint32_t parse_source(parser_t *parser, unsigned width) {
    const unsigned bits = width % OR_WIDER;
    if (parser->next->kind != TOKEN_NAME) {
        const uint64_t value = expect_literal(parser, bits);
        return constant_vreg(parser, bits == 1 && value ? UINT32_MAX : value, bits);
    }
    uint32_t number;
    symbol_t *symbol = next_symbol(parser, &number);
    if (bits == 1 || (symbol && symbol->kind == SYMBOL_REGISTER))
        return parse_register(parser, width);
    if (!symbol)
        return parse_special_register(parser, bits);
    parser->next++;
    return variable_vreg(parser, symbol, (uint64_t)(int64_t)parse_displacement(parser), bits);
}

void parse_input(parser_t *parser, unsigned width) {
    add_operand(parser, parse_source(parser, width));
}

void add_constant(parser_t *parser, uint64_t value, unsigned bits) {
    add_operand(parser, constant_vreg(parser, value, bits));
}

void add_unused_output(parser_t *parser, unsigned bits) {
    add_operand(parser, new_vreg(parser, bits));
    parser->insn->output_count++;
}

void parse_output(parser_t *parser, unsigned width) {
    if (parser->next->kind == TOKEN_NAME && strcmp(parser->next->text, "_") == 0) {
        parser->next++;
        add_unused_output(parser, width % OR_WIDER);
    } else {
        add_operand(parser, parse_register(parser, width));
        parser->insn->output_count++;
    }
}

void parse_second_output(parser_t *parser) {
    (accept_punct(parser, '|') ? parse_output : add_unused_output)(parser, 1);
}

static unsigned width_named(char letter) {
    static const char letters[] = "phwdHW";
    static const unsigned widths[] = {1, 16, 32, 64, 16 | OR_WIDER, 32 | OR_WIDER};
    return widths[strchr(letters, letter) - letters];
}

void parse_operands(parser_t *parser, const char *signature) {
    const char *inputs = strchr(signature, '=');
    for (const char *letter = signature; *letter; letter++) {
        if (letter == inputs)
            continue;
        if (parser->insn->operand_count)
            expect_punct(parser, ',');
        (inputs && letter < inputs ? parse_output : parse_input)(parser, width_named(*letter));
    }
}

void parse_vector(parser_t *parser, unsigned count, unsigned width,
                  void (*element)(parser_t *, unsigned)) {
    const bool is_braced = count > 1 || at_punct(parser, '{');
    if (is_braced)
        expect_punct(parser, '{');
    for (unsigned index = 0; index < count; index++) {
        if (index)
            expect_punct(parser, ',');
        element(parser, width);
    }
    if (is_braced)
        expect_punct(parser, '}');
}

int32_t parse_address(parser_t *parser, state_space_t space) {
    const unsigned bits = space == SPACE_GLOBAL || space == SPACE_GENERIC ? 64 : 32;
    expect_punct(parser, '[');
    uint32_t number;
    symbol_t *symbol = next_symbol(parser, &number);
    if (symbol && symbol->kind != SYMBOL_REGISTER) {
        if (space != SPACE_GENERIC && symbol->space != space)
            parse_error(parser, "%s is in another state space", symbol->name);
        const bool needs_window = space == SPACE_GENERIC && symbol->space != SPACE_GLOBAL;
        add_operand(parser,
                    variable_vreg(parser, symbol,
                                  needs_window ? generic_window_of(symbol->space) : 0, bits));
        parser->next++;
    } else {
        parse_input(parser, bits | OR_WIDER);
    }
    const int32_t displacement = parse_displacement(parser);
    expect_punct(parser, ']');
    return displacement;
}
