/* The CUDA generator. Each part of a format is up to three steps: prepare its input, multiply, and
 * add up the blocks that split K. */
#include <stdio.h>

#include "gen/cuda/kernel.h"

typedef struct {
    draft *out;
    size_t unit;
    const cuda_kernel *kernel;
    size_t weights_offset;
} part_plan;

static opscope_slice take_workspace(plan_outline *plan, size_t row_bytes, size_t element_size) {
    const size_t padded = round_up(row_bytes, SECTOR_BYTES);
    return outline_workspace(plan, padded, padded / element_size);
}

static void add_step(const part_plan *part, const char *entry, opscope_step step) {
    const cuda_kernel *kernel = part->kernel;
    const uint64_t constants[OPSCOPE_CONSTANT_COUNT] = {
        kernel->shape.cols,           kernel->shape.rows,       kernel->parameters[SPLITS],
        kernel->layout.row_scales_at, kernel->layout.tables_at, kernel->layout.columns_at};
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        step.constants[i] = constants[i];
    step.weights_offset = part->weights_offset;

    plan_outline *plan = &part->out->outline;
    const size_t index = plan->step_count++;
    const digest name = part->out->names[part->unit];
    plan->steps[index] = step;
    plan->units[index] = part->unit;
    snprintf(plan->symbols[index], sizeof plan->symbols[index], CUDA_SYMBOL, name.hex, entry);
}

/* Returns what the multiplication is to read. */
static opscope_slice add_preparation(const part_plan *part, opscope_slice x) {
    const cuda_kernel *kernel = part->kernel;
    if (kernel->preparation == READS_X)
        return x;
    const size_t cols = kernel->layout.slabs * kernel->layout.slab_cols;
    const size_t element = element_bytes(kernel->operands.input_type);
    const size_t scales = kernel->activations.kind == ACTIVATIONS_FLOAT ? 0 : cols / 32;
    const opscope_slice prepared = take_workspace(
        &part->out->outline, cols * element * kernel->operands.input_terms + scales * sizeof(float),
        element);
    add_step(part, "prepare",
             (opscope_step){.input = x,
                            .output = prepared,
                            .rows_per_task = prepare_tokens(kernel),
                            .column_tasks = divide_up(cols, PREPARE_COLS),
                            .flags = kernel->preparation == REALIGNS_X ? OPSCOPE_STEP_REALIGNS : 0,
                            .block_threads = PREPARE_THREADS,
                            .shared_bytes = prepare_tokens(kernel) * PREPARE_THREADS / WARP_LANES *
                                            sizeof(float)});
    return prepared;
}

/* `is_inner` says that the result is a factor's input, and so leads to every column of Y. */
static void add_product(const part_plan *part, opscope_slice input, opscope_slice result,
                        opscope_slice addend, bool is_inner) {
    const cuda_kernel *kernel = part->kernel;
    const size_t splits = kernel->parameters[SPLITS], rows = kernel->shape.rows;
    const opscope_slice sums =
        splits == 1 ? result
                    : take_workspace(&part->out->outline,
                                     splits * round_up(rows, 4) * sizeof(float), sizeof(float));
    add_step(part, "multiply",
             (opscope_step){.input = input,
                            .output = sums,
                            .addend = splits == 1 ? addend : (opscope_slice){0},
                            .rows_per_task = kernel->block_tokens,
                            .column_tasks = column_tasks(kernel),
                            .block_threads = kernel->block_threads,
                            .shared_bytes = kernel->shared_bytes,
                            .tile_columns = is_inner ? 0 : kernel->block_tiles * FRAGMENT_ROWS,
                            .tile_splits = is_inner ? 0 : splits});
    if (splits > 1)
        add_step(part, "reduce",
                 (opscope_step){.input = sums,
                                .output = result,
                                .addend = addend,
                                .rows_per_task = 1,
                                .column_tasks = divide_up(rows, REDUCE_ROWS),
                                .block_threads = REDUCE_THREADS,
                                .tile_columns = is_inner ? 0 : REDUCE_ROWS,
                                .tile_splits = !is_inner});
}

