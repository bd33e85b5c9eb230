/* The structure of a module: its header, its kernels, and their scopes and labels. */
#include "ptxsim/parse/parser.h"

#include <stdlib.h>

#include "ptxsim/execute/global.h"

enum { MAX_SCOPE_DEPTH = 64 };

static void parse_version(parser_t *self) {
    if (!accept_dotted(self, "version"))
        refuse_token(self, ".version");
    const token_t *number = expect_token(self, TOKEN_F64, "a version");
    char *end;
    const unsigned long major = strtoul(number->text, &end, 10);
    self->line = number->line;
    if (major > 99 || strlen(end) != 2 || end[1] > '9')
        refuse(self, "%s is not a version", number->text);
    const uint32_t newest = self->host->newest_version;
    self->program->version = (uint32_t)major * 10 + (uint32_t)(end[1] - '0');
    if (self->program->version > newest)
        refuse_as(self, FAILURE_NEWER_PTX, "this is PTX %s, and the driver knows only %u.%u",
                  number->text, newest / 10, newest % 10);
}

/* The suffix a ties a target to one architecture, and f to one family. */
static void parse_target(parser_t *self) {
    if (!accept_dotted(self, "target"))
        refuse_token(self, ".target");
    const token_t *name = expect_token(self, TOKEN_NAME, "a target");
    const uint32_t device = self->host->architecture;
    char *suffix = NULL;
    const unsigned long target =
        strncmp(name->text, "sm_", 3) == 0 ? strtoul(name->text + 3, &suffix, 10) : 0;
    self->line = name->line;
    if (!target || (*suffix && strcmp(suffix, "a") != 0 && strcmp(suffix, "f") != 0))
        refuse(self, "%s is not a target", name->text);
    if (target > device || (*suffix == 'a' && target != device) ||
        (*suffix == 'f' && target / 10 != device / 10))
        refuse_as(self, FAILURE_NEWER_TARGET, "PTX for %s cannot run on sm_%u", name->text, device);
    self->program->target = (uint32_t)target;
    while (accept_mark(self, ','))
        expect_token(self, TOKEN_NAME, "an option of the target");
    if (!accept_dotted(self, "address_size") || expect_count(self, 64) != 64)
        refuse(self, "only .address_size 64 is simulated");
}

/* Skips what is there for debuggers and for ptxas. */
static bool skip_annotation(parser_t *self) {
    if (accept_dotted(self, "loc") || accept_dotted(self, "file")) {
        while (self->next->kind != TOKEN_END && self->next->line == self->next[-1].line)
            self->next++;
    } else if (accept_dotted(self, "pragma")) {
        do
            expect_token(self, TOKEN_STRING, "a string");
        while (accept_mark(self, ','));
        expect_mark(self, ';');
    } else if (accept_dotted(self, "section")) {
        while (self->next->kind != TOKEN_END && !at_mark(self, '}'))
            self->next++;
        expect_mark(self, '}');
    } else {
        return false;
    }
    return true;
}

static bool parse_any_variable(parser_t *self, bool is_external) {
    if (accept_dotted(self, "shared"))
        parse_variable(self, SPACE_SHARED, is_external);
    else if (accept_dotted(self, "global") || accept_dotted(self, "const"))
        parse_variable(self, SPACE_GLOBAL, is_external);
    else if (self->kernel && accept_dotted(self, "local"))
        parse_variable(self, SPACE_LOCAL, is_external);
    else
        return false;
    return true;
}

/* Those that name no label of the closing scope are left to the scope around it. */
static void resolve_branches(parser_t *self, uint32_t first_branch, uint32_t first_symbol) {
    uint32_t kept = first_branch, number;
    for (uint32_t index = first_branch; index < self->branch_count; index++) {
        const open_branch_t branch = self->branches[index];
        const symbol_t *label = look_up(self, branch.label->text, &number);
        if (label && label->kind == SYMBOL_LABEL && label >= self->symbols + first_symbol)
            self->kernel->code[branch.position].target = (uint32_t)label->value;
        else
            self->branches[kept++] = branch;
    }
    self->branch_count = kept;
}

static void parse_label(parser_t *self, uint32_t first_symbol) {
    uint32_t number;
    const symbol_t *same = look_up(self, self->next->text, &number);
    if (same && same >= self->symbols + first_symbol)
        refuse(self, "%s is defined twice", self->next->text);
    declare(self, self->next->text, SYMBOL_LABEL)->value = self->kernel->code_count;
    self->next += 2;
}

