/* Gives each slot its rows. PTX names a new register for nearly every result, and a row apiece
 * would not fit the host's caches. So temporaries share rows. A temporary is written before it is
 * read, and is used only within one stretch of code that no branch enters. */
#include "ptxsim/parse/parser.h"

/* Rows that temporaries have left: single ones, and pairs. */
typedef struct {
    uint32_t *rows[2];
    uint32_t counts[2];
} spare_rows_t;

static void note_use(slot_t *used, uint32_t position, uint32_t stretch, bool is_overwritten) {
    if (!used->is_used) {
        used->is_used = true;
        used->is_temporary = is_overwritten;
        used->stretch = stretch;
    }
    used->is_temporary &= used->stretch == stretch;
    used->last_use = position;
}

static void find_temporaries(parser_t *self) {
    const kernel_t *code = self->kernel;
    uint32_t *is_entered = scratch_words(self, code->code_count);
    for (const instruction_t *in = code->code; in < code->code + code->code_count; in++) {
        if (in->flow == FLOW_BRANCH)
            is_entered[in->target] = true;
    }
    for (uint32_t position = 0, stretch = 0; position < code->code_count; position++) {
        const instruction_t *in = &code->code[position];
        stretch += is_entered[position];
        note_use(&self->slots[in->guard], position, stretch, false);
        note_use(&self->slots[in->members], position, stretch, false);
        for (unsigned number = in->operand_count; number--;) /* inputs first */
            note_use(&self->slots[in->operands[number]], position, stretch,
                     number < in->output_count && !in->guard);
    }
}

static void add_presets(parser_t *self, const slot_t *fixed) {
    kernel_t *code = self->kernel;
    const uint64_t value =
        fixed->value + (fixed->kind == SLOT_DYNAMIC_SHARED ? code->dynamic_shared_start : 0);
    *APPEND(self, code->presets, code->preset_count) =
        (preset_t){fixed->preset, fixed->row, (uint32_t)value};
    if (fixed->bits == 64)
        *APPEND(self, code->presets, code->preset_count) =
            (preset_t){PRESET_CONSTANT, fixed->row + 1, (uint32_t)(value >> 32)};
}

static uint32_t row_of(parser_t *self, spare_rows_t *spare, uint32_t number) {
    slot_t *used = &self->slots[number];
    const bool is_pair = used->bits == 64;
    if (number == 0 || used->row)
        return used->row;
    if (used->is_temporary && spare->counts[is_pair])
        return used->row = spare->rows[is_pair][--spare->counts[is_pair]];
    used->row = self->kernel->row_count;
    self->kernel->row_count += 1U + is_pair;
    if (used->kind != SLOT_REGISTER)
        add_presets(self, used);
    return used->row;
}

static void release_if_done(slot_t *used, spare_rows_t *spare, uint32_t position) {
    const bool is_pair = used->bits == 64;
    if (used->is_temporary && used->last_use == position) {
        spare->rows[is_pair][spare->counts[is_pair]++] = used->row;
        used->is_temporary = false;
    }
}

void assign_rows(parser_t *self) {
    kernel_t *code = self->kernel;
    find_temporaries(self);
    uint32_t *words = scratch_words(self, 2 * (size_t)self->slot_count);
    spare_rows_t spare = {.rows = {words, words + self->slot_count}};
    code->row_count = ZERO_ROWS;
    for (uint32_t position = 0; position < code->code_count; position++) {
        instruction_t *in = &code->code[position];
        const instruction_t named = *in;
        in->guard = row_of(self, &spare, named.guard);
        in->members = row_of(self, &spare, named.members);
        for (unsigned number = 0; number < in->operand_count; number++)
            in->operands[number] = row_of(self, &spare, named.operands[number]);
        release_if_done(&self->slots[named.guard], &spare, position);
        release_if_done(&self->slots[named.members], &spare, position);
        for (unsigned number = 0; number < in->operand_count; number++)
            release_if_done(&self->slots[named.operands[number]], &spare, position);
    }
}
