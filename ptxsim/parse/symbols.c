/* Names in nested scopes, and the slots that operands stand for. */
#include <stdlib.h>
#include <string.h>

#include "ptxsim/parse/parser.h"

enum { MAX_SLOTS = 1 << 22 };

/* Final digits are left out, so that %r5 is in the bucket of %r<8>. */
static uint32_t *bucket_of(parser_t *self, const char *name) {
    size_t length = strlen(name);
    while (length && name[length - 1] >= '0' && name[length - 1] <= '9')
        length--;
    uint32_t hash = 0;
    for (size_t index = 0; index < length; index++)
        hash = hash * 31 + (unsigned char)name[index];
    return &self->buckets[hash % SYMBOL_BUCKETS];
}

symbol_t *declare(parser_t *self, const char *name, symbol_kind_t kind) {
    uint32_t *bucket = bucket_of(self, name);
    symbol_t *added = APPEND(self, self->symbols, self->symbol_count);
    *added = (symbol_t){.name = name, .kind = kind, .earlier = *bucket};
    *bucket = self->symbol_count;
    return added;
}

static bool answers_to(const symbol_t *candidate, const char *name, uint32_t *number) {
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

symbol_t *look_up(parser_t *self, const char *name, uint32_t *number) {
    *number = 0;
    for (uint32_t link = *bucket_of(self, name); link; link = self->symbols[link - 1].earlier) {
        if (answers_to(&self->symbols[link - 1], name, number))
            return &self->symbols[link - 1];
    }
    return NULL;
}

void forget_symbols(parser_t *self, uint32_t kept_count) {
    while (self->symbol_count > kept_count) {
        const symbol_t *last = &self->symbols[--self->symbol_count];
        *bucket_of(self, last->name) = last->earlier;
    }
}

uint32_t new_slot(parser_t *self, unsigned bits) {
    if (self->slot_count == MAX_SLOTS)
        refuse(self, "the kernel has more than %d registers", MAX_SLOTS);
    *APPEND(self, self->slots, self->slot_count) = (slot_t){.bits = bits};
    return self->slot_count - 1;
}

uint32_t preset_slot(parser_t *self, slot_kind_t kind, preset_kind_t source, uint64_t value,
                     unsigned bits) {
    bits = bits == 64 ? 64 : 32;
    value = bits == 64 ? value : (uint32_t)value;
    for (uint32_t index = 0; index < self->preset_slot_count; index++) {
        const slot_t *old = &self->slots[self->preset_slots[index]];
        if (old->value == value && old->kind == kind && old->preset == source && old->bits == bits)
            return self->preset_slots[index];
    }
    const uint32_t number = new_slot(self, bits);
    self->slots[number] = (slot_t){.kind = kind, .preset = source, .bits = bits, .value = value};
    *APPEND(self, self->preset_slots, self->preset_slot_count) = number;
    return number;
}
