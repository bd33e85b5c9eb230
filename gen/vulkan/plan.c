/* The Vulkan generator. Each part of a format is up to three steps: prepare its input, multiply,
 * and add up the workgroups that split K. Strides in the workspace count bytes. */
#include "gen/parts.h"
#include "gen/vulkan/kernel.h"

typedef struct {
    generated_plan_t *out;
    const template_set_t *templates;
    const vulkan_kernel_t *kernel;
    size_t weights_offset;
} part_plan_t;

static opscope_slice take_bytes(const part_plan_t *part, size_t row_bytes) {
    const size_t padded = round_up(row_bytes, 16);
    return plan_reserve_workspace(&part->out->descriptor, padded, padded);
}

static status_t add_step(const part_plan_t *part, vulkan_step_t kind, opscope_step step) {
    const vulkan_kernel_t *kernel = part->kernel;
    step.weights_offset = part->weights_offset;
    step.constants[OPSCOPE_VULKAN_COLS] = kernel->shape.k;
    step.constants[OPSCOPE_VULKAN_ROWS] = kernel->shape.n;
    step.constants[OPSCOPE_VULKAN_SPLITS] = kernel->parameters[VULKAN_SPLIT_K];
    step.constants[OPSCOPE_VULKAN_HEADER_BYTES] = kernel->layout.header_bytes;
    step.constants[OPSCOPE_VULKAN_STRIP_BYTES] = kernel->layout.strip_bytes;

    generated_plan_t *out = part->out;
    const size_t unit = out->unit_count++;
    plan_add_step(&out->descriptor, step, unit, "main");
    TRY(vulkan_source(kernel, kind, part->templates, &out->sources[unit]));
    out->source_digests[unit] = digest_of(out->sources[unit].data, out->sources[unit].size);
    return OK;
}

static status_t add_preparation(const part_plan_t *part, opscope_slice x, opscope_slice *prepared) {
    const vulkan_kernel_t *kernel = part->kernel;
    const size_t cols = kernel->layout.code_blocks * kernel->layout.code_block_k;
    const size_t scales = kernel->packed_x_is_quantized ? cols / X_SCALE_K : 0;
    const bool takes_whole_tokens =
        kernel->activations.kind != ACTIVATIONS_FLOAT && !kernel->activations.block;
    *prepared = x;
    if (kernel->packing_only_realigns && x.buffer == OPSCOPE_WORKSPACE)
        return OK;
    *prepared = take_bytes(part, cols * vulkan_packed_x_size(kernel) + scales * sizeof(float));
    return add_step(
        part, STEP_PACK_X,
        (opscope_step){.input = x,
                       .output = *prepared,
                       .rows_per_task = 1,
                       .column_tasks = takes_whole_tokens ? 1 : divide_up(cols, ELEMENTWISE_BLOCK),
                       .flags = kernel->packing_only_realigns ? OPSCOPE_STEP_REALIGNS : 0,
                       .block_threads = ELEMENTWISE_THREADS,
                       .shared_bytes = ELEMENTWISE_THREADS * sizeof(float)});
}

static uint64_t subgroup_flags(const vulkan_kernel_t *kernel) {
    if (kernel->parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return OPSCOPE_STEP_FILLS_SUBGROUPS | OPSCOPE_STEP_COUNTS_SUBGROUPS;
    return kernel->uses_shuffles ? OPSCOPE_STEP_FILLS_SUBGROUPS : 0;
}

/* Callers must enable what a plan asks for, so it asks for no more than it uses. */
static uint64_t features_used(const vulkan_kernel_t *kernel) {
    const bool takes_bytes = kernel->parameters[VULKAN_OPERANDS] == OPERANDS_INT8;
    const uint64_t subgroups = subgroup_flags(kernel) ? OPSCOPE_VULKAN_SUBGROUPS : 0;
    if (kernel->parameters[VULKAN_MAINLOOP] == MAINLOOP_COOPMAT)
        return subgroups | OPSCOPE_VULKAN_F16_MATRICES |
               (takes_bytes ? OPSCOPE_VULKAN_INT8_MATRICES : 0);
    return subgroups | (takes_bytes ? OPSCOPE_VULKAN_DOT : 0);
}

static status_t add_product(const part_plan_t *part, opscope_slice input, opscope_slice result,
                            opscope_slice addend) {
    const vulkan_kernel_t *kernel = part->kernel;
    const size_t splits = kernel->parameters[VULKAN_SPLIT_K], rows = kernel->shape.n;
    const opscope_slice sums =
        splits == 1 ? result : take_bytes(part, splits * round_up(rows, VEC_N) * sizeof(float));
    TRY(add_step(part, STEP_GEMM,
                 (opscope_step){.input = input,
                                .output = sums,
                                .addend = splits == 1 ? addend : (opscope_slice){0},
                                .rows_per_task = kernel->block_m,
                                .column_tasks = vulkan_n_tiles(kernel),
                                .flags = subgroup_flags(kernel),
                                .block_threads = kernel->subtiles,
                                .shared_bytes = kernel->shared_bytes,
                                .constants[OPSCOPE_VULKAN_TASK_STRIPS] =
                                    kernel->block_n_vecs * VEC_N / STRIP_N}));
    if (splits == 1)
        return OK;
    return add_step(part, STEP_REDUCE,
                    (opscope_step){.input = sums,
                                   .output = result,
                                   .addend = addend,
                                   .rows_per_task = 1,
                                   .column_tasks = divide_up(rows, ELEMENTWISE_BLOCK),
                                   .block_threads = ELEMENTWISE_THREADS});
}

static status_t emit(const problem_t *subject, const candidate_t *point,
                     const template_set_t *templates, generated_plan_t *out) {
    *out = (generated_plan_t){.descriptor = {.row_multiple = 1,
                                             .io_type = subject->io_type,
                                             .unused_features = subject->arch->features}};
    vulkan_kernel_t kernels[MAX_PARTS];
    const size_t count = vulkan_untiled_kernels(subject, kernels);

    opscope_slice earlier = {0};
    for (size_t i = 0, weights_offset = 0; i < count; weights_offset += kernels[i++].layout.size) {
        vulkan_apply_tiling(&kernels[i], point->parameters + i * VULKAN_PARAMETER_COUNT);
        out->descriptor.unused_features &= ~features_used(&kernels[i]);
        const part_plan_t part = {out, templates, &kernels[i], weights_offset};
        const part_inputs_t feed = part_inputs(subject, i, earlier);
        opscope_slice input;
        TRY(add_preparation(&part, feed.input, &input));
        const opscope_slice result =
            i + 1 == count ? SLICE_OF_Y : take_bytes(&part, kernels[i].shape.n * sizeof(float));
        TRY(add_product(&part, input, result, feed.addend));
        earlier = result;
    }
    return OK;
}

const generator_t vulkan_generator = {.architectures = vulkan_architectures,
                                      .search_space = vulkan_space,
                                      .untuned = vulkan_untuned,
                                      .emit = emit,
                                      .selftest = vulkan_selftest};
