/* The CPU generator. Each part of a format is two steps: PACK_X, then GEMM. */
#include "gen/cpu/kernel.h"
#include "gen/parts.h"
#include "runtime/open_plans.h"
#include "weights/limits.h"

_Static_assert((int)MAX_PARTS == OPSCOPE_MAX_PARTS && (int)MAX_DIMENSION == OPSCOPE_MAX_DIMENSION,
               "the runtime sizes whatever is generated");

static opscope_part describe_part(const problem_t *problem, const cpu_kernel_t *kernel,
                                  size_t index) {
    format_t format = problem->format;
    format.inner_dim = OPSCOPE_INNER;
    part_shape_t dimensions[MAX_PARTS];
    format_parts(&format, OPSCOPE_N, OPSCOPE_K, dimensions);
    return (opscope_part){.format = kernel->layout.format,
                          .n = dimensions[index].n,
                          .k = dimensions[index].k,
                          .tile_n = kernel->nr_vectors * kernel->cpu->lanes,
                          .span_k = kernel->span_blocks * kernel->layout.format.block_k,
                          .packed_x_bytes = kernel->packed_x_bytes,
                          .work_per_product = kernel->operands == FLOAT_OPERANDS ? 2 : 1};
}

/* Adds a part's two steps, with nothing that depends on the shape. */
static void add_steps(const problem_t *problem, const cpu_kernel_t *kernel, size_t index,
                      generated_plan_t *out) {
    const opscope_slice workspace = {.buffer = OPSCOPE_WORKSPACE};
    const part_inputs_t inputs = part_inputs(problem, index, workspace);
    const uint64_t flags = OPSCOPE_STEP_INDEXES_ROWS | (problem->is_open ? OPSCOPE_STEP_OPEN : 0);
    const opscope_step pack_x = {
        .input = inputs.input, .output = workspace, .rows_per_task = 1, .flags = flags};
    const opscope_step gemm = {.input = workspace,
                               .output = index + 1 == out->unit_count ? SLICE_OF_Y : workspace,
                               .addend = inputs.addend,
                               .rows_per_task = kernel->mc,
                               .flags = flags};
    short_name_t pack_x_symbol = {0}, gemm_symbol = {0};
    name_append(&pack_x_symbol, PACK_X_SYMBOL, out->source_digests[index].hex);
    name_append(&gemm_symbol, GEMM_SYMBOL, out->source_digests[index].hex);
    plan_add_step(&out->descriptor, pack_x, index, pack_x_symbol.text);
    plan_add_step(&out->descriptor, gemm, index, gemm_symbol.text);
}

static status_t emit(const problem_t *problem, const candidate_t *candidate,
                     const template_set_t *templates, generated_plan_t *out) {
    cpu_kernel_t kernels[MAX_PARTS];
    *out = (generated_plan_t){.unit_count = cpu_kernels(problem, candidate, kernels)};
    plan_descriptor_t *plan = &out->descriptor;
    plan->row_multiple = kernels[0].mr;
    plan->io_type = problem->io_type;
    plan->unused_features = problem->arch->cpu->family->feature;
    plan->inner_dim = problem->format.inner_dim;
    for (size_t i = 0; i < out->unit_count; i++) {
        TRY(cpu_source(&kernels[i], templates, &out->sources[i], &out->source_digests[i]));
        plan->parts[i] = describe_part(problem, &kernels[i], i);
        add_steps(problem, &kernels[i], i, out);
    }
    const uint64_t dimensions[] = {
        [OPSCOPE_N] = problem->n, [OPSCOPE_K] = problem->k, [OPSCOPE_INNER] = plan->inner_dim};
    if (!problem->is_open)
        plan->workspace_per_row =
            opscope_size_steps(plan->parts, dimensions, plan->steps, plan->step_count)
                .workspace_per_row;
    return OK;
}

/* A plan tuned for a small M decodes the weights again for every few tokens, so the next plan soon
 * overtakes it. Past max_batch_ratio, a batch would take longer than a larger one. */
const generator_t cpu_generator = {.architectures = cpu_architectures,
                                   .search_space = cpu_search_space,
                                   .untuned = cpu_untuned,
                                   .emit = emit,
                                   .max_batch_ratio = 1.5,
                                   .fallback = cpu_fallback};
