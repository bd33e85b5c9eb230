/* Declarations of registers, parameters and variables, and where each is placed. */
#include "ptxsim/execute/global.h"
#include "ptxsim/parse/parser.h"

enum {
    MAX_RANGE = 1 << 20,
    MAX_ALIGNMENT = 1 << 12,
    MAX_VARIABLE_SIZE = 1 << 24, /* and of all that a module has in global memory */
    MAX_PARAMETER_SIZE = 32764,
    MAX_STATIC_SHARED_SIZE = 48 << 10,
    MAX_LOCAL_SIZE = 512 << 10,
};

typedef struct {
    const char *name;
    uint32_t element_size, size, alignment;
} declaration_t;

static unsigned expect_type_bits(parser_t *parser) {
    value_type_t type;
    if (parser->next->kind != TOKEN_DOTTED || !type_named(parser->next->text, &type))
        unexpected_token(parser, "a type");
    parser->next++;
    return (unsigned)type.bits * type.count;
}

void parse_registers(parser_t *parser) {
    const unsigned bits = expect_type_bits(parser);
    do {
        const char *name = expect_token(parser, TOKEN_NAME, "a register's name")->text;
        symbol_t *registers = declare(parser, name, SYMBOL_REGISTER);
        registers->value = new_vreg(parser, bits);
        if (accept_punct(parser, '<')) {
            registers->range = expect_count(parser, MAX_RANGE);
            expect_punct(parser, '>');
        }
        for (uint32_t number = 1; number < registers->range; number++)
            new_vreg(parser, bits);
    } while (accept_punct(parser, ','));
    expect_punct(parser, ';');
}

static uint32_t parse_alignment(parser_t *parser) {
    const uint32_t alignment =
        accept_dotted(parser, "align") ? expect_count(parser, MAX_ALIGNMENT) : 1;
    if (!alignment || alignment & (alignment - 1))
        parse_error(parser, "an alignment of %u is not a power of two", alignment);
    return alignment;
}

/* The size is 0 for an array of no stated length. */
static declaration_t parse_declaration(parser_t *parser) {
    declaration_t out = {.alignment = parse_alignment(parser)};
    out.size = out.element_size = expect_type_bits(parser) / 8;
    if (!out.size)
        parse_error(parser, "a predicate cannot be kept in memory");
    if (out.alignment < out.size)
        out.alignment = out.size;
    if (accept_dotted(parser, "ptr")) { /* what it points to, which is only a hint */
        accept_dotted(parser, "global");
        parse_alignment(parser);
    }
    out.name = expect_token(parser, TOKEN_NAME, "a name")->text;
    while (out.size && accept_punct(parser, '[')) {
        out.size *= at_punct(parser, ']') ? 0 : expect_count(parser, MAX_VARIABLE_SIZE / out.size);
        expect_punct(parser, ']');
    }
    return out;
}

static uint32_t place(parser_t *parser, uint32_t *used, uint32_t size, uint32_t alignment,
                      uint32_t limit, const char *space_name) {
    const uint32_t offset = align_up(*used, alignment);
    *used = offset + size;
    if (*used > limit)
        parse_error(parser, "the kernel has %u bytes of %s, and %u are allowed", *used, space_name,
                    limit);
    return offset;
}

void parse_parameter(parser_t *parser) {
    kernel_t *kernel = parser->kernel;
    const declaration_t declaration = parse_declaration(parser);
    const uint32_t offset = place(parser, &kernel->parameter_size, declaration.size,
                                  declaration.alignment, MAX_PARAMETER_SIZE, "parameters");
    *APPEND(parser, kernel->parameters, kernel->parameter_count) =
        (parameter_t){offset, declaration.size};
    symbol_t *variable = declare(parser, declaration.name, SYMBOL_VARIABLE);
    variable->space = SPACE_PARAM;
    variable->value = offset;
}

static uint64_t allocate_variable(parser_t *parser, const declaration_t *declaration) {
    program_t *module = parser->program;
    if ((parser->variable_bytes += declaration->size) > MAX_VARIABLE_SIZE)
        parse_error(parser, "the module's variables take more than %d bytes", MAX_VARIABLE_SIZE);
    module->variables = grow(parser, module->variables, module->variable_count, sizeof(uint64_t));
    allocation_t *memory =
        check_allocated(parser, global_allocate(declaration->size, parser->host->owner));
    module->variables[module->variable_count++] = memory->address;
    memory->is_variable = true;
    memset(memory->bytes, 0, declaration->size);
    global_mark_written(memory, 0, declaration->size);
    if (accept_punct(parser, '=')) {
        const bool is_list = accept_punct(parser, '{');
        uint32_t offset = 0;
        do {
            const uint64_t value = expect_literal(parser, 8 * declaration->element_size);
            if (offset == declaration->size)
                parse_error(parser, "%s has more values than elements", declaration->name);
            memcpy(memory->bytes + offset, &value, declaration->element_size);
            offset += declaration->element_size;
        } while (is_list && accept_punct(parser, ','));
        if (is_list)
            expect_punct(parser, '}');
    }
    return memory->address;
}

void parse_variable(parser_t *parser, state_space_t space, bool is_external) {
    const declaration_t declaration = parse_declaration(parser);
    if (is_external ? space != SPACE_SHARED : !declaration.size)
        parse_error(parser, "%s is not defined in this module", declaration.name);
    symbol_t *variable =
        declare(parser, declaration.name, is_external ? SYMBOL_DYNAMIC_SHARED : SYMBOL_VARIABLE);
    variable->space = space;
    variable->size = declaration.size;
    variable->alignment = declaration.alignment;
    if (space == SPACE_GLOBAL)
        variable->value = allocate_variable(parser, &declaration);
    if (space == SPACE_LOCAL)
        variable->value = place(parser, &parser->kernel->local_size, declaration.size,
                                declaration.alignment, MAX_LOCAL_SIZE, "local memory");
    expect_punct(parser, ';');
}

/* A shared variable takes room only in the kernels that use it. */
uint64_t address_of(parser_t *parser, symbol_t *variable) {
    if (variable->space == SPACE_SHARED && variable->placed_for != parser->program->kernel_count) {
        variable->placed_for = parser->program->kernel_count;
        variable->value =
            place(parser, &parser->kernel->static_shared_size, variable->size, variable->alignment,
                  MAX_STATIC_SHARED_SIZE, "static shared memory");
    }
    return variable->value;
}
