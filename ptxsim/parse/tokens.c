/* Steps through tokens, and reports parse errors with their line. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptxsim/parse/parser.h"

static void set_error(parser_t *parser, failure_kind_t kind, const char *format,
                      va_list arguments) {
    char *message = parser->failure->message;
    const int length = snprintf(message, MESSAGE_SIZE, "PTX line %u: ", parser->line);
    vsnprintf(message + length, (size_t)(MESSAGE_SIZE - length), format, arguments);
    parser->failure->kind = kind;
}

void parse_error(parser_t *parser, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_error(parser, FAILURE_BAD_PTX, format, arguments);
    va_end(arguments);
    longjmp(parser->error_jump, 1);
}

void parse_error_of_kind(parser_t *parser, failure_kind_t kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_error(parser, kind, format, arguments);
    va_end(arguments);
    longjmp(parser->error_jump, 1);
}

void unexpected_token(parser_t *parser, const char *expected) {
    parser->line = parser->next->line;
    if (parser->next->kind == TOKEN_END)
        parse_error(parser, "expected %s, but the text ends", expected);
    parse_error(parser, "expected %s, but found '%s%s'", expected,
                parser->next->kind == TOKEN_DOTTED ? "." : "", parser->next->text);
}

void *check_allocated(parser_t *parser, void *memory) {
    if (!memory)
        parse_error_of_kind(parser, FAILURE_NO_MEMORY, "the host has no memory for this module");
    return memory;
}

/* The capacity is not stored: it is at least the next power of two. */
void *grow(parser_t *parser, void *array, uint32_t count, size_t element_size) {
    if (count & (count - 1))
        return array;
    return check_allocated(parser, realloc(array, (count ? 2 * (size_t)count : 1) * element_size));
}

uint32_t *scratch_words(parser_t *parser, size_t count) {
    free(parser->scratch);
    parser->scratch = calloc(count, sizeof(uint32_t));
    return check_allocated(parser, parser->scratch);
}

bool at_punct(const parser_t *parser, char punct) {
    return parser->next->kind == TOKEN_PUNCT && parser->next->text[0] == punct;
}

bool accept_punct(parser_t *parser, char punct) {
    const bool is_match = at_punct(parser, punct);
    parser->next += is_match;
    return is_match;
}

void expect_punct(parser_t *parser, char punct) {
    if (!accept_punct(parser, punct))
        unexpected_token(parser, (char[]){'\'', punct, '\'', 0});
}

bool accept_dotted(parser_t *parser, const char *word) {
    const bool is_match =
        parser->next->kind == TOKEN_DOTTED && strcmp(parser->next->text, word) == 0;
    parser->next += is_match;
    return is_match;
}

const token_t *expect_token(parser_t *parser, token_kind_t kind, const char *expected) {
    if (parser->next->kind != kind)
        unexpected_token(parser, expected);
    return parser->next++;
}

uint32_t expect_count(parser_t *parser, uint32_t limit) {
    const token_t *number = expect_token(parser, TOKEN_INTEGER, "an integer");
    if (number->bits > limit)
        parse_error(parser, "%s is more than the %u allowed here", number->text, limit);
    return (uint32_t)number->bits;
}

uint64_t expect_constant(parser_t *parser) {
    return expect_token(parser, TOKEN_INTEGER, "an integer")->bits;
}

uint64_t expect_literal(parser_t *parser, unsigned bits) {
    const bool negative = accept_punct(parser, '-');
    const token_t *number = parser->next;
    if (number->kind != TOKEN_F32 && number->kind != TOKEN_F64) {
        expect_token(parser, TOKEN_INTEGER, "an operand");
        return negative ? 0 - number->bits : number->bits;
    }
    if (bits < 32)
        parse_error(parser, "%s does not fit an operand of %u bits", number->text, bits);
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } from = {number->bits}, to = from;
    if (bits == 32 && number->kind == TOKEN_F64)
        to.narrow = (float)from.wide;
    if (bits == 64 && number->kind == TOKEN_F32)
        to.wide = from.narrow;
    parser->next++;
    return to.bits ^ (uint64_t)negative << (bits - 1);
}
