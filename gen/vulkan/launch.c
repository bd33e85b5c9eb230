/* The Vulkan generator: the grid and constants of each dispatch, for gen/gpu/plan.h to chain. */
#include "gen/vulkan/kernel.h"

static const gpu_workspace_rules_t workspace_rules = {
    .alignment = 16, .strides_count_bytes = true, .aligns_part_results = true};

static size_t padded_k(const vulkan_kernel_t *kernel) {
    return kernel->layout.code_blocks * kernel->layout.code_block_k;
}

static opscope_step launch_of(const vulkan_kernel_t *kernel, size_t threads, size_t block_m,
                              size_t tiles_per_m_tile) {
    return (opscope_step){
        .block_threads = threads,
        .rows_per_task = block_m,
        .column_tasks = tiles_per_m_tile,
        .constants = {[OPSCOPE_VULKAN_COLS] = kernel->shape.k,
                      [OPSCOPE_VULKAN_ROWS] = kernel->shape.n,
                      [OPSCOPE_VULKAN_SPLITS] = kernel->parameters[VULKAN_SPLIT_K],
                      [OPSCOPE_VULKAN_HEADER_BYTES] = kernel->layout.header_bytes,
                      [OPSCOPE_VULKAN_STRIP_BYTES] = kernel->layout.strip_bytes}};
}

/* A token with a single scale must be quantized by a single workgroup. */
static opscope_step pack_x_launch(const vulkan_kernel_t *kernel) {
    const bool has_token_scale = has_x_scales(&kernel->activations) && !kernel->activations.block;
    opscope_step launch =
        launch_of(kernel, ELEMENTWISE_THREADS, 1,
                  has_token_scale ? 1 : divide_up(padded_k(kernel), ELEMENTWISE_BLOCK));
    launch.flags = kernel->packing_only_realigns ? OPSCOPE_STEP_REALIGNS : 0;
    launch.shared_bytes = ELEMENTWISE_THREADS * sizeof(float);
    return launch;
}

static uint64_t subgroup_flags(const vulkan_kernel_t *kernel) {
    if (kernel->parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return OPSCOPE_STEP_FILLS_SUBGROUPS | OPSCOPE_STEP_COUNTS_SUBGROUPS;
    return kernel->uses_shuffles ? OPSCOPE_STEP_FILLS_SUBGROUPS : 0;
}

static opscope_step gemm_launch(const vulkan_kernel_t *kernel) {
    opscope_step launch =
        launch_of(kernel, kernel->subtiles, kernel->block_m, vulkan_n_tiles(kernel));
    launch.flags = subgroup_flags(kernel);
    launch.shared_bytes = kernel->shared_bytes;
    launch.constants[OPSCOPE_VULKAN_TASK_STRIPS] = kernel->block_n_vecs * VEC_N / STRIP_N;
    return launch;
}

static opscope_step reduce_launch(const vulkan_kernel_t *kernel) {
    return launch_of(kernel, ELEMENTWISE_THREADS, 1, divide_up(kernel->shape.n, ELEMENTWISE_BLOCK));
}

static gpu_part_t describe_part(const vulkan_kernel_t *kernel) {
    const size_t x_size = vulkan_packed_x_size(kernel), k = padded_k(kernel);
    const size_t scales = kernel->packed_x_is_quantized ? k / X_SCALE_K : 0;
    return (gpu_part_t){.n = kernel->shape.n,
                        .split_k = kernel->parameters[VULKAN_SPLIT_K],
                        .weight_bytes = kernel->layout.size,
                        .packed_x_bytes = k * x_size + scales * sizeof(float),
                        .packed_x_element_bytes = x_size,
                        .launches = {[STEP_PACK_X] = pack_x_launch(kernel),
                                     [STEP_GEMM] = gemm_launch(kernel),
                                     [STEP_REDUCE] = reduce_launch(kernel)}};
}

static uint64_t features_used(const vulkan_kernel_t *kernel) {
    const bool is_int8 = kernel->parameters[VULKAN_OPERANDS] == OPERANDS_INT8;
    const uint64_t subgroups = subgroup_flags(kernel) ? OPSCOPE_VULKAN_SUBGROUPS : 0;
    if (kernel->parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return subgroups | OPSCOPE_VULKAN_F16_MATRICES |
               (is_int8 ? OPSCOPE_VULKAN_INT8_MATRICES : 0);
    return subgroups | (is_int8 ? OPSCOPE_VULKAN_DOT : 0);
}

/* A module has one entry point, so each step has a source of its own. */
static status_t emit(const problem_t *problem, const candidate_t *candidate,
                     const template_set_t *templates, generated_plan_t *out) {
    vulkan_kernel_t kernels[MAX_PARTS];
    gpu_part_t parts[MAX_PARTS];
    const size_t count = vulkan_untiled_kernels(problem, kernels);
    uint64_t features = 0;
    for (size_t i = 0; i < count; i++) {
        vulkan_apply_tiling(&kernels[i], candidate->parameters + i * VULKAN_PARAMETER_COUNT);
        parts[i] = describe_part(&kernels[i]);
        features |= features_used(&kernels[i]);
    }
    const gpu_step_list_t list = gpu_plan_steps(problem, &workspace_rules, parts, count, out);
    /* Callers must enable what a plan asks for, so it asks for no more than it uses. */
    out->descriptor.unused_features = problem->arch->features & ~features;

    out->unit_count = list.count;
    for (size_t i = 0; i < list.count; i++) {
        const gpu_step_t *step = &list.steps[i];
        plan_add_step(&out->descriptor, step->launch, i, "main");
        TRY(vulkan_source(&kernels[step->part_index], step->kind, templates, &out->sources[i]));
        out->source_digests[i] = digest_of(out->sources[i].data, out->sources[i].size);
    }
    return OK;
}

const generator_t vulkan_generator = {.architectures = vulkan_architectures,
                                      .search_space = vulkan_search_space,
                                      .untuned = vulkan_untuned,
                                      .emit = emit,
                                      .selftest = vulkan_selftest,
                                      .has_inexact_sums = vulkan_has_inexact_sums};
