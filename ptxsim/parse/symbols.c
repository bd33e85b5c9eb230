/* Names in nested scopes, and the virtual registers that operands stand for. */
#include <stdlib.h>
#include <string.h>

#include "ptxsim/parse/parser.h"

enum { MAX_VREGS = 1 << 22 };

/* Final digits are left out, so that %r5 is in the bucket of %r<8>. */
static uint32_t *bucket_of(parser_t *parser, const char *name) {
    size_t length = strlen(name);
    while (length && name[length - 1] >= '0' && name[length - 1] <= '9')
        length--;
    uint32_t hash = 0;
    for (size_t index = 0; index < length; index++)
        hash = hash * 31 + (unsigned char)name[index];
    return &parser->buckets[hash % SYMBOL_BUCKETS];
}

symbol_t *declare(parser_t *parser, const char *name, symbol_kind_t kind) {
    uint32_t *bucket = bucket_of(parser, name);
    symbol_t *added = APPEND(parser, parser->symbols, parser->symbol_count);
    *added = (symbol_t){.name = name, .kind = kind, .earlier = *bucket};
    *bucket = parser->symbol_count;
    return added;
}

static bool matches_name(const symbol_t *candidate, const char *name, uint32_t *number) {
    if (!candidate->range)
        return strcmp(candidate->name, name) == 0;
    const size_t stem = strlen(candidate->name);
    if (strncmp(candidate->name, name, stem) != 0 || !name[stem])
        return false;
    char *end;
    const unsigned long long value = strtoull(name + stem, &end, 10);
    if (*end || value >= candidate->range)
        return false;
    *number = (uint32_t)value;
    return true;
}

symbol_t *look_up(parser_t *parser, const char *name, uint32_t *number) {
    *number = 0;
    for (uint32_t link = *bucket_of(parser, name); link; link = parser->symbols[link - 1].earlier) {
        if (matches_name(&parser->symbols[link - 1], name, number))
            return &parser->symbols[link - 1];
    }
    return NULL;
}

void pop_symbols(parser_t *parser, uint32_t kept_count) {
    while (parser->symbol_count > kept_count) {
        const symbol_t *last = &parser->symbols[--parser->symbol_count];
        *bucket_of(parser, last->name) = last->earlier;
    }
}

uint32_t new_vreg(parser_t *parser, unsigned bits) {
    if (parser->vreg_count == MAX_VREGS)
        parse_error(parser, "the kernel has more than %d registers", MAX_VREGS);
    *APPEND(parser, parser->vregs, parser->vreg_count) = (vreg_t){.bits = bits};
    return parser->vreg_count - 1;
}

uint32_t preset_vreg(parser_t *parser, vreg_kind_t kind, preset_kind_t source, uint64_t value,
                     unsigned bits) {
    bits = bits == 64 ? 64 : 32;
    value = bits == 64 ? value : (uint32_t)value;
    for (uint32_t index = 0; index < parser->preset_vreg_count; index++) {
        const vreg_t *old = &parser->vregs[parser->preset_vregs[index]];
        if (old->value == value && old->kind == kind && old->preset == source && old->bits == bits)
            return parser->preset_vregs[index];
    }
    const uint32_t number = new_vreg(parser, bits);
    parser->vregs[number] = (vreg_t){.kind = kind, .preset = source, .bits = bits, .value = value};
    *APPEND(parser, parser->preset_vregs, parser->preset_vreg_count) = number;
    return number;
}
