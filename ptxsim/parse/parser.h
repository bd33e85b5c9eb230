/* What the stages of parsing PTX share. A parse error jumps back to program_parse, so all that they
 * allocate is owned by the parser or its program. */
#ifndef PTXSIM_PARSE_PARSER_H
#define PTXSIM_PARSE_PARSER_H

#include <setjmp.h>

#include "ptxsim/program.h"

enum { MAX_MODIFIERS = 16, SYMBOL_BUCKETS = 1 << 14 };

typedef enum {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_DOTTED, /* a directive or a modifier; its text lacks the dot */
    TOKEN_INTEGER,
    TOKEN_F32,
    TOKEN_F64,
    TOKEN_STRING,
    TOKEN_PUNCT,
} token_kind_t;

typedef struct {
    token_kind_t kind;
    uint32_t line;
    const char *text;
    uint64_t bits; /* of a number */
} token_t;

typedef enum {
    SYMBOL_REGISTER,
    SYMBOL_LABEL,
    SYMBOL_VARIABLE,
    SYMBOL_DYNAMIC_SHARED
} symbol_kind_t;

typedef struct {
    const char *name;
    uint32_t range;   /* the 8 of %r<8>, or 0 */
    uint32_t earlier; /* the previous symbol in its bucket, plus one */
    symbol_kind_t kind;
    state_space_t space;
    uint64_t value; /* the first virtual register, a label's position, or an address */
    uint32_t size, alignment;
    uint32_t placed_for; /* a shared variable has its address only in this kernel, counted from 1 */
} symbol_t;

typedef enum { VREG_REGISTER, VREG_PRESET, VREG_DYNAMIC_SHARED } vreg_kind_t;

/* A virtual register: an operand before register allocation. Number 0 stands for none. */
typedef struct {
    vreg_kind_t kind;
    preset_kind_t preset;
    uint64_t value;
    uint32_t bits, reg, code_region, last_use;
    bool is_used, is_temporary;
} vreg_t;

typedef struct {
    const token_t *label;
    uint32_t position;
} unresolved_branch_t;

typedef struct {
    const program_host_t *host;
    program_t *program;
    failure_t *failure;
    jmp_buf error_jump;

    token_t *tokens;
    char *spellings;
    const token_t *next;
    uint32_t token_count, line;

    symbol_t *symbols;       /* inner scopes last */
    uint32_t variable_bytes; /* in global memory */
    uint32_t symbol_count, buckets[SYMBOL_BUCKETS];

    kernel_t *kernel;
    vreg_t *vregs;
    uint32_t *preset_vregs;
    unresolved_branch_t *branches;
    uint32_t vreg_count, preset_vreg_count, branch_count, dynamic_alignment;
    uint32_t *scratch;

    instruction_t *insn;
    const char *opcode, *modifiers[MAX_MODIFIERS];
    uint32_t modifier_count;
    uint32_t modifiers_taken, modifiers_typed; /* a bit for each */
} parser_t;

/* tokens.c */
_Noreturn void parse_error(parser_t *parser, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void parse_error_of_kind(parser_t *parser, failure_kind_t kind, const char *format, ...)
    PRINTF_LIKE(3);
_Noreturn void unexpected_token(parser_t *parser, const char *expected);
/* Returns `memory`, or fails the parse if that is NULL. */
void *check_allocated(parser_t *parser, void *memory);
/* Makes room in an array for one more than `count` elements. */
void *grow(parser_t *parser, void *array, uint32_t count, size_t element_size);
#define APPEND(parser, array, count) \
    ((array) = grow(parser, array, count, sizeof *(array)), &(array)[(count)++])
/* Zeros, which last until the next call. */
uint32_t *scratch_words(parser_t *parser, size_t count);
bool at_punct(const parser_t *parser, char punct);
bool accept_punct(parser_t *parser, char punct);
void expect_punct(parser_t *parser, char punct);
bool accept_dotted(parser_t *parser, const char *word);
const token_t *expect_token(parser_t *parser, token_kind_t kind, const char *expected);
uint32_t expect_count(parser_t *parser, uint32_t limit);
uint64_t expect_constant(parser_t *parser);
/* The bits of a number, perhaps negative, in an operand of this width. */
uint64_t expect_literal(parser_t *parser, unsigned bits);

/* lexer.c */
void tokenize(parser_t *parser, const char *text);

/* symbols.c */
symbol_t *declare(parser_t *parser, const char *name, symbol_kind_t kind);
/* NULL if it is not declared. `number` receives the 5 of %r5, if that is one of a range. */
symbol_t *look_up(parser_t *parser, const char *name, uint32_t *number);
void pop_symbols(parser_t *parser, uint32_t kept_count);
uint32_t new_vreg(parser_t *parser, unsigned bits);
uint32_t preset_vreg(parser_t *parser, vreg_kind_t kind, preset_kind_t source, uint64_t value,
                     unsigned bits);

/* declarations.c: each starts after its state space. */
void parse_registers(parser_t *parser);
void parse_parameter(parser_t *parser);
void parse_variable(parser_t *parser, state_space_t space, bool is_external);
/* Where the current kernel has a variable that is not dynamic. */
uint64_t address_of(parser_t *parser, symbol_t *variable);

/* decode.c */
void parse_instruction(parser_t *parser);
bool type_named(const char *name, value_type_t *type);

/* flow.c and registers.c finish a kernel. */
void rank_instructions(parser_t *parser);
void allocate_registers(parser_t *parser);

static inline uint32_t align_up(uint32_t size, uint32_t alignment) {
    return (size + alignment - 1) & ~(alignment - 1);
}

#endif
