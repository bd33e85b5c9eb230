/* Pairs each tensor with the plans that run on a device, and answers questions about the result. */
#include <stdbool.h>
#include <stdlib.h>

#include "runtime/cpu.h"
#include "runtime/model.h"
#include "runtime/sized.h"

static bool same_family(const opscope_plan *a, const opscope_plan *b) {
    return strcmp(a->signature, b->signature) == 0 && strcmp(a->arch, b->arch) == 0;
}

static opscope_status choose_plans(const opscope_kernel_table *table, const opscope_device *device,
                                   uint64_t features, opscope_op *op) {
    const char *signature = weights_string(op->file, op->record->signature);
    const opscope_plan *unusable = NULL;
    for (size_t i = 0; i < table->plan_count; i++) {
        const opscope_plan *plan = table->plans[i];
        if (strcmp(plan->signature, signature) != 0 ||
            (device->arch && strcmp(plan->arch, device->arch) != 0))
            continue;
        if (plan->features & ~features) {
            unusable = plan;
            continue;
        }
        op->plans = &table->plans[i];
        while (i + op->plan_count < table->plan_count &&
               same_family(plan, op->plans[op->plan_count]))
            op->plan_count++;
        return OPSCOPE_OK;
    }
    const char *name = weights_string(op->file, op->record->name);
    if (unusable)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "the kernels for '%s' need %s, which this CPU lacks; generate them "
                            "here, or add portable to --arch",
                            name, unusable->arch);
    return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "the kernel library has no %s plan for '%s' (%s)",
                        device->arch ? device->arch : "CPU", name, signature);
}

opscope_status opscope_bind(const opscope_model *model, const opscope_device *given,
                            opscope_instance **instance) {
    if (instance)
        *instance = NULL;
    if (!model || !instance)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "opscope_bind was given a null pointer");
    opscope_device device = {0};
    opscope_status status = given ? read_sized(&device, sizeof device, given,
                                               SIZE_THROUGH(opscope_device, arch), "opscope_device")
                                  : OPSCOPE_OK;
    if (status != OPSCOPE_OK)
        return status;
    if (device.target != OPSCOPE_CPU)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "this libopscope does not know target %d",
                            (int)device.target);

    const weights_file *file = &model->weights;
    opscope_instance *bound = calloc(1, sizeof *bound + file->count * sizeof(opscope_op));
    if (!bound)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    const uint64_t features = opscope_cpu_features();
    const uint32_t threads = device.threads ? device.threads : opscope_cpu_count();
    for (size_t i = 0; i < file->count && status == OPSCOPE_OK; i++) {
        const weights_record *record = &file->records[i];
        if (record->target != device.target)
            continue;
        opscope_op *op = &bound->ops[bound->count++];
        *op = (opscope_op){.weights = file->bytes + record->data_offset,
                           .rows = record->rows,
                           .cols = record->cols,
                           .threads = threads,
                           .file = file,
                           .record = record};
        status = choose_plans(model->kernels, &device, features, op);
    }
    if (status == OPSCOPE_OK)
        *instance = bound;
    else
        free(bound);
    return status;
}

void opscope_unbind(opscope_instance *instance) {
    free(instance);
}

size_t opscope_count(const opscope_instance *instance) {
    return instance ? instance->count : 0;
}

const opscope_op *opscope_at(const opscope_instance *instance, size_t index) {
    if (index < opscope_count(instance))
        return &instance->ops[index];
    return OPSCOPE_FAIL(NULL, "there is no tensor number %zu", index);
}

const opscope_op *opscope_find(const opscope_instance *instance, const char *name) {
    for (size_t i = 0; name && i < opscope_count(instance); i++) {
        const opscope_op *op = &instance->ops[i];
        if (strcmp(weights_string(op->file, op->record->name), name) == 0)
            return op;
    }
    return OPSCOPE_FAIL(NULL, "there is no tensor called '%s'", name ? name : "");
}

opscope_status opscope_describe(const opscope_op *op, size_t m, opscope_info *info) {
    if (!op || !info)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "opscope_describe was given a null pointer");
    if (info->size < SIZE_THROUGH(opscope_info, io_type))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "set opscope_info.size to sizeof(opscope_info)");
    const opscope_plan *plan = opscope_plan_for(op, m);
    const opscope_info ours = {.size = info->size,
                               .name = weights_string(op->file, op->record->name),
                               .rows = op->rows,
                               .cols = op->cols,
                               .format = weights_string(op->file, op->record->format),
                               .activations = weights_string(op->file, op->record->activations),
                               .weight_bytes = op->record->data_size,
                               .arch = plan->arch,
                               .kernel = plan->name,
                               .io_type = (opscope_type)plan->io_type};
    memcpy(info, &ours, ours.size < sizeof ours ? ours.size : sizeof ours);
    return OPSCOPE_OK;
}
