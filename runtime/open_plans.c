/* Works out a CPU plan's grids, offsets and workspace from its parts. */
#include "runtime/open_plans.h"

#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/panel_shape.h"

/* Packing one activation costs about as much as this many multiply-adds. */
enum { PACK_X_WORK = 16 };

static opscope_slice reserve_slice(plan_sizes_t *sizes, uint64_t token_bytes, uint64_t stride) {
    return (opscope_slice){OPSCOPE_WORKSPACE,
                           opscope_reserve_lines(&sizes->workspace_per_row, token_bytes), stride};
}

plan_sizes_t opscope_size_steps(const opscope_part *parts,
                                const uint64_t dimensions[OPSCOPE_DIMENSIONS], opscope_step *steps,
                                size_t step_count) {
    plan_sizes_t sizes = {0};
    opscope_slice previous_output = {0};
    for (size_t i = 0; i < step_count / OPSCOPE_PART_STEPS; i++) {
        const opscope_part *part = &parts[i];
        const uint64_t n = dimensions[part->n], k = dimensions[part->k];
        const struct opscope_shape shape = opscope_panel_shape(&part->format, n, k);
        opscope_step *pack_x = &steps[i * OPSCOPE_PART_STEPS], *gemm = pack_x + 1;
        pack_x->weights_offset = gemm->weights_offset = sizes.weight_bytes;

        if (pack_x->input.buffer == OPSCOPE_WORKSPACE)
            pack_x->input = previous_output;
        pack_x->output = gemm->input =
            reserve_slice(&sizes, opscope_divide_up(k, part->span_k) * part->packed_x_bytes, 0);
        pack_x->column_tasks = 1;
        pack_x->work_per_row = k * PACK_X_WORK;

        if (gemm->addend.buffer == OPSCOPE_WORKSPACE)
            gemm->addend = previous_output;
        if (gemm->output.buffer == OPSCOPE_WORKSPACE)
            gemm->output = previous_output = reserve_slice(&sizes, n * sizeof(float), n);
        gemm->column_tasks = opscope_divide_up(shape.panels * PANEL_N, part->tile_n);
        gemm->work_per_row = n * k * part->work_per_product;

        sizes.shapes[i] = shape;
        sizes.weight_bytes += shape.size;
    }
    return sizes;
}

enum { MAX_CPU_STEPS = OPSCOPE_MAX_PARTS * OPSCOPE_PART_STEPS };

typedef struct {
    opscope_plan plan;
    const opscope_step *step_pointers[MAX_CPU_STEPS];
    opscope_step steps[MAX_CPU_STEPS];
} sized_plan_t;

typedef struct {
    plan_sizes_t sizes;    /* whose shapes are the same for all the plans */
    sized_plan_t copies[]; /* and then a pointer to each */
} sized_plans_t;

static plan_sizes_t size_plan(const opscope_op *op, const opscope_plan *open, sized_plan_t *out) {
    const uint64_t dimensions[] = {
        [OPSCOPE_N] = op->n, [OPSCOPE_K] = op->k, [OPSCOPE_INNER] = op->inner_dim};
    for (size_t i = 0; i < open->step_count; i++) {
        out->steps[i] = *open->steps[i];
        out->step_pointers[i] = &out->steps[i];
    }
    const plan_sizes_t sizes =
        opscope_size_steps(open->parts, dimensions, out->steps, open->step_count);
    out->plan = *open;
    out->plan.steps = out->step_pointers;
    out->plan.workspace_per_row = sizes.workspace_per_row;
    out->plan.weight_bytes = sizes.weight_bytes;
    return sizes;
}

static bool is_possible_dimension(size_t size) {
    return size > 0 && size <= OPSCOPE_MAX_DIMENSION;
}

opscope_status opscope_size_plans(opscope_op *op) {
    op->sized_plans = NULL;
    op->shapes = NULL;
    if (!opscope_plan_is_open(op->plans[0]))
        return OPSCOPE_OK;
    const bool has_inner_dim = op->plans[0]->step_count > OPSCOPE_PART_STEPS;
    if (!is_possible_dimension(op->n) || !is_possible_dimension(op->k) ||
        (has_inner_dim && !is_possible_dimension(op->inner_dim)))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a matrix's dimensions must be from 1 to %d",
                            OPSCOPE_MAX_DIMENSION);
    sized_plans_t *sized =
        malloc(sizeof *sized + op->plan_count * (sizeof(sized_plan_t) + sizeof(void *)));
    if (!sized)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    const opscope_plan **plans = (const opscope_plan **)&sized->copies[op->plan_count];
    for (size_t i = 0; i < op->plan_count; i++) {
        sized->sizes = size_plan(op, op->plans[i], &sized->copies[i]);
        plans[i] = &sized->copies[i].plan;
    }
    op->plans = plans;
    op->shapes = sized->sizes.shapes;
    op->sized_plans = sized;
    return OPSCOPE_OK;
}
