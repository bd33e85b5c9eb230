/* The CPU generator. Each part of a format is two steps: PACK_X, then GEMM. */
#include "gen/cpu/kernel.h"
#include "gen/parts.h"

/* Packing one activation costs about as much as this many multiply-adds. */
enum { PACK_X_WORK = 16 };

static opscope_slice reserve_lines(plan_descriptor_t *plan, size_t token_bytes, size_t stride) {
    return plan_reserve_workspace(plan, round_up(token_bytes, LINE_BYTES), stride);
}

static void add_step(plan_descriptor_t *plan, size_t unit, const digest_t *digest, bool packs_x,
                     opscope_step step) {
    short_name_t symbol = {0};
    name_append(&symbol, packs_x ? PACK_X_SYMBOL : GEMM_SYMBOL, digest->hex);
    plan_add_step(plan, step, unit, symbol.text);
}

static status_t emit(const problem_t *problem, const candidate_t *candidate,
                     const template_set_t *templates, generated_plan_t *out) {
    cpu_kernel_t kernels[MAX_PARTS];
    *out = (generated_plan_t){.unit_count = cpu_kernels(problem, candidate, kernels)};
    plan_descriptor_t *plan = &out->descriptor;
    plan->row_multiple = kernels[0].mr;
    plan->io_type = problem->io_type;
    plan->unused_features = problem->arch->cpu->family->feature;

    opscope_slice previous_output = {0};
    size_t weights_offset = 0;
    for (size_t i = 0; i < out->unit_count; i++) {
        const cpu_kernel_t *kernel = &kernels[i];
        const size_t n = kernel->shape.n, k = kernel->shape.k;
        TRY(cpu_source(kernel, templates, &out->sources[i], &out->source_digests[i]));
        const part_inputs_t inputs = part_inputs(problem, i, previous_output);
        const opscope_slice packed_x =
            reserve_lines(plan, kernel->spans * kernel->packed_x_bytes, 0);
        add_step(plan, i, &out->source_digests[i], true,
                 (opscope_step){.weights_offset = weights_offset,
                                .input = inputs.input,
                                .output = packed_x,
                                .rows_per_task = 1,
                                .column_tasks = 1,
                                .work_per_row = k * PACK_X_WORK});
        const opscope_slice output =
            i + 1 == out->unit_count ? SLICE_OF_Y : reserve_lines(plan, n * sizeof(float), n);
        add_step(
            plan, i, &out->source_digests[i], false,
            (opscope_step){.weights_offset = weights_offset,
                           .input = packed_x,
                           .output = output,
                           .addend = inputs.addend,
                           .rows_per_task = kernel->mc,
                           .column_tasks = kernel->n_tiles,
                           .work_per_row = n * k * (kernel->operands == FLOAT_OPERANDS ? 2 : 1)});
        previous_output = output;
        weights_offset += kernel->layout.shape.size;
    }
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
