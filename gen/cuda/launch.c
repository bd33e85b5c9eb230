/* The CUDA generator: the grid and arguments of each launch, for gen/gpu/plan.h to chain. */
#include "gen/cuda/kernel.h"

/* The epilogue reads an addend with a stride of N. */
static const gpu_workspace_rules_t workspace_rules = {.alignment = SECTOR_BYTES};

static size_t padded_k(const cuda_kernel_t *kernel) {
    return kernel->layout.k_tiles * kernel->layout.tile_k;
}

static size_t packed_terms_bytes(const cuda_kernel_t *kernel) {
    return padded_k(kernel) * operand_bytes(kernel->operands.x_type) * kernel->operands.x_terms;
}

static size_t packed_scales_bytes(const cuda_kernel_t *kernel) {
    return has_x_scales(&kernel->activations) ? padded_k(kernel) / X_SCALE_K * sizeof(float) : 0;
}

/* The constants are in the order of templates/cuda/launch.cuh. */
static opscope_step launch_of(const cuda_kernel_t *kernel, size_t threads, size_t block_m,
                              size_t tasks_per_m_tile) {
    const fragment_layout_t *layout = &kernel->layout;
    return (opscope_step){.block_threads = threads,
                          .rows_per_task = block_m,
                          .column_tasks = tasks_per_m_tile,
                          .flags = cuda_sm(kernel->arch) >= 90 ? OPSCOPE_STEP_WAITS_FOR_INPUT : 0,
                          .constants = {kernel->shape.k, kernel->shape.n, layout->channel_scales_at,
                                        layout->tables_at, layout->columns_at}};
}

static opscope_step pack_x_launch(const cuda_kernel_t *kernel) {
    opscope_step launch = launch_of(kernel, PACK_X_THREADS, pack_x_block_m(kernel),
                                    divide_up(padded_k(kernel), PACK_X_BLOCK_K));
    launch.flags |= kernel->x_packing == X_REALIGNED ? OPSCOPE_STEP_REALIGNS : 0;
    launch.shared_bytes = pack_x_block_m(kernel) * PACK_X_THREADS / WARP_SIZE * sizeof(float);
    return launch;
}

/* X that may be read in place ends at K, and the copy engine pads it with zeros. */
static void map_input(const cuda_kernel_t *kernel, opscope_step *launch) {
    const size_t element_bytes = operand_bytes(kernel->operands.x_type),
                 terms_bytes = packed_terms_bytes(kernel);
    launch->flags |= OPSCOPE_STEP_MAPS_INPUT;
    launch->input_element_bytes = element_bytes;
    launch->boxes[0] = (opscope_box){.matrix_bytes = kernel->x_packing == X_REALIGNED
                                                         ? kernel->shape.k * element_bytes
                                                         : terms_bytes,
                                     .box_bytes = WGMMA_PANEL_BYTES};
    if (kernel->activations.block)
        launch->boxes[1] =
            (opscope_box){terms_bytes, packed_scales_bytes(kernel), WGMMA_SCALE_BYTES};
}

static opscope_step gemm_launch(const cuda_kernel_t *kernel) {
    opscope_step launch = launch_of(kernel, kernel->block_threads + kernel->producer_threads,
                                    kernel->block_m, cuda_tile_count(kernel, 1));
    launch.shared_bytes = kernel->shared_bytes;
    launch.tile_columns = kernel->block_n_frags * FRAGMENT_N;
    launch.tile_splits = 1;
    if (is_persistent(kernel)) {
        launch.flags |= OPSCOPE_STEP_PERSISTENT;
        launch.stream_k = cuda_stream_k(kernel);
    }
    if (kernel->operands.is_wgmma)
        map_input(kernel, &launch);
    return launch;
}

/* The GEMM adds its own splits of K, so the plan has none to reduce. */
static gpu_part_t describe_part(const cuda_kernel_t *kernel) {
    const size_t packed_x_bytes = packed_terms_bytes(kernel) + packed_scales_bytes(kernel);
    return (gpu_part_t){
        .n = kernel->shape.n,
        .split_k = 1,
        .weight_bytes = kernel->layout.size,
        .packed_x_bytes = kernel->x_packing == X_IN_PLACE ? 0 : packed_x_bytes,
        .packed_x_element_bytes = operand_bytes(kernel->operands.x_type),
        .launches = {[STEP_PACK_X] = pack_x_launch(kernel), [STEP_GEMM] = gemm_launch(kernel)}};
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
