/* The structure of a module: its header, its kernels, and their scopes and labels. */
#include "ptxsim/parse/parser.h"

#include <stdlib.h>

#include "ptxsim/execute/global.h"

enum { MAX_SCOPE_DEPTH = 64 };

static void parse_version(parser_t *parser) {
    if (!accept_dotted(parser, "version"))
        unexpected_token(parser, ".version");
    const token_t *number = expect_token(parser, TOKEN_F64, "a version");
    char *end;
    const unsigned long major = strtoul(number->text, &end, 10);
    parser->line = number->line;
    if (major > 99 || strlen(end) != 2 || end[1] > '9')
        parse_error(parser, "%s is not a version", number->text);
    const uint32_t newest = parser->host->newest_version;
    parser->program->version = (uint32_t)major * 10 + (uint32_t)(end[1] - '0');
    if (parser->program->version > newest)
        parse_error_of_kind(parser, FAILURE_NEWER_PTX,
                            "this is PTX %s, and the driver knows only %u.%u", number->text,
                            newest / 10, newest % 10);
}

/* The suffix a ties a target to one architecture, and f to one family. */
static void parse_target(parser_t *parser) {
    if (!accept_dotted(parser, "target"))
        unexpected_token(parser, ".target");
    const token_t *name = expect_token(parser, TOKEN_NAME, "a target");
    const uint32_t device = parser->host->architecture;
    char *suffix = NULL;
    const unsigned long target =
        strncmp(name->text, "sm_", 3) == 0 ? strtoul(name->text + 3, &suffix, 10) : 0;
    parser->line = name->line;
    if (!target || (*suffix && strcmp(suffix, "a") != 0 && strcmp(suffix, "f") != 0))
        parse_error(parser, "%s is not a target", name->text);
    if (target > device || (*suffix == 'a' && target != device) ||
        (*suffix == 'f' && target / 10 != device / 10))
        parse_error_of_kind(parser, FAILURE_NEWER_TARGET, "PTX for %s cannot run on sm_%u",
                            name->text, device);
    parser->program->target = (uint32_t)target;
    parser->program->is_tied_to_target = *suffix == 'a';
    while (accept_punct(parser, ','))
        expect_token(parser, TOKEN_NAME, "an option of the target");
    if (!accept_dotted(parser, "address_size") || expect_count(parser, 64) != 64)
        parse_error(parser, "only .address_size 64 is simulated");
}

/* Skips what is there for debuggers and for ptxas. */
static bool skip_annotation(parser_t *parser) {
    if (accept_dotted(parser, "loc") || accept_dotted(parser, "file")) {
        while (parser->next->kind != TOKEN_END && parser->next->line == parser->next[-1].line)
            parser->next++;
    } else if (accept_dotted(parser, "pragma")) {
        do
            expect_token(parser, TOKEN_STRING, "a string");
        while (accept_punct(parser, ','));
        expect_punct(parser, ';');
    } else if (accept_dotted(parser, "section")) {
        while (parser->next->kind != TOKEN_END && !at_punct(parser, '}'))
            parser->next++;
        expect_punct(parser, '}');
    } else {
        return false;
    }
    return true;
}

static bool parse_any_variable(parser_t *parser, bool is_external) {
    if (accept_dotted(parser, "shared"))
        parse_variable(parser, SPACE_SHARED, is_external);
    else if (accept_dotted(parser, "global") || accept_dotted(parser, "const"))
        parse_variable(parser, SPACE_GLOBAL, is_external);
    else if (parser->kernel && accept_dotted(parser, "local"))
        parse_variable(parser, SPACE_LOCAL, is_external);
    else
        return false;
    return true;
}

/* A branch whose label is not in the closing scope is left to the scope around it. */
static void resolve_branches(parser_t *parser, uint32_t first_branch, uint32_t first_symbol) {
    uint32_t kept = first_branch, number;
    for (uint32_t index = first_branch; index < parser->branch_count; index++) {
        const unresolved_branch_t branch = parser->branches[index];
        const symbol_t *label = look_up(parser, branch.label->text, &number);
        if (label && label->kind == SYMBOL_LABEL && label >= parser->symbols + first_symbol)
            parser->kernel->code[branch.position].target = (uint32_t)label->value;
        else
            parser->branches[kept++] = branch;
    }
    parser->branch_count = kept;
}

static void parse_label(parser_t *parser, uint32_t first_symbol) {
    uint32_t number;
    const symbol_t *same = look_up(parser, parser->next->text, &number);
    if (same && same >= parser->symbols + first_symbol)
        parse_error(parser, "%s is defined twice", parser->next->text);
    declare(parser, parser->next->text, SYMBOL_LABEL)->value = parser->kernel->code_count;
    parser->next += 2;
}

