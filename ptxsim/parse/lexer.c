/* Splits PTX into tokens. Characters are classed here, since <ctype.h> follows the locale. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "ptxsim/parse/parser.h"

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static bool is_in_word(char letter) {
    return is_digit(letter) || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z') || letter == '_' || letter == '$';
}

static const char *skip_blanks(parser_t *self, const char *at) {
    for (;;) {
        if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (!end)
                refuse(self, "this comment never ends");
            for (; at < end + 2; at++)
                self->line += *at == '\n';
        } else if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
            self->line += *at++ == '\n';
        } else {
            return at;
        }
    }
}

/* A modifier may hold "::", as in .L2::128B. */
static const char *end_of_word(const char *at, bool is_modifier) {
    while (is_in_word(*at) || (is_modifier && at[0] == ':' && at[1] == ':'))
        at += *at == ':' ? 2 : 1;
    return at;
}

static const char *end_of_number(const char *at) {
    at = end_of_word(at, false);
    if (*at != '.')
        return at;
    at = end_of_word(at + 1, false);
    const bool has_signed_exponent = (at[-1] == 'e' || at[-1] == 'E') && (*at == '-' || *at == '+');
    return has_signed_exponent ? end_of_word(at + 1, false) : at;
}

static uint64_t decimal_bits(parser_t *self, const char *text, char **end) {
    locale_t plain = allocated(self, newlocale(LC_ALL_MASK, "C", (locale_t)0));
    const double value = strtod_l(text, end, plain);
    freelocale(plain);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static void evaluate_number(parser_t *self, token_t *number) {
    const char *text = number->text;
    const int prefix = text[0] == '0' ? text[1] | 0x20 : 0;
    char *end;
    if (strchr(text, '.')) {
        number->kind = TOKEN_F64;
        number->bits = decimal_bits(self, text, &end);
    } else if ((prefix == 'f' && strlen(text) == 10) || (prefix == 'd' && strlen(text) == 18)) {
        number->kind = prefix == 'f' ? TOKEN_F32 : TOKEN_F64;
        number->bits = strtoull(text + 2, &end, 16);
    } else {
        number->bits = prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0);
        end += *end == 'U';
    }
    if (*end)
        refuse(self, "'%s' is not a number", text);
}

static token_kind_t scan(parser_t *self, const char *at, const char **end) {
    if (is_digit(*at)) {
        *end = end_of_number(at);
        return TOKEN_INTEGER;
    }
    if (*at == '.' || *at == '%' || is_in_word(*at)) {
        *end = end_of_word(at + 1, *at == '.');
        return *at == '.' ? TOKEN_DOTTED : TOKEN_NAME;
    }
    if (*at == '"') {
        *end = at + 1 + strcspn(at + 1, "\"\n");
        if (*(*end)++ != '"')
            refuse(self, "this string never ends");
        return TOKEN_STRING;
    }
    if (*at && !strchr("{}[]()<>,;:+-=|!@", *at))
        refuse(self, "the byte 0x%02x has no place in PTX", (unsigned char)*at);
    *end = *at ? at + 1 : at;
    return *at ? TOKEN_MARK : TOKEN_END;
}

void split_tokens(parser_t *self, const char *text) {
    self->line = 1;
    char *spelling = self->spellings = allocated(self, malloc(2 * strlen(text) + 1));
    token_kind_t kind;
    do {
        const char *start = skip_blanks(self, text);
        kind = scan(self, start, &text);
        start += kind == TOKEN_DOTTED;
        token_t *next = APPEND(self, self->tokens, self->token_count);
        *next = (token_t){kind, self->line, spelling, 0};
        spelling = mempcpy(spelling, start, (size_t)(text - start));
        *spelling++ = 0;
        if (kind == TOKEN_INTEGER)
            evaluate_number(self, next);
    } while (kind != TOKEN_END);
    self->next = self->tokens;
}
