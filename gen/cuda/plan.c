/* The CUDA generator. Each part of a format is up to three steps: prepare its input, multiply, and
 * add up the blocks that split K. */
#include "gen/cuda/kernel.h"
#include "gen/parts.h"

typedef struct {
    generated_plan_t *out;
    size_t unit;
    const cuda_kernel_t *kernel;
    size_t weights_offset;
} part_plan_t;

static opscope_slice take_workspace(plan_descriptor_t *plan, size_t row_bytes,
                                    size_t element_size) {
    const size_t padded = round_up(row_bytes, SECTOR_BYTES);
    return plan_reserve_workspace(plan, padded, padded / element_size);
}

static void add_step(const part_plan_t *part, const char *entry, opscope_step step) {
    const cuda_kernel_t *kernel = part->kernel;
    const uint64_t constants[OPSCOPE_CONSTANT_COUNT] = {kernel->shape.k,
                                                        kernel->shape.n,
                                                        kernel->parameters[SPLIT_K],
                                                        kernel->layout.channel_scales_at,
                                                        kernel->layout.tables_at,
                                                        kernel->layout.columns_at};
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        step.constants[i] = constants[i];
    step.weights_offset = part->weights_offset;
    short_name_t symbol = {0};
    name_append(&symbol, CUDA_SYMBOL, part->out->source_digests[part->unit].hex, entry);
    plan_add_step(&part->out->descriptor, step, part->unit, symbol.text);
}

/* Returns what the multiplication is to read. */
static opscope_slice add_preparation(const part_plan_t *part, opscope_slice x) {
    const cuda_kernel_t *kernel = part->kernel;
    if (kernel->x_packing == X_IN_PLACE)
        return x;
    const size_t cols = kernel->layout.k_tiles * kernel->layout.tile_k;
    const size_t element = element_bytes(kernel->operands.x_type);
    const size_t scales = kernel->activations.kind == ACTIVATIONS_FLOAT ? 0 : cols / 32;
    const opscope_slice prepared =
        take_workspace(&part->out->descriptor,
                       cols * element * kernel->operands.x_terms + scales * sizeof(float), element);
    add_step(part, "prepare",
             (opscope_step){.input = x,
                            .output = prepared,
                            .rows_per_task = pack_x_block_m(kernel),
                            .column_tasks = divide_up(cols, PACK_X_BLOCK_K),
                            .flags = kernel->x_packing == X_REALIGNED ? OPSCOPE_STEP_REALIGNS : 0,
                            .block_threads = PACK_X_THREADS,
                            .shared_bytes = pack_x_block_m(kernel) * PACK_X_THREADS / WARP_SIZE *
                                            sizeof(float)});
    return prepared;
}

/* `is_inner` says that the result is a factor's input, and so leads to every column of Y. */
static void add_product(const part_plan_t *part, opscope_slice input, opscope_slice result,
                        opscope_slice addend, bool is_inner) {
    const cuda_kernel_t *kernel = part->kernel;
    const size_t splits = kernel->parameters[SPLIT_K], rows = kernel->shape.n;
    const opscope_slice sums =
        splits == 1 ? result
                    : take_workspace(&part->out->descriptor,
                                     splits * round_up(rows, 4) * sizeof(float), sizeof(float));
    add_step(part, "multiply",
             (opscope_step){.input = input,
                            .output = sums,
                            .addend = splits == 1 ? addend : (opscope_slice){0},
                            .rows_per_task = kernel->block_m,
                            .column_tasks = column_tasks(kernel),
                            .block_threads = kernel->block_threads,
                            .shared_bytes = kernel->shared_bytes,
                            .tile_columns = is_inner ? 0 : kernel->block_n_frags * FRAGMENT_N,
                            .tile_splits = is_inner ? 0 : splits});
    if (splits > 1)
        add_step(part, "reduce",
                 (opscope_step){.input = sums,
                                .output = result,
                                .addend = addend,
                                .rows_per_task = 1,
                                .column_tasks = divide_up(rows, REDUCE_BLOCK_N),
                                .block_threads = REDUCE_THREADS,
                                .tile_columns = is_inner ? 0 : REDUCE_BLOCK_N,
                                .tile_splits = !is_inner});
}

static status_t emit(const problem_t *subject, const candidate_t *point,
                     const template_set_t *templates, generated_plan_t *out) {
    cuda_kernel_t kernels[MAX_PARTS];
    *out = (generated_plan_t){.unit_count = cuda_kernels(subject, point, kernels)};
    out->descriptor.row_multiple = 1;
    out->descriptor.io_type = subject->io_type;

    opscope_slice earlier = {0};
    for (size_t i = 0, weights_offset = 0; i < out->unit_count;
         weights_offset += kernels[i++].layout.size) {
        const part_plan_t part = {out, i, &kernels[i], weights_offset};
        const size_t rows = kernels[i].shape.n;
        TRY(cuda_source(&kernels[i], templates, &out->sources[i], &out->source_digests[i]));
        const part_inputs_t feed = part_inputs(subject, i, earlier);
        const opscope_slice input = add_preparation(&part, feed.input);
        opscope_slice result = SLICE_OF_Y;
        if (i + 1 < out->unit_count) {
            result = take_workspace(&out->descriptor, rows * sizeof(float), sizeof(float));
            result.stride = rows; /* an addend has no gaps */
        }
        add_product(&part, input, result, feed.addend,
                    i == 0 && subject->format.structure == STRUCTURE_LOW_RANK);
        earlier = result;
    }
    return OK;
}

const generator_t cuda_generator = {.architectures = cuda_architectures,
                                    .search_space = cuda_space,
                                    .untuned = cuda_untuned,
                                    .emit = emit,
                                    .proxy_problem = cuda_proxy_problem,
                                    .selftest = cuda_selftest,
                                    .numerics = cuda_arithmetic};
