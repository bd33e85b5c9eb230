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

static unsigned expect_type_bits(parser_t *self) {
    value_type_t type;
    if (self->next->kind != TOKEN_DOTTED || !type_named(self->next->text, &type))
        refuse_token(self, "a type");
    self->next++;
    return (unsigned)type.bits * type.count;
}

void parse_registers(parser_t *self) {
    const unsigned bits = expect_type_bits(self);
    do {
        const char *name = expect_token(self, TOKEN_NAME, "a register's name")->text;
        symbol_t *registers = declare(self, name, SYMBOL_REGISTER);
        registers->value = new_slot(self, bits);
        if (accept_mark(self, '<')) {
            registers->range = expect_count(self, MAX_RANGE);
            expect_mark(self, '>');
        }
        for (uint32_t number = 1; number < registers->range; number++)
            new_slot(self, bits);
    } while (accept_mark(self, ','));
    expect_mark(self, ';');
}

static uint32_t parse_alignment(parser_t *self) {
    const uint32_t alignment = accept_dotted(self, "align") ? expect_count(self, MAX_ALIGNMENT) : 1;
    if (!alignment || alignment & (alignment - 1))
        refuse(self, "an alignment of %u is not a power of two", alignment);
    return alignment;
}

/* The size is 0 for an array of no stated length. */
static declaration_t parse_declaration(parser_t *self) {
    declaration_t out = {.alignment = parse_alignment(self)};
    out.size = out.element_size = expect_type_bits(self) / 8;
    if (!out.size)
        refuse(self, "a predicate cannot be kept in memory");
    if (out.alignment < out.size)
        out.alignment = out.size;
    if (accept_dotted(self, "ptr")) { /* what it points to, which is only a hint */
        accept_dotted(self, "global");
        parse_alignment(self);
    }
    out.name = expect_token(self, TOKEN_NAME, "a name")->text;
    while (out.size && accept_mark(self, '[')) {
        out.size *= at_mark(self, ']') ? 0 : expect_count(self, MAX_VARIABLE_SIZE / out.size);
        expect_mark(self, ']');
    }
    return out;
}

static uint32_t place(parser_t *self, uint32_t *used, uint32_t size, uint32_t alignment,
                      uint32_t most, const char *what) {
    const uint32_t offset = align_up(*used, alignment);
    *used = offset + size;
    if (*used > most)
        refuse(self, "the kernel has %u bytes of %s, and %u are allowed", *used, what, most);
    return offset;
}

void parse_parameter(parser_t *self) {
    kernel_t *code = self->kernel;
    const declaration_t found = parse_declaration(self);
    const uint32_t offset = place(self, &code->parameter_size, found.size, found.alignment,
                                  MAX_PARAMETER_SIZE, "parameters");
    *APPEND(self, code->parameters, code->parameter_count) = (parameter_t){offset, found.size};
    symbol_t *variable = declare(self, found.name, SYMBOL_VARIABLE);
    variable->space = SPACE_PARAM;
    variable->value = offset;
}

static uint64_t allocate_variable(parser_t *self, const declaration_t *found) {
    program_t *module = self->program;
    if ((self->variable_bytes += found->size) > MAX_VARIABLE_SIZE)
        refuse(self, "the module's variables take more than %d bytes", MAX_VARIABLE_SIZE);
    module->variables = grow(self, module->variables, module->variable_count, sizeof(uint64_t));
    allocation_t *memory = allocated(self, global_allocate(found->size, self->host->owner));
    module->variables[module->variable_count++] = memory->address;
    memory->is_variable = true;
    memset(memory->bytes, 0, found->size);
    global_mark_written(memory, 0, found->size);
    if (accept_mark(self, '=')) {
        const bool is_list = accept_mark(self, '{');
        uint32_t offset = 0;
        do {
            const uint64_t value = expect_literal(self, 8 * found->element_size);
            if (offset == found->size)
                refuse(self, "%s has more values than elements", found->name);
            memcpy(memory->bytes + offset, &value, found->element_size);
            offset += found->element_size;
        } while (is_list && accept_mark(self, ','));
        if (is_list)
            expect_mark(self, '}');
    }
    return memory->address;
}

void parse_variable(parser_t *self, state_space_t space, bool is_external) {
    const declaration_t found = parse_declaration(self);
    if (is_external ? space != SPACE_SHARED : !found.size)
        refuse(self, "%s is not defined in this module", found.name);
    symbol_t *variable =
        declare(self, found.name, is_external ? SYMBOL_DYNAMIC_SHARED : SYMBOL_VARIABLE);
    variable->space = space;
    variable->size = found.size;
    variable->alignment = found.alignment;
    if (space == SPACE_GLOBAL)
        variable->value = allocate_variable(self, &found);
    if (space == SPACE_LOCAL)
        variable->value = place(self, &self->kernel->local_size, found.size, found.alignment,
                                MAX_LOCAL_SIZE, "local memory");
    expect_mark(self, ';');
}

/* A shared variable takes room only in the kernels that use it. */
uint64_t address_of(parser_t *self, symbol_t *variable) {
    if (variable->space == SPACE_SHARED && variable->placed_for != self->program->kernel_count) {
        variable->placed_for = self->program->kernel_count;
        variable->value =
            place(self, &self->kernel->static_shared_size, variable->size, variable->alignment,
                  MAX_STATIC_SHARED_SIZE, "static shared memory");
    }
    return variable->value;
}
