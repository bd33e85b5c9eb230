/* The CPU generator. Each part of a format is two steps: prepare its input, then multiply. */
#include "gen/cpu/kernel.h"
#include "gen/parts.h"

/* Preparing a value costs about as much as this many multiply-adds. */
enum { PREPARE_WORK = 16 };

static opscope_slice take_workspace(plan_descriptor_t *plan, size_t row_bytes, size_t stride) {
    return plan_reserve_workspace(plan, round_up(row_bytes, LINE_BYTES), stride);
}

static void add_step(plan_descriptor_t *plan, size_t unit, const digest_t *name, bool prepares,
                     opscope_step step) {
    short_name_t symbol = {0};
    name_append(&symbol, prepares ? PREPARE_SYMBOL : MULTIPLY_SYMBOL, name->hex);
    plan_add_step(plan, step, unit, symbol.text);
}

static status_t emit(const problem_t *subject, const candidate_t *point,
                     const template_set_t *templates, generated_plan_t *out) {
    kernel_t kernels[MAX_PARTS];
    *out = (generated_plan_t){.unit_count = kernels_of(subject, point, kernels)};
    plan_descriptor_t *plan = &out->descriptor;
    plan->row_multiple = kernels[0].tile_rows;
    plan->io_type = subject->io_type;
    plan->unused_features = subject->arch->cpu->family->feature;

    opscope_slice earlier = {0};
    size_t weights_offset = 0;
    for (size_t i = 0; i < out->unit_count; i++) {
        const kernel_t *each = &kernels[i];
        const size_t rows = each->shape.n, cols = each->shape.k;
        TRY(kernel_source(each, templates, &out->sources[i], &out->source_digests[i]));
        const part_inputs_t feed = part_inputs(subject, i, earlier);
        const opscope_slice records = take_workspace(plan, each->spans * each->record_bytes, 0);
        add_step(plan, i, &out->source_digests[i], true,
                 (opscope_step){.weights_offset = weights_offset,
                                .input = feed.input,
                                .output = records,
                                .rows_per_task = 1,
                                .column_tasks = 1,
                                .work_per_row = cols * PREPARE_WORK});
        const opscope_slice result = i + 1 == out->unit_count
                                         ? SLICE_OF_Y
                                         : take_workspace(plan, rows * sizeof(float), rows);
        add_step(plan, i, &out->source_digests[i], false,
                 (opscope_step){.weights_offset = weights_offset,
                                .input = records,
                                .output = result,
                                .addend = feed.addend,
                                .rows_per_task = each->task_rows,
                                .column_tasks = each->column_tasks,
                                .work_per_row =
                                    rows * cols * (each->operands == FLOAT_OPERANDS ? 2 : 1)});
        earlier = result;
        weights_offset += each->layout.size;
    }
    return OK;
}

/* A plan for few rows decodes the weights again for each further few, so the next plan soon
 * overtakes it. Past its reach, a batch would take longer than a larger one. */
const generator_t cpu_generator = {.architectures = cpu_architectures,
                                   .search_space = cpu_space,
                                   .untuned = cpu_untuned,
                                   .emit = emit,
                                   .max_batch_ratio = 1.5,
                                   .fallback = cpu_fallback};
