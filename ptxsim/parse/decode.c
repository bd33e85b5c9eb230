/* Finds an instruction's form. Whatever no form accounts for is refused, never ignored. */
#include "ptxsim/parse/decode.h"

#include <stdio.h>
#include <string.h>

static const form_t *const tables[] = {
    move_forms,   integer_forms, bit_forms,  atomic_forms, memory_forms, compare_forms, float_forms,
    matrix_forms, half_forms,    bulk_forms, copy_forms,   warp_forms,   convert_forms, wgmma_forms,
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

/* Takes the first remaining modifier that is among the choices; NULL if none is. Types must be
 * taken in order. */
static const char *take_modifier_text(parser_t *parser, const char *choices) {
    bool passed_type = false;
    for (unsigned index = 0; index < parser->modifier_count; index++) {
        if (parser->modifiers_taken >> index & 1)
            continue;
        const bool is_type = parser->modifiers_typed >> index & 1;
        if (!(is_type && passed_type) && place_among(parser->modifiers[index], choices) >= 0) {
            parser->modifiers_taken |= 1U << index;
            return parser->modifiers[index];
        }
        passed_type |= is_type;
    }
    return NULL;
}

bool take_modifier(parser_t *parser, const char *choices) {
    return take_modifier_text(parser, choices);
}

int take_modifier_choice(parser_t *parser, const char *choices) {
    const char *word = take_modifier_text(parser, choices);
    return word ? place_among(word, choices) : -1;
}

int expect_modifier_choice(parser_t *parser, const char *choices) {
    const int place = take_modifier_choice(parser, choices);
    if (place < 0)
        unsupported_instruction(parser);
    return place;
}

value_type_t expect_type(parser_t *parser, const char *choices) {
    const char *word = take_modifier_text(parser, choices);
    value_type_t type;
    if (!word || !type_named(word, &type))
        unsupported_instruction(parser);
    return type;
}

int opcode_choice(const parser_t *parser, const char *choices) {
    return place_among(parser->opcode, choices);
}

typedef struct {
    char text[200];
} spelling_t;

static spelling_t spell(const parser_t *parser) {
    spelling_t out;
    size_t length = (size_t)snprintf(out.text, sizeof out.text, "%s", parser->opcode);
    for (unsigned index = 0; index < parser->modifier_count && length < sizeof out.text; index++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, ".%s",
                                   parser->modifiers[index]);
    return out;
}

void unsupported_instruction(parser_t *parser) {
    parse_error(parser, "%s is not an instruction that the simulator knows", spell(parser).text);
}

void require_sm(parser_t *parser, uint32_t first_target) {
    if (parser->program->target < first_target)
        parse_error(parser, "%s needs sm_%u, and the module's target is sm_%u", spell(parser).text,
                    first_target, parser->program->target);
}

void require_sm_80(parser_t *parser) {
    require_sm(parser, 80);
}

void require_sm_90(parser_t *parser) {
    require_sm(parser, 90);
}

static bool all_taken(const parser_t *parser) {
    return parser->modifiers_taken == (1U << parser->modifier_count) - 1;
}

static bool matches(parser_t *parser, const form_t *candidate) {
    const char *pattern = candidate->pattern;
    if (opcode_choice(parser, pattern) < 0)
        return false;
    parser->modifiers_taken = 0;
    while ((pattern = strchr(pattern, '.'))) {
        if (*++pattern == '*')
            return true;
        const bool is_optional = *pattern == '?';
        if (!take_modifier(parser, pattern + is_optional) && !is_optional)
            return false;
    }
    return all_taken(parser);
}

static const form_t *find_form(parser_t *parser) {
    for (size_t table = 0; table < sizeof tables / sizeof(const form_t *); table++) {
        for (const form_t *candidate = tables[table]; candidate->pattern; candidate++) {
            if (matches(parser, candidate))
                return candidate;
        }
    }
    unsupported_instruction(parser);
}

static void parse_mnemonic(parser_t *parser) {
    parser->opcode = expect_token(parser, TOKEN_NAME, "an instruction")->text;
    parser->modifier_count = parser->modifiers_typed = 0;
    for (value_type_t type; parser->next->kind == TOKEN_DOTTED; parser->next++) {
        if (parser->modifier_count == MAX_MODIFIERS)
            unsupported_instruction(parser);
        parser->modifiers_typed |= (uint32_t)type_named(parser->next->text, &type)
                                   << parser->modifier_count;
        parser->modifiers[parser->modifier_count++] = parser->next->text;
    }
}

void parse_instruction(parser_t *parser) {
    kernel_t *kernel = parser->kernel;
    if (kernel->code_count == MAX_INSTRUCTIONS - 1)
        parse_error(parser, "the kernel has more than %d instructions", MAX_INSTRUCTIONS - 1);
    instruction_t *insn = parser->insn = APPEND(parser, kernel->code, kernel->code_count);
    memset(insn, 0, sizeof *insn);
    insn->line = parser->line;
    if (accept_punct(parser, '@')) {
        insn->guard_negated = accept_punct(parser, '!');
        insn->guard = parse_register(parser, 1);
    }
    parse_mnemonic(parser);
    const form_t *form = find_form(parser);
    insn->run = form->run;
    insn->category = (uint8_t)form->category;
    if (form->operands)
        parse_operands(parser, form->operands);
    if (form->decode)
        form->decode(parser);
    if (!all_taken(parser))
        unsupported_instruction(parser);
    expect_punct(parser, ';');
    insn->multiplies_and_adds =
        insn->category == PTXSIM_MATRIX ||
        (insn->category == PTXSIM_FLOAT && opcode_choice(parser, "fma|mad") >= 0);
}
