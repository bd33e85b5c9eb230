/* Steps through tokens, and refuses the text by line. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptxsim/parse/parser.h"

static void describe(parser_t *self, failure_kind_t kind, const char *format, va_list arguments) {
    char *message = self->failure->message;
    const int length = snprintf(message, MESSAGE_SIZE, "PTX line %u: ", self->line);
    vsnprintf(message + length, (size_t)(MESSAGE_SIZE - length), format, arguments);
    self->failure->kind = kind;
}

void refuse(parser_t *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    describe(self, FAILURE_BAD_PTX, format, arguments);
    va_end(arguments);
    longjmp(self->escape, 1);
}

void refuse_as(parser_t *self, failure_kind_t kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    describe(self, kind, format, arguments);
    va_end(arguments);
    longjmp(self->escape, 1);
}

void refuse_token(parser_t *self, const char *expected) {
    self->line = self->next->line;
    if (self->next->kind == TOKEN_END)
        refuse(self, "expected %s, but the text ends", expected);
    refuse(self, "expected %s, but found '%s%s'", expected,
           self->next->kind == TOKEN_DOTTED ? "." : "", self->next->text);
}

void *allocated(parser_t *self, void *memory) {
    if (!memory)
        refuse_as(self, FAILURE_NO_MEMORY, "the host has no memory for this module");
    return memory;
}

/* The capacity is not stored: it is at least the next power of two. */
void *grow(parser_t *self, void *array, uint32_t count, size_t element_size) {
    if (count & (count - 1))
        return array;
    return allocated(self, realloc(array, (count ? 2 * (size_t)count : 1) * element_size));
}

uint32_t *scratch_words(parser_t *self, size_t count) {
    free(self->scratch);
    self->scratch = calloc(count, sizeof(uint32_t));
    return allocated(self, self->scratch);
}

bool at_mark(const parser_t *self, char mark) {
    return self->next->kind == TOKEN_MARK && self->next->text[0] == mark;
}

bool accept_mark(parser_t *self, char mark) {
    const bool found = at_mark(self, mark);
    self->next += found;
    return found;
}

void expect_mark(parser_t *self, char mark) {
    if (!accept_mark(self, mark))
        refuse_token(self, (char[]){'\'', mark, '\'', 0});
}

bool accept_dotted(parser_t *self, const char *word) {
    const bool found = self->next->kind == TOKEN_DOTTED && strcmp(self->next->text, word) == 0;
    self->next += found;
    return found;
}

const token_t *expect_token(parser_t *self, token_kind_t kind, const char *expected) {
    if (self->next->kind != kind)
        refuse_token(self, expected);
    return self->next++;
}

uint32_t expect_count(parser_t *self, uint32_t most) {
    const token_t *number = expect_token(self, TOKEN_INTEGER, "an integer");
    if (number->bits > most)
        refuse(self, "%s is more than the %u allowed here", number->text, most);
    return (uint32_t)number->bits;
}

uint64_t expect_constant(parser_t *self) {
    return expect_token(self, TOKEN_INTEGER, "an integer")->bits;
}

uint64_t expect_literal(parser_t *self, unsigned bits) {
    const bool negative = accept_mark(self, '-');
    const token_t *number = self->next;
    if (number->kind != TOKEN_F32 && number->kind != TOKEN_F64) {
        expect_token(self, TOKEN_INTEGER, "an operand");
        return negative ? 0 - number->bits : number->bits;
    }
    if (bits < 32)
        refuse(self, "%s does not fit an operand of %u bits", number->text, bits);
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } from = {number->bits}, to = from;
    if (bits == 32 && number->kind == TOKEN_F64)
        to.narrow = (float)from.wide;
    if (bits == 64 && number->kind == TOKEN_F32)
        to.wide = from.narrow;
    self->next++;
    return to.bits ^ (uint64_t)negative << (bits - 1);
}
