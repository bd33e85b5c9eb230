/* Finds an instruction's form. Whatever no form accounts for is refused, never ignored. */
#include "ptxsim/parse/decode.h"

#include <stdio.h>
#include <string.h>

static const form_t *const tables[] = {
    move_forms,   integer_forms, bit_forms,  memory_forms, compare_forms, float_forms,
    matrix_forms, half_forms,    copy_forms, warp_forms,   convert_forms,
};

static const struct {
    const char *name;
    value_type_t type;
} types[] = {
    {"b32", {TYPE_UNSIGNED, 32, 1}},  {"u32", {TYPE_UNSIGNED, 32, 1}},
    {"s32", {TYPE_SIGNED, 32, 1}},    {"f32", {TYPE_F32, 32, 1}},
    {"b64", {TYPE_UNSIGNED, 64, 1}},  {"u64", {TYPE_UNSIGNED, 64, 1}},
    {"s64", {TYPE_SIGNED, 64, 1}},    {"f64", {TYPE_F64, 64, 1}},
    {"b16", {TYPE_UNSIGNED, 16, 1}},  {"u16", {TYPE_UNSIGNED, 16, 1}},
    {"s16", {TYPE_SIGNED, 16, 1}},    {"b8", {TYPE_UNSIGNED, 8, 1}},
    {"u8", {TYPE_UNSIGNED, 8, 1}},    {"s8", {TYPE_SIGNED, 8, 1}},
    {"f16", {TYPE_F16, 16, 1}},       {"f16x2", {TYPE_F16, 16, 2}},
    {"bf16", {TYPE_BF16, 16, 1}},     {"bf16x2", {TYPE_BF16, 16, 2}},
    {"e4m3", {TYPE_E4M3, 8, 1}},      {"e4m3x2", {TYPE_E4M3, 8, 2}},
    {"e5m2", {TYPE_E5M2, 8, 1}},      {"e5m2x2", {TYPE_E5M2, 8, 2}},
    {"pred", {TYPE_PREDICATE, 1, 1}},
};

bool type_named(const char *name, value_type_t *type) {
    for (size_t index = 0; index < sizeof types / sizeof *types; index++) {
        if (types[index].name[0] == name[0] && strcmp(types[index].name, name) == 0) {
            *type = types[index].type;
            return true;
        }
    }
    return false;
}

/* The choices end at a dot, or with the string. */
static int place_among(const char *word, const char *choices) {
    for (int place = 0;; place++) {
        const char *letter = word;
        for (; *letter && *letter == *choices; letter++)
            choices++;
        if (!*letter && (*choices == '|' || *choices == '.' || !*choices))
            return place;
        while (*choices && *choices != '|' && *choices != '.')
            choices++;
        if (*choices++ != '|')
            return -1;
    }
}

/* The first modifier left that is among the choices, or NULL. A type cannot pass another. */
static const char *take_word(parser_t *self, const char *choices) {
    bool passed_type = false;
    for (unsigned index = 0; index < self->modifier_count; index++) {
        if (self->modifiers_taken >> index & 1)
            continue;
        const bool is_type = self->modifiers_typed >> index & 1;
        if (!(is_type && passed_type) && place_among(self->modifiers[index], choices) >= 0) {
            self->modifiers_taken |= 1U << index;
            return self->modifiers[index];
        }
        passed_type |= is_type;
    }
    return NULL;
}

bool take(parser_t *self, const char *choices) {
    return take_word(self, choices);
}

int take_choice(parser_t *self, const char *choices) {
    const char *word = take_word(self, choices);
    return word ? place_among(word, choices) : -1;
}

int expect_choice(parser_t *self, const char *choices) {
    const int place = take_choice(self, choices);
    if (place < 0)
        refuse_form(self);
    return place;
}

value_type_t expect_type(parser_t *self, const char *choices) {
    const char *word = take_word(self, choices);
    value_type_t type;
    if (!word || !type_named(word, &type))
        refuse_form(self);
    return type;
}

int opcode_choice(const parser_t *self, const char *choices) {
    return place_among(self->opcode, choices);
}

typedef struct {
    char text[200];
} spelling_t;

static spelling_t spell(const parser_t *self) {
    spelling_t out;
    size_t length = (size_t)snprintf(out.text, sizeof out.text, "%s", self->opcode);
    for (unsigned index = 0; index < self->modifier_count && length < sizeof out.text; index++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, ".%s",
                                   self->modifiers[index]);
    return out;
}

void refuse_form(parser_t *self) {
    refuse(self, "%s is not an instruction that the simulator knows", spell(self).text);
}

void need_target(parser_t *self, uint32_t first_target) {
    if (self->program->target < first_target)
        refuse(self, "%s needs sm_%u, and the module's target is sm_%u", spell(self).text,
               first_target, self->program->target);
}

void need_sm_80(parser_t *self) {
    need_target(self, 80);
}

void need_sm_90(parser_t *self) {
    need_target(self, 90);
}

static bool all_taken(const parser_t *self) {
    return self->modifiers_taken == (1U << self->modifier_count) - 1;
}

static bool matches(parser_t *self, const form_t *candidate) {
    const char *pattern = candidate->pattern;
    if (opcode_choice(self, pattern) < 0)
        return false;
    self->modifiers_taken = 0;
    while ((pattern = strchr(pattern, '.'))) {
        if (*++pattern == '*')
            return true;
        const bool is_optional = *pattern == '?';
        if (!take(self, pattern + is_optional) && !is_optional)
            return false;
    }
    return all_taken(self);
}

static const form_t *find_form(parser_t *self) {
    for (size_t table = 0; table < sizeof tables / sizeof(const form_t *); table++) {
        for (const form_t *candidate = tables[table]; candidate->pattern; candidate++) {
            if (matches(self, candidate))
                return candidate;
        }
    }
    refuse_form(self);
}

static void parse_mnemonic(parser_t *self) {
    self->opcode = expect_token(self, TOKEN_NAME, "an instruction")->text;
    self->modifier_count = self->modifiers_typed = 0;
    for (value_type_t type; self->next->kind == TOKEN_DOTTED; self->next++) {
        if (self->modifier_count == MAX_MODIFIERS)
            refuse_form(self);
        self->modifiers_typed |= (uint32_t)type_named(self->next->text, &type)
                                 << self->modifier_count;
        self->modifiers[self->modifier_count++] = self->next->text;
    }
}

void parse_instruction(parser_t *self) {
    kernel_t *code = self->kernel;
    if (code->code_count == MAX_INSTRUCTIONS - 1)
        refuse(self, "the kernel has more than %d instructions", MAX_INSTRUCTIONS - 1);
    instruction_t *in = self->in = APPEND(self, code->code, code->code_count);
    memset(in, 0, sizeof *in);
    in->line = self->line;
    if (accept_mark(self, '@')) {
        in->guard_negated = accept_mark(self, '!');
        in->guard = parse_register(self, 1);
    }
    parse_mnemonic(self);
    const form_t *found = find_form(self);
    in->run = found->run;
    in->category = (uint8_t)found->category;
    if (found->operands)
        parse_operands(self, found->operands);
    if (found->decode)
        found->decode(self);
    if (!all_taken(self))
        refuse_form(self);
    expect_mark(self, ';');
    in->multiplies_and_adds = in->category == PTXSIM_MATRIX ||
                              (in->category == PTXSIM_FLOAT && opcode_choice(self, "fma|mad") >= 0);
}