static void parse_scope(parser_t *self, unsigned depth) {
    const uint32_t first_symbol = self->symbol_count, first_branch = self->branch_count;
    if (depth == MAX_SCOPE_DEPTH)
        refuse(self, "scopes are nested more than %d deep", MAX_SCOPE_DEPTH);
    expect_mark(self, '{');
    while (!accept_mark(self, '}')) {
        self->line = self->next->line;
        if (at_mark(self, '{'))
            parse_scope(self, depth + 1);
        else if (self->next->kind == TOKEN_NAME && self->next[1].text[0] == ':')
            parse_label(self, first_symbol);
        else if (accept_dotted(self, "reg"))
            parse_registers(self);
        else if (!accept_mark(self, ';') && !skip_annotation(self) &&
                 !parse_any_variable(self, false))
            parse_instruction(self);
    }
    resolve_branches(self, first_branch, first_symbol);
    forget_symbols(self, first_symbol);
}

static uint32_t parse_extents(parser_t *self, uint32_t extents[3]) {
    for (unsigned axis = 0; axis < 3; axis++)
        extents[axis] = axis == 0 || accept_mark(self, ',') ? expect_count(self, MAX_THREADS) : 1;
    return extents[0] * extents[1] * extents[2];
}

static void parse_tuning_directives(parser_t *self) {
    kernel_t *code = self->kernel;
    uint32_t extents[3];
    for (;;) {
        if (accept_dotted(self, "maxntid"))
            code->max_threads = parse_extents(self, extents);
        else if (accept_dotted(self, "reqntid"))
            code->max_threads = parse_extents(self, code->required_threads);
        else if (accept_dotted(self, "minnctapersm") || accept_dotted(self, "maxnreg"))
            expect_count(self, UINT16_MAX);
        else if (!skip_annotation(self))
            return;
    }
}

static void finish_kernel(parser_t *self) {
    kernel_t *code = self->kernel;
    if (self->branch_count) {
        self->line = self->branches[0].label->line;
        refuse(self, "there is no label %s", self->branches[0].label->text);
    }
    *APPEND(self, code->code, code->code_count) =
        (instruction_t){.flow = FLOW_EXIT, .category = PTXSIM_CONTROL, .line = self->next[-1].line};
    code->dynamic_shared_start = align_up(code->static_shared_size, self->dynamic_alignment);
    rank_instructions(self);
    assign_rows(self);
    self->kernel = NULL;
}

static void parse_kernel(parser_t *self) {
    const char *name = expect_token(self, TOKEN_NAME, "the kernel's name")->text;
    const uint32_t first_symbol = self->symbol_count;
    self->kernel = APPEND(self, self->program->kernels, self->program->kernel_count);
    *self->kernel = (kernel_t){.name = strdup(name)};
    allocated(self, self->kernel->name);
    self->slot_count = self->preset_slot_count = 0;
    self->dynamic_alignment = 1;
    new_slot(self, 64);
    if (accept_mark(self, '(') && !accept_mark(self, ')')) {
        do {
            if (!accept_dotted(self, "param"))
                refuse_token(self, ".param");
            parse_parameter(self);
        } while (accept_mark(self, ','));
        expect_mark(self, ')');
    }
    parse_tuning_directives(self);
    parse_scope(self, 0);
    forget_symbols(self, first_symbol);
    finish_kernel(self);
}

static void parse_module(parser_t *self) {
    parse_version(self);
    parse_target(self);
    while (self->next->kind != TOKEN_END) {
        self->line = self->next->line;
        const bool is_external = accept_dotted(self, "extern");
        if (!accept_dotted(self, "visible"))
            accept_dotted(self, "weak");
        if (accept_dotted(self, "entry"))
            parse_kernel(self);
        else if (accept_dotted(self, "func"))
            refuse(self, "calls are not simulated; make this function __forceinline__");
        else if (!skip_annotation(self) && !parse_any_variable(self, is_external))
            refuse_token(self, "a kernel or a variable");
    }
}

static bool try_parse(parser_t *self, const char *text) {
    if (setjmp(self->escape))
        return false;
    split_tokens(self, text);
    parse_module(self);
    return true;
}

program_t *program_parse(const char *text, const program_host_t *host, failure_t *why) {
    parser_t *self = calloc(1, sizeof *self);
    program_t *result = calloc(1, sizeof *result);
    bool parsed = false;
    *why = (failure_t){FAILURE_NO_MEMORY, "the host has no memory for this module"};
    if (self && result) {
        self->host = host;
        self->program = result;
        self->failure = why;
        parsed = try_parse(self, text);
        free(self->tokens);
        free(self->spellings);
        free(self->symbols);
        free(self->slots);
        free(self->preset_slots);
        free(self->branches);
        free(self->scratch);
    }
    free(self);
    if (parsed)
        return result;
    program_free(result);
    return NULL;
}

void program_free(program_t *self) {
    if (!self)
        return;
    for (uint32_t index = 0; index < self->kernel_count; index++) {
        free(self->kernels[index].name);
        free(self->kernels[index].code);
        free(self->kernels[index].presets);
        free(self->kernels[index].parameters);
    }
    for (uint32_t index = 0; index < self->variable_count; index++)
        global_free(global_near(self->variables[index]));
    free(self->kernels);
    free(self->variables);
    free(self);
}