static status emit(const problem *subject, const candidate *point, const template_set *templates,
                   draft *out) {
    cuda_kernel kernels[MOST_PARTS];
    *out = (draft){.unit_count = cuda_kernels(subject, point, kernels)};
    out->outline.row_multiple = 1;
    out->outline.io_type = subject->io_type;

    /* The first part's result is the second's input in a product, and its addend in a sum. */
    const bool is_product = subject->format.structure == LOW_RANK;
    const opscope_slice x = {OPSCOPE_X, 0, 0}, y = {OPSCOPE_Y, 0, 0}, none = {0};
    opscope_slice earlier = none;
    for (size_t i = 0, weights_offset = 0; i < out->unit_count;
         weights_offset += kernels[i++].layout.size) {
        const part_plan part = {out, i, &kernels[i], weights_offset};
        const size_t rows = kernels[i].shape.rows;
        TRY(cuda_source(&kernels[i], templates, &out->sources[i], &out->names[i]));
        const opscope_slice input = add_preparation(&part, is_product && i > 0 ? earlier : x);
        opscope_slice result = y;
        if (i + 1 < out->unit_count) {
            result = take_workspace(&out->outline, rows * sizeof(float), sizeof(float));
            result.stride = rows; /* an addend has no gaps */
        }
        add_product(&part, input, result, is_product ? none : earlier, is_product && i == 0);
        earlier = result;
    }
    return OK;
}

/* Two blocks of rows, the second nearly empty, and enough slabs for a ring of stages to wrap. The
 * last is ragged, yet X can be read in place whenever it can at the real shape. */
static problem miniature(const problem *subject, const candidate *point) {
    cuda_kernel kernels[MOST_PARTS];
    const size_t count = cuda_kernels(subject, point, kernels);
    const unsigned *first = kernels[0].parameters;
    const size_t slabs = (size_t)(first[STAGES] + 1) * first[TEAMS] * min_size(first[SPLITS], 2);
    const bool is_product = subject->format.structure == LOW_RANK;
    problem small = *subject;
    small.rows = kernels[is_product ? count - 1 : 0].block_tiles * FRAGMENT_ROWS + 3;
    small.cols = slabs * kernels[0].layout.slab_cols + 40 + subject->cols % 8;
    small.format.inner = min_size(subject->format.inner, 67);
    return small;
}

static bool describe_gate(const architecture *arch, unsigned index, gate *out) {
    static const struct {
        const char *format, *activations;
        opscope_type io_type;
    } products[CUDA_CORES] = {[MMA_F16] = {"f16", "float", OPSCOPE_F16},
                              [MMA_BF16] = {"bf16", "float", OPSCOPE_BF16},
                              [MMA_SPARSE_F16] = {"sparse24-f16", "float", OPSCOPE_F16},
                              [MMA_SPARSE_BF16] = {"sparse24-bf16", "float", OPSCOPE_BF16},
                              [MMA_S8] = {"int8", "int8", OPSCOPE_F32},
                              [MMA_FP8] = {"fp8-e4m3", "fp8", OPSCOPE_F32}};
    if (index >= COUNT_OF(products))
        return false;
    *out = (gate){.instruction = instruction_name((instruction)index),
                  .is_applicable = has_instruction(arch, (instruction)index),
                  .subject = {.rows = FRAGMENT_ROWS,
                              .cols = 128,
                              .io_type = products[index].io_type,
                              .arch = arch},
                  .point = {.name = "gate",
                            .parameters = {[WARP_TILES] = 1,
                                           [WARP_TOKENS] = 8,
                                           [WARPS_DOWN] = 1,
                                           [WARPS_ACROSS] = 1,
                                           [TEAMS] = 1,
                                           [STAGES] = 2,
                                           [SPLITS] = 1}}};
    return format_parse(products[index].format, &out->subject.format) == OK &&
           activations_parse(products[index].activations, &out->subject.activations) == OK;
}

static arithmetic describe_arithmetic(const problem *subject) {
    const encoding *axes = &subject->format.base;
    const instruction used = matrix_operands(axes, &subject->activations, subject->io_type,
                                             subject->arch, subject->failed_gates)
                                 .instruction;
    arithmetic out = {.sum_bits = used == MMA_FP8 && has_native_fp8(subject->arch) ? 13 : 24};
    if (is_fp8_product(axes, &subject->activations) && !has_instruction(subject->arch, MMA_FP8))
        out.remark = "fp8 x fp8 needs sm_89 or later, so both are decoded in software";
    else if (axes->sparse && axes->group % 32 && has_instruction(subject->arch, MMA_SPARSE_F16))
        out.remark =
            "2:4 needs groups of a multiple of 32 for tensor cores, so it runs on CUDA cores";
    return out;
}

const generator cuda_generator = {.architectures = cuda_architectures,
                                  .space = cuda_space,
                                  .untuned = cuda_untuned,
                                  .emit = emit,
                                  .miniature = miniature,
                                  .gate = describe_gate,
                                  .arithmetic = describe_arithmetic};
