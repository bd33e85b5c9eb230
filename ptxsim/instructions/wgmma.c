/* wgmma, with its fence, commit and wait. Each warp of the warpgroup multiplies its own 16 rows of
 * A, whose registers are laid out as for mma. Operands in shared memory must be K-major. */
#include <stdlib.h>

#include "ptxsim/execute/in_flight.h"
#include "ptxsim/execute/shared.h"
#include "ptxsim/instructions/layout.h"
#include "ptxsim/instructions/memory.h"
#include "ptxsim/instructions/tensor_core.h"

enum { WARPGROUP_WARPS = 4, MAX_WGMMA_N = 256, BANK_LINE_BYTES = 128 };

/* The operands are A, as four registers or a descriptor; B's descriptor; the metadata, for 2:4; and
 * whether to add to the accumulators. */
static unsigned b_operand(const instruction_t *insn) {
    return insn->matrix.has_a_in_registers ? FRAGMENT_WORDS : 1;
}

static uint64_t uniform_descriptor(const warp_t *warp, unsigned number) {
    const warp_reg_t *descriptor = operand(warp, warp->current, number);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        if (get_u64(descriptor, lane) != get_u64(descriptor, 0))
            fault(warp, lane, FAILURE_UNDEFINED, "its matrix descriptor differs from lane 0's");
    if (get_u64(descriptor, 0) & ~DESCRIPTOR_FIELDS)
        fault(warp, 0, FAILURE_UNDEFINED, "its matrix descriptor has a base offset or stray bits");
    return get_u64(descriptor, 0);
}

/* Reads `row_count` consecutive rows of A, or columns of B, each `k` long. */
static void read_matrix(warp_t *warp, uint64_t descriptor, unsigned first_row, unsigned row_count,
                        unsigned k, value_type_t type, fragment_t *out) {
    const unsigned row_chunks = k * type.bits / 8 / CHUNK_SIZE, chunks = row_count * row_chunks;
    warp_reg_t words[FRAGMENT_WORDS];
    for (unsigned chunk = 0; chunk < chunks; chunk++)
        memcpy((uint8_t *)words + (size_t)chunk * CHUNK_SIZE,
               hold_shared_chunk(warp, described_offset(descriptor, first_row + chunk / row_chunks,
                                                        chunk % row_chunks)),
               CHUNK_SIZE);
    const size_t per_reg = type.bits == 8 ? BYTES_PER_REG : HALVES_PER_REG;
    for (size_t word = 0; word < (size_t)chunks * CHUNK_SIZE / sizeof *words; word++)
        widen_reg(&words[word], type.kind, out->values + word * per_reg);
}

static void load_a(warp_t *warp, const instruction_t *insn, matrix_a_t *out) {
    const warp_reg_t *metadata = operand(warp, insn, b_operand(insn) + 1);
    fragment_t elements;
    if (insn->matrix.has_a_in_registers) {
        for (unsigned word = 0; word < FRAGMENT_WORDS; word++)
            hold_register(warp, insn->operands[word], false);
        widen_operands(warp, 0, FRAGMENT_WORDS, insn->matrix.a, &elements);
    } else {
        read_matrix(warp, uniform_descriptor(warp, 0),
                    first_row_of_warp(warp->index % WARPGROUP_WARPS), MMA_M, stored_k(insn),
                    insn->matrix.a, &elements);
        warp->block->counters.shared_wavefronts += MMA_M * 2 * CHUNK_SIZE / BANK_LINE_BYTES;
    }
    arrange_a(warp, &elements, insn->matrix.has_a_in_registers ? FROM_REGISTERS : FROM_MEMORY,
              metadata, out);
}

static void require_whole_warpgroup(const warp_t *warp) {
    require_whole_warp(warp);
    if ((warp->index | (WARPGROUP_WARPS - 1)) >= warp->block->warp_count)
        fault(warp, 0, FAILURE_UNDEFINED, "this instruction needs a warpgroup of four warps");
}

static void multiply_async(warp_t *warp, const instruction_t *insn) {
    require_whole_warpgroup(warp);
    const uint32_t *regs = warp->block->kernel->accumulators + insn->matrix.first_accumulator;
    const bool accumulates = operand(warp, insn, insn->operand_count - 1U)->lane[0];
    const uint64_t b_descriptor = uniform_descriptor(warp, b_operand(insn));
    matrix_a_t a;
    load_a(warp, insn, &a);
    for (unsigned fragment = 0; fragment < insn->matrix.fragments; fragment++) {
        fragment_t elements;
        matrix_b_t b;
        warp_reg_t sums[FRAGMENT_WORDS] = {0};
        read_matrix(warp, b_descriptor, first_column_of_fragment(fragment), MMA_N, dense_k(insn),
                    insn->matrix.b, &elements);
        arrange_b(warp, &elements, FROM_MEMORY, &b);
        for (unsigned word = 0; accumulates && word < FRAGMENT_WORDS; word++)
            sums[word] = warp->regs[regs[word]];
        multiply_and_add(warp, &a, &b, sums);
        for (unsigned word = 0; word < FRAGMENT_WORDS; word++, regs++) {
            hold_register(warp, *regs, true);
            warp->regs[*regs] = sums[word];
        }
    }
    /* The four warps read B once between them. */
    if (warp->index % WARPGROUP_WARPS == 0)
        warp->block->counters.shared_wavefronts += (uint64_t)insn->matrix.fragments * MMA_N *
                                                   dense_k(insn) * insn->matrix.b.bits / 8 /
                                                   BANK_LINE_BYTES;
}

