/* Register allocation. PTX names a new register for nearly every result, and a warp_reg_t for each
 * would not fit the host's caches. So temporaries share them. A temporary is written before it is
 * read, and is used only within one region of code that no branch enters. */
#include "ptxsim/parse/parser.h"

/* Registers that temporaries have freed: single ones, and pairs. */
typedef struct {
    uint32_t *regs[2];
    uint32_t counts[2];
} free_regs_t;

static void note_use(vreg_t *vreg, uint32_t position, uint32_t code_region, bool is_overwritten) {
    if (!vreg->is_used) {
        vreg->is_used = true;
        vreg->is_temporary = is_overwritten;
        vreg->code_region = code_region;
    }
    vreg->is_temporary &= vreg->code_region == code_region;
    vreg->last_use = position;
}

static void find_temporaries(parser_t *parser) {
    const kernel_t *kernel = parser->kernel;
    uint32_t *is_entered = scratch_words(parser, kernel->code_count);
    for (const instruction_t *insn = kernel->code; insn < kernel->code + kernel->code_count;
         insn++) {
        if (insn->flow == FLOW_BRANCH)
            is_entered[insn->target] = true;
    }
    for (uint32_t position = 0, code_region = 0; position < kernel->code_count; position++) {
        const instruction_t *insn = &kernel->code[position];
        code_region += is_entered[position];
        note_use(&parser->vregs[insn->guard], position, code_region, false);
        note_use(&parser->vregs[insn->members], position, code_region, false);
        for (unsigned number = insn->operand_count; number--;) /* inputs first */
            note_use(&parser->vregs[insn->operands[number]], position, code_region,
                     number < insn->output_count && !insn->guard);
        /* A wgmma holds its registers until a later wait. */
        for (unsigned number = 0; insn->is_wgmma && number < insn->operand_count; number++)
            parser->vregs[insn->operands[number]].is_temporary = false;
    }
    for (uint32_t index = 0; index < kernel->accumulator_count; index++)
        parser->vregs[kernel->accumulators[index]].is_temporary = false;
}

static void add_presets(parser_t *parser, const vreg_t *vreg) {
    kernel_t *kernel = parser->kernel;
    const uint64_t value =
        vreg->value + (vreg->kind == VREG_DYNAMIC_SHARED ? kernel->dynamic_shared_start : 0);
    *APPEND(parser, kernel->presets, kernel->preset_count) =
        (preset_t){vreg->preset, vreg->reg, (uint32_t)value};
    if (vreg->bits == 64)
        *APPEND(parser, kernel->presets, kernel->preset_count) =
            (preset_t){PRESET_CONSTANT, vreg->reg + 1, (uint32_t)(value >> 32)};
}

static uint32_t reg_of(parser_t *parser, free_regs_t *free_regs, uint32_t number) {
    vreg_t *vreg = &parser->vregs[number];
    const bool is_pair = vreg->bits == 64;
    if (number == 0 || vreg->reg)
        return vreg->reg;
    if (vreg->is_temporary && free_regs->counts[is_pair])
        return vreg->reg = free_regs->regs[is_pair][--free_regs->counts[is_pair]];
    vreg->reg = parser->kernel->reg_count;
    parser->kernel->reg_count += 1U + is_pair;
    if (vreg->kind != VREG_REGISTER)
        add_presets(parser, vreg);
    return vreg->reg;
}

static void release_if_done(vreg_t *vreg, free_regs_t *free_regs, uint32_t position) {
    const bool is_pair = vreg->bits == 64;
    if (vreg->is_temporary && vreg->last_use == position) {
        free_regs->regs[is_pair][free_regs->counts[is_pair]++] = vreg->reg;
        vreg->is_temporary = false;
    }
}

void allocate_registers(parser_t *parser) {
    kernel_t *kernel = parser->kernel;
    find_temporaries(parser);
    uint32_t *words = scratch_words(parser, 2 * (size_t)parser->vreg_count);
    free_regs_t free_regs = {.regs = {words, words + parser->vreg_count}};
    kernel->reg_count = ZERO_REGS;
    for (uint32_t index = 0; index < kernel->accumulator_count; index++)
        kernel->accumulators[index] = reg_of(parser, &free_regs, kernel->accumulators[index]);
    for (uint32_t position = 0; position < kernel->code_count; position++) {
        instruction_t *insn = &kernel->code[position];
        const instruction_t with_vregs = *insn;
        insn->guard = reg_of(parser, &free_regs, with_vregs.guard);
        insn->members = reg_of(parser, &free_regs, with_vregs.members);
        for (unsigned number = 0; number < insn->operand_count; number++)
            insn->operands[number] = reg_of(parser, &free_regs, with_vregs.operands[number]);
        release_if_done(&parser->vregs[with_vregs.guard], &free_regs, position);
        release_if_done(&parser->vregs[with_vregs.members], &free_regs, position);
        for (unsigned number = 0; number < insn->operand_count; number++)
            release_if_done(&parser->vregs[with_vregs.operands[number]], &free_regs, position);
    }
}
