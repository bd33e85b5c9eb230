/* Chains the launches of a GPU plan through the workspace. */
#include "gen/gpu/plan.h"

#include "gen/parts.h"

/* Split-K's partial sums are stored as vectors of four f32. */
enum { PARTIAL_SUM_VECTOR = 4 };

typedef struct {
    const problem_t *problem;
    const gpu_workspace_rules_t *rules;
    plan_descriptor_t *descriptor;
    gpu_step_list_t list;

    /* The part whose steps are being added. */
    const gpu_part_t *part;
    size_t part_index, weights_offset;
} plan_builder_t;

static opscope_slice reserve(plan_builder_t *builder, size_t token_bytes, size_t element_bytes) {
    const size_t padded = round_up(token_bytes, builder->rules->alignment);
    return plan_reserve_workspace(builder->descriptor, padded,
                                  builder->rules->strides_count_bytes ? padded
                                                                      : padded / element_bytes);
}

static void add_step(plan_builder_t *builder, gpu_step_kind_t kind, part_inputs_t inputs,
                     opscope_slice output) {
    opscope_step launch = builder->part->launches[kind];
    launch.weights_offset = builder->weights_offset;
    launch.input = inputs.input;
    launch.addend = inputs.addend;
    launch.output = output;
    /* Low rank's first factor leads to every channel of Y, so none of its tiles can be skipped. */
    if (builder->part_index == 0 && builder->problem->format.structure == STRUCTURE_LOW_RANK)
        launch.tile_columns = launch.tile_splits = 0;
    builder->list.steps[builder->list.count++] = (gpu_step_t){builder->part_index, kind, launch};
}

/* Returns what the GEMM is to read. The caller's X may have any alignment, so only the runtime can
 * skip realigning that. */
static opscope_slice add_pack_x(plan_builder_t *builder, opscope_slice input) {
    const gpu_part_t *part = builder->part;
    const bool only_realigns = part->launches[STEP_PACK_X].flags & OPSCOPE_STEP_REALIGNS;
    const bool is_aligned =
        input.buffer == OPSCOPE_WORKSPACE && builder->rules->aligns_part_results;
    if (!part->packed_x_bytes || (only_realigns && is_aligned))
        return input;
    const opscope_slice packed =
        reserve(builder, part->packed_x_bytes, part->packed_x_element_bytes);
    add_step(builder, STEP_PACK_X, (part_inputs_t){.input = input}, packed);
    return packed;
}

static opscope_slice reserve_part_result(plan_builder_t *builder) {
    opscope_slice result = reserve(builder, builder->part->n * sizeof(float), sizeof(float));
    if (!builder->rules->aligns_part_results)
        result.stride = builder->part->n;
    return result;
}

/* The step that writes `result` runs the epilogue, and so takes the addend. */
static void add_gemm(plan_builder_t *builder, part_inputs_t inputs, opscope_slice result) {
    const gpu_part_t *part = builder->part;
    if (part->split_k == 1) {
        add_step(builder, STEP_GEMM, inputs, result);
        return;
    }
    const size_t sum_count = part->split_k * round_up(part->n, PARTIAL_SUM_VECTOR);
    const opscope_slice partial_sums = reserve(builder, sum_count * sizeof(float), sizeof(float));
    add_step(builder, STEP_GEMM, (part_inputs_t){.input = inputs.input}, partial_sums);
    add_step(builder, STEP_REDUCE, (part_inputs_t){partial_sums, inputs.addend}, result);
}

gpu_step_list_t gpu_plan_steps(const problem_t *problem, const gpu_workspace_rules_t *rules,
                               const gpu_part_t *parts, size_t part_count, generated_plan_t *plan) {
    *plan = (generated_plan_t){.descriptor = {.row_multiple = 1, .io_type = problem->io_type}};
    plan_builder_t builder = {.problem = problem, .rules = rules, .descriptor = &plan->descriptor};
    opscope_slice result = {0};
    for (size_t i = 0; i < part_count; i++) {
        builder.part = &parts[i];
        builder.part_index = i;
        part_inputs_t inputs = part_inputs(problem, i, result);
        inputs.input = add_pack_x(&builder, inputs.input);
        result = i + 1 == part_count ? SLICE_OF_Y : reserve_part_result(&builder);
        add_gemm(&builder, inputs, result);
        builder.weights_offset += parts[i].weight_bytes;
    }
    return builder.list;
}
