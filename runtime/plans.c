/* Matches records with plans by their signatures. */
#include "runtime/plans.h"

#include <stdio.h>

static bool same_plan_group(const opscope_plan *a, const opscope_plan *b) {
    return strcmp(a->signature, b->signature) == 0 && strcmp(a->arch, b->arch) == 0 &&
           a->io_type == b->io_type;
}

/* Takes the plans of the first architecture whose plans all run on the device. `has_any` says
 * whether any architecture matched. */
static opscope_status choose_plan_group(const opscope_kernel_table *table, const char *arch,
                                        uint64_t io_types, opscope_op *op, bool *has_any) {
    const char *signature = weights_string(op->file, op->record->signature);
    opscope_status status = OPSCOPE_UNSUPPORTED;
    for (size_t i = 0; status != OPSCOPE_OK && i < table->plan_count; i += op->plan_count) {
        op->plans = &table->plans[i];
        op->plan_count = 1;
        if (strcmp(op->plans[0]->signature, signature) != 0 ||
            !opscope_plan_matches(op->plans[0], arch, io_types))
            continue;
        while (i + op->plan_count < table->plan_count &&
               same_plan_group(op->plans[0], op->plans[op->plan_count]))
            op->plan_count++;
        *has_any = true;
        status = OPSCOPE_OK;
        for (size_t j = 0; status == OPSCOPE_OK && j < op->plan_count; j++)
            status = op->session->executor->check_plan(op->session, op->plans[j]);
    }
    return status;
}

static bool has_shape_of(const opscope_plan *plan, const opscope_op *op) {
    char shape[48];
    snprintf(shape, sizeof shape, " %zux%zu ", op->n, op->k);
    return strstr(plan->signature, shape);
}

/* Lists what the library has for the tensor's shape and target. */
static opscope_status report_missing(const opscope_kernel_table *table,
                                     const opscope_device *device, const opscope_op *op) {
    static const char *const types[] = {"f32", "f16", "bf16", "a later type"};
    char available[560] = "";
    size_t used = 0;
    for (size_t i = 0; i < table->plan_count && used < sizeof available; i++) {
        const opscope_plan *plan = table->plans[i];
        if (plan->target == device->target && has_shape_of(plan, op) &&
            (i == 0 || !same_plan_group(plan, table->plans[i - 1])))
            used += (size_t)snprintf(available + used, sizeof available - used,
                                     "%s%s (%s, X of %s)", used ? ", " : "", plan->signature,
                                     plan->arch, types[plan->io_type < 3 ? plan->io_type : 3]);
    }
    return OPSCOPE_FAIL(
        OPSCOPE_UNSUPPORTED,
        "the kernel library has no %s plan%s for '%.200s' (%s); for that shape it has %s%s. %s",
        device->arch ? device->arch : opscope_target_name(device->target),
        device->io_types ? " with that type of X" : "", weights_string(op->file, op->record->name),
        weights_string(op->file, op->record->signature), used ? available : "none",
        used < sizeof available ? "" : "...",
        used ? "Use one of those, as opscope-gen --weights-only --kernels does, or tune this one"
             : "Tune it with opscope-gen, and export the library again");
}

/* Kernels trust their signature, so the record must not say otherwise. */
static opscope_status check_record(const opscope_op *op) {
    const opscope_plan *plan = op->plans[0];
    if (!has_shape_of(plan, op) || plan->weight_bytes != op->record->data_size)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "'%s' does not have the size of %s; pack it again",
                            weights_string(op->file, op->record->name), plan->signature);
    return OPSCOPE_OK;
}

opscope_status opscope_choose_plans(const opscope_kernel_table *table, const opscope_device *device,
                                    opscope_op *op) {
    const uint64_t default_types = 1u
                                   << (device->target == OPSCOPE_CUDA ? OPSCOPE_F16 : OPSCOPE_F32);
    bool has_any = false;
    opscope_status status = choose_plan_group(
        table, device->arch, device->io_types ? device->io_types : default_types, op, &has_any);
    if (!has_any && !device->io_types)
        status = choose_plan_group(table, device->arch, 0, op, &has_any);
    if (!has_any)
        return report_missing(table, device, op);
    return status == OPSCOPE_OK ? check_record(op) : status;
}

bool opscope_plan_is_used(const opscope_model *model, const opscope_plan *plan) {
    const weights_file_t *file = &model->weights;
    for (size_t i = 0; i < file->count; i++)
        if (strcmp(weights_string(file, file->records[i].signature), plan->signature) == 0)
            return true;
    return false;
}
