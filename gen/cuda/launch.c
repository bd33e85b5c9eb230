/* The CUDA generator: the grid and arguments of each launch, for gen/gpu/plan.h to chain. */
#include "gen/cuda/kernel.h"

/* The epilogue reads an addend with a stride of N. */
static const gpu_workspace_rules_t workspace_rules = {.alignment = SECTOR_BYTES};

static size_t padded_k(const cuda_kernel_t *kernel) {
    return kernel->layout.k_tiles * kernel->layout.tile_k;
}

/* The constants are in the order of templates/cuda/launch.cuh. */
static opscope_step launch_of(const cuda_kernel_t *kernel, size_t threads, size_t block_m,
                              size_t blocks_per_m_tile) {
    const fragment_layout_t *layout = &kernel->layout;
    return (opscope_step){.block_threads = threads,
                          .rows_per_task = block_m,
                          .column_tasks = blocks_per_m_tile,
                          .constants = {kernel->shape.k, kernel->shape.n,
                                        kernel->parameters[SPLIT_K], layout->channel_scales_at,
                                        layout->tables_at, layout->columns_at}};
}

static opscope_step pack_x_launch(const cuda_kernel_t *kernel) {
    opscope_step launch = launch_of(kernel, PACK_X_THREADS, pack_x_block_m(kernel),
                                    divide_up(padded_k(kernel), PACK_X_BLOCK_K));
    launch.flags = kernel->x_packing == X_REALIGNED ? OPSCOPE_STEP_REALIGNS : 0;
    launch.shared_bytes = pack_x_block_m(kernel) * PACK_X_THREADS / WARP_SIZE * sizeof(float);
    return launch;
}

static opscope_step gemm_launch(const cuda_kernel_t *kernel) {
    opscope_step launch =
        launch_of(kernel, kernel->block_threads, kernel->block_m, blocks_per_m_tile(kernel));
    launch.shared_bytes = kernel->shared_bytes;
    launch.tile_columns = kernel->block_n_frags * FRAGMENT_N;
    launch.tile_splits = kernel->parameters[SPLIT_K];
    return launch;
}

static opscope_step reduce_launch(const cuda_kernel_t *kernel) {
    opscope_step launch =
        launch_of(kernel, REDUCE_THREADS, 1, divide_up(kernel->shape.n, REDUCE_BLOCK_N));
    launch.tile_columns = REDUCE_BLOCK_N;
    launch.tile_splits = 1;
    return launch;
}

static gpu_part_t describe_part(const cuda_kernel_t *kernel) {
    const size_t x_size = operand_bytes(kernel->operands.x_type), k = padded_k(kernel);
    const size_t scales = has_x_scales(&kernel->activations) ? k / X_SCALE_K : 0;
    const size_t packed_x_bytes = k * x_size * kernel->operands.x_terms + scales * sizeof(float);
    return (gpu_part_t){.n = kernel->shape.n,
                        .split_k = kernel->parameters[SPLIT_K],
                        .weight_bytes = kernel->layout.size,
                        .packed_x_bytes = kernel->x_packing == X_IN_PLACE ? 0 : packed_x_bytes,
                        .packed_x_element_bytes = x_size,
                        .launches = {[STEP_PACK_X] = pack_x_launch(kernel),
                                     [STEP_GEMM] = gemm_launch(kernel),
                                     [STEP_REDUCE] = reduce_launch(kernel)}};
}

/* One source holds all the kernels of a part. */
static status_t emit(const problem_t *problem, const candidate_t *candidate,
                     const template_set_t *templates, generated_plan_t *out) {
    cuda_kernel_t kernels[MAX_PARTS];
    gpu_part_t parts[MAX_PARTS];
    const size_t count = cuda_kernels(problem, candidate, kernels);
    for (size_t i = 0; i < count; i++)
        parts[i] = describe_part(&kernels[i]);
    const gpu_step_list_t list = gpu_plan_steps(problem, &workspace_rules, parts, count, out);

    out->unit_count = count;
    for (size_t i = 0; i < count; i++)
        TRY(cuda_source(&kernels[i], templates, &out->sources[i], &out->source_digests[i]));
    for (const gpu_step_t *step = list.steps; step < list.steps + list.count; step++)
        plan_add_step(&out->descriptor, step->launch, step->part_index,
                      cuda_symbol(&out->source_digests[step->part_index], step->kind).text);
    return OK;
}

const generator_t cuda_generator = {.architectures = cuda_architectures,
                                    .search_space = cuda_search_space,
                                    .untuned = cuda_untuned,
                                    .emit = emit,
                                    .proxy_problem = cuda_proxy_problem,
                                    .selftest = cuda_selftest,
                                    .numerics = cuda_numerics};
