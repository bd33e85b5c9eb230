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

static const char *skip_blanks(parser_t *parser, const char *at) {
    for (;;) {
        if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (!end)
                parse_error(parser, "this comment never ends");
            for (; at < end + 2; at++)
                parser->line += *at == '\n';
        } else if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
            parser->line += *at++ == '\n';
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

static uint64_t decimal_bits(parser_t *parser, const char *text, char **end) {
    locale_t plain = check_allocated(parser, newlocale(LC_ALL_MASK, "C", (locale_t)0));
    const double value = strtod_l(text, end, plain);
    freelocale(plain);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static void evaluate_number(parser_t *parser, token_t *number) {
    const char *text = number->text;
    const int prefix = text[0] == '0' ? text[1] | 0x20 : 0;
    char *end;
    if (strchr(text, '.')) {
        number->kind = TOKEN_F64;
        number->bits = decimal_bits(parser, text, &end);
    } else if ((prefix == 'f' && strlen(text) == 10) || (prefix == 'd' && strlen(text) == 18)) {
        number->kind = prefix == 'f' ? TOKEN_F32 : TOKEN_F64;
        number->bits = strtoull(text + 2, &end, 16);
    } else {
        number->bits = prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0);
        end += *end == 'U';
    }
    if (*end)
        parse_error(parser, "'%s' is not a number", text);
}

static token_kind_t scan(parser_t *parser, const char *at, const char **end) {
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
            parse_error(parser, "this string never ends");
        return TOKEN_STRING;
    }
    if (*at && !strchr("{}[]()<>,;:+-=|!@", *at))
        parse_error(parser, "the byte 0x%02x has no place in PTX", (unsigned char)*at);
    *end = *at ? at + 1 : at;
    return *at ? TOKEN_PUNCT : TOKEN_END;
}

void tokenize(parser_t *parser, const char *text) {
    parser->line = 1;
    char *spelling = parser->spellings = check_allocated(parser, malloc(2 * strlen(text) + 1));
    token_kind_t kind;
    do {
        const char *start = skip_blanks(parser, text);
        kind = scan(parser, start, &text);
        start += kind == TOKEN_DOTTED;
        token_t *next = APPEND(parser, parser->tokens, parser->token_count);
        *next = (token_t){kind, parser->line, spelling, 0};
        spelling = mempcpy(spelling, start, (size_t)(text - start));
        *spelling++ = 0;
        if (kind == TOKEN_INTEGER)
            evaluate_number(parser, next);
    } while (kind != TOKEN_END);
    parser->next = parser->tokens;
}
