/* How an instruction's text becomes its decoded form. Each file of instructions/ has a table of
 * forms, and the first that matches is taken. */
#ifndef PTXSIM_PARSE_DECODE_H
#define PTXSIM_PARSE_DECODE_H

#include "ptxsim/parse/parser.h"

typedef struct {
    /* As in "add.?rn.f32" or "add.u32|s32": ? marks an option, | a choice, and a final * that
     * `decode` takes more. Modifiers may come in any order, except that types keep theirs. */
    const char *pattern;
    ptxsim_class_t category;
    handler_t *run;
    /* As in "d=ww": outputs, then inputs. p is a predicate; h, w and d have 16, 32 and 64 bits,
     * and H and W at least 16 and 32. */
    const char *operands;
    /* Takes the modifiers that the pattern left, and the operands that are not given above. */
    void (*decode)(parser_t *parser);
} form_t;

/* Each ends with an empty form. */
extern const form_t integer_forms[], bit_forms[], compare_forms[], float_forms[], half_forms[],
    convert_forms[], move_forms[], memory_forms[], copy_forms[], matrix_forms[], warp_forms[],
    atomic_forms[], bulk_forms[], wgmma_forms[];

/* decode.c. Choices are written as in a pattern. */
bool take_modifier(parser_t *parser, const char *choices);
/* Which of the choices it is, or -1. */
int take_modifier_choice(parser_t *parser, const char *choices);
int expect_modifier_choice(parser_t *parser, const char *choices);
value_type_t expect_type(parser_t *parser, const char *choices);
/* Which of the choices the opcode is, or -1. */
int opcode_choice(const parser_t *parser, const char *choices);
void require_sm(parser_t *parser, uint32_t first_target);
void require_sm_80(parser_t *parser);
void require_sm_90(parser_t *parser);
_Noreturn void unsupported_instruction(parser_t *parser);

/* operands.c. Each adds to the instruction's operands. A width is in bits, and 1 for a predicate.
 * Loads, stores and conversions may use a register that is wider than their type. */
enum { OR_WIDER = 1 << 8 };
void parse_operands(parser_t *parser, const char *signature);
void parse_output(parser_t *parser, unsigned width);
void parse_input(parser_t *parser, unsigned width);
/* Braces are optional around a single element. */
void parse_vector(parser_t *parser, unsigned count, unsigned width,
                  void (*element)(parser_t *, unsigned));
/* Adds the base, and returns the displacement. */
int32_t parse_address(parser_t *parser, state_space_t space);
void add_constant(parser_t *parser, uint64_t value, unsigned bits);
void add_unused_output(parser_t *parser, unsigned bits);
/* A predicate after |, as in %r1|%p1, or else an unused one. */
void parse_second_output(parser_t *parser);
/* These two return a virtual register, and add no operand. */
uint32_t parse_source(parser_t *parser, unsigned width);
uint32_t parse_register(parser_t *parser, unsigned width);
/* The width of the register that comes next, or 0 if something else does. */
unsigned next_register_bits(parser_t *parser);

#endif