static void fence(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    require_whole_warpgroup(warp);
    in_flight_fence(warp);
}

static void commit_group(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    require_whole_warpgroup(warp);
    in_flight_commit(warp);
}

static void wait_group(warp_t *warp, const instruction_t *insn) {
    require_whole_warpgroup(warp);
    in_flight_wait(warp, insn->option);
}

/* There is no machine code, so there are no registers to move between warps. */
static void set_register_limit(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    require_whole_warpgroup(warp);
}

static void decode_warpgroup(parser_t *parser) {
    if (parser->program->target != 90 || !parser->program->is_tied_to_target)
        parse_error(parser, "%s needs the target sm_90a", parser->opcode);
    parser->kernel->has_wgmma = true;
    parser->insn->flow = FLOW_COLLECTIVE;
}

static void decode_with_count(parser_t *parser) {
    decode_warpgroup(parser);
    parser->insn->option = expect_count(parser, MAX_WGMMA_N);
}

/* Returns the N of a shape such as m64n128k16, whose K must fit the types. */
static unsigned take_shape(parser_t *parser) {
    for (unsigned index = 0; index < parser->modifier_count; index++) {
        const char *shape = parser->modifiers[index];
        if (strncmp(shape, "m64n", 4) != 0)
            continue;
        char *rest;
        const unsigned long n = strtoul(shape + 4, &rest, 10);
        const bool is_integer = parser->insn->matrix.a.kind <= TYPE_SIGNED;
        if (n - 1 < MAX_WGMMA_N && n % (is_integer && n > 32 ? 16 : MMA_N) == 0 && *rest == 'k' &&
            strtoul(rest + 1, NULL, 10) == dense_k(parser->insn) && take_modifier(parser, shape))
            return (unsigned)n;
    }
    unsupported_instruction(parser);
}

static void parse_accumulator(parser_t *parser, unsigned width) {
    const uint32_t number = parse_register(parser, width);
    *APPEND(parser, parser->kernel->accumulators, parser->kernel->accumulator_count) = number;
}

/* What follows the operands may negate or transpose them, which is not simulated. */
static void parse_plain_options(parser_t *parser) {
    const instruction_t *insn = parser->insn;
    const unsigned signs = insn->matrix.a.kind <= TYPE_SIGNED ? 0 : 2,
                   transposes = insn->matrix.a.bits == 8 ? 0 : 2U - insn->matrix.has_a_in_registers;
    for (unsigned option = 0; option < signs + transposes; option++) {
        expect_punct(parser, ',');
        if (expect_literal(parser, 32) != (option < signs))
            parse_error(parser, "negated and transposed operands of wgmma are not simulated");
    }
}

static void decode_multiply(parser_t *parser) {
    instruction_t *insn = parser->insn;
    decode_warpgroup(parser);
    insn->is_wgmma = true;
    insn->matrix.ordered = insn->matrix.sparse = take_modifier(parser, "sp");
    decode_matrix_types(parser);
    decode_tensor_core(parser, true);
    insn->matrix.fragments = (uint8_t)(take_shape(parser) / MMA_N);
    insn->matrix.first_accumulator = parser->kernel->accumulator_count;
    parse_vector(parser, FRAGMENT_WORDS * insn->matrix.fragments, 32, parse_accumulator);
    expect_punct(parser, ',');
    insn->matrix.has_a_in_registers = at_punct(parser, '{');
    if (insn->matrix.has_a_in_registers)
        parse_vector(parser, FRAGMENT_WORDS, 32, parse_input);
    else
        parse_input(parser, 64);
    parse_operands(parser, "d");
    if (insn->matrix.sparse)
        parse_metadata(parser);
    parse_operands(parser, "p");
    parse_plain_options(parser);
}

const form_t wgmma_forms[] = {
    {"wgmma.mma_async.sync.aligned.*", PTXSIM_MATRIX, multiply_async, NULL, decode_multiply},
    {"wgmma.fence.sync.aligned", PTXSIM_CONTROL, fence, NULL, decode_warpgroup},
    {"wgmma.commit_group.sync.aligned", PTXSIM_CONTROL, commit_group, NULL, decode_warpgroup},
    {"wgmma.wait_group.sync.aligned", PTXSIM_CONTROL, wait_group, NULL, decode_with_count},
    {"setmaxnreg.inc|dec.sync.aligned.u32", PTXSIM_CONTROL, set_register_limit, NULL,
     decode_with_count},
    {0},
};