static void parse_scope(parser_t *parser, unsigned depth) {
    const uint32_t first_symbol = parser->symbol_count, first_branch = parser->branch_count;
    if (depth == MAX_SCOPE_DEPTH)
        parse_error(parser, "scopes are nested more than %d deep", MAX_SCOPE_DEPTH);
    expect_punct(parser, '{');
    while (!accept_punct(parser, '}')) {
        parser->line = parser->next->line;
        if (at_punct(parser, '{'))
            parse_scope(parser, depth + 1);
        else if (parser->next->kind == TOKEN_NAME && parser->next[1].text[0] == ':')
            parse_label(parser, first_symbol);
        else if (accept_dotted(parser, "reg"))
            parse_registers(parser);
        else if (!accept_punct(parser, ';') && !skip_annotation(parser) &&
                 !parse_any_variable(parser, false))
            parse_instruction(parser);
    }
    resolve_branches(parser, first_branch, first_symbol);
    pop_symbols(parser, first_symbol);
}

static uint32_t parse_extents(parser_t *parser, uint32_t extents[3]) {
    for (unsigned axis = 0; axis < 3; axis++)
        extents[axis] =
            axis == 0 || accept_punct(parser, ',') ? expect_count(parser, MAX_THREADS) : 1;
    return extents[0] * extents[1] * extents[2];
}

static void parse_tuning_directives(parser_t *parser) {
    kernel_t *kernel = parser->kernel;
    uint32_t extents[3];
    for (;;) {
        if (accept_dotted(parser, "maxntid"))
            kernel->max_threads = parse_extents(parser, extents);
        else if (accept_dotted(parser, "reqntid"))
            kernel->max_threads = parse_extents(parser, kernel->required_threads);
        else if (accept_dotted(parser, "minnctapersm") || accept_dotted(parser, "maxnreg"))
            expect_count(parser, UINT16_MAX);
        else if (!skip_annotation(parser))
            return;
    }
}

static void finish_kernel(parser_t *parser) {
    kernel_t *kernel = parser->kernel;
    if (parser->branch_count) {
        parser->line = parser->branches[0].label->line;
        parse_error(parser, "there is no label %s", parser->branches[0].label->text);
    }
    *APPEND(parser, kernel->code, kernel->code_count) = (instruction_t){
        .flow = FLOW_EXIT, .category = PTXSIM_CONTROL, .line = parser->next[-1].line};
    kernel->dynamic_shared_start = align_up(kernel->static_shared_size, parser->dynamic_alignment);
    rank_instructions(parser);
    allocate_registers(parser);
    parser->kernel = NULL;
}

static void parse_kernel(parser_t *parser) {
    const char *name = expect_token(parser, TOKEN_NAME, "the kernel's name")->text;
    const uint32_t first_symbol = parser->symbol_count;
    parser->kernel = APPEND(parser, parser->program->kernels, parser->program->kernel_count);
    *parser->kernel = (kernel_t){.name = strdup(name)};
    check_allocated(parser, parser->kernel->name);
    parser->vreg_count = parser->preset_vreg_count = 0;
    parser->dynamic_alignment = 1;
    new_vreg(parser, 64);
    if (accept_punct(parser, '(') && !accept_punct(parser, ')')) {
        do {
            if (!accept_dotted(parser, "param"))
                unexpected_token(parser, ".param");
            parse_parameter(parser);
        } while (accept_punct(parser, ','));
        expect_punct(parser, ')');
    }
    parse_tuning_directives(parser);
    parse_scope(parser, 0);
    pop_symbols(parser, first_symbol);
    finish_kernel(parser);
}

static void parse_module(parser_t *parser) {
    parse_version(parser);
    parse_target(parser);
    while (parser->next->kind != TOKEN_END) {
        parser->line = parser->next->line;
        const bool is_external = accept_dotted(parser, "extern");
        if (!accept_dotted(parser, "visible"))
            accept_dotted(parser, "weak");
        if (accept_dotted(parser, "entry"))
            parse_kernel(parser);
        else if (accept_dotted(parser, "func"))
            parse_error(parser, "calls are not simulated; make this function __forceinline__");
        else if (!skip_annotation(parser) && !parse_any_variable(parser, is_external))
            unexpected_token(parser, "a kernel or a variable");
    }
}

static bool try_parse(parser_t *parser, const char *text) {
    if (setjmp(parser->error_jump))
        return false;
    tokenize(parser, text);
    parse_module(parser);
    return true;
}

program_t *program_parse(const char *text, const program_host_t *host, failure_t *failure) {
    parser_t *parser = calloc(1, sizeof *parser);
    program_t *result = calloc(1, sizeof *result);
    bool parsed = false;
    *failure = (failure_t){FAILURE_NO_MEMORY, "the host has no memory for this module"};
    if (parser && result) {
        parser->host = host;
        parser->program = result;
        parser->failure = failure;
        parsed = try_parse(parser, text);
        free(parser->tokens);
        free(parser->spellings);
        free(parser->symbols);
        free(parser->vregs);
        free(parser->preset_vregs);
        free(parser->branches);
        free(parser->scratch);
    }
    free(parser);
    if (parsed)
        return result;
    program_free(result);
    return NULL;
}

void program_free(program_t *program) {
    if (!program)
        return;
    for (uint32_t index = 0; index < program->kernel_count; index++) {
        free(program->kernels[index].name);
        free(program->kernels[index].code);
        free(program->kernels[index].presets);
        free(program->kernels[index].parameters);
        free(program->kernels[index].accumulators);
    }
    for (uint32_t index = 0; index < program->variable_count; index++)
        global_free(global_find(program->variables[index]));
    free(program->kernels);
    free(program->variables);
    free(program);
}
