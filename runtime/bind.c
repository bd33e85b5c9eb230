/* Pairs each tensor with the plans that run on a device, and answers questions about the result. */
#include <stdbool.h>
#include <stdlib.h>

#include "runtime/model.h"
#include "runtime/plans.h"
#include "runtime/sized.h"

static opscope_status place_weights(opscope_op *op) {
    const void *mapped = op->file->bytes + op->record->data_offset;
    if (op->session->executor->upload)
        return op->session->executor->upload(op->session, mapped, op->record->data_size,
                                             &op->weights);
    op->weights = mapped;
    return OPSCOPE_OK;
}

static opscope_status require_target(const weights_file_t *file, opscope_target target) {
    for (size_t i = 0; i < file->count; i++)
        if (file->records[i].target == target)
            return OPSCOPE_OK;
    const char *name = opscope_target_name(target);
    if (!name)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "this libopscope does not know target %d",
                            (int)target);
    return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                        "the bundle has nothing for the %s target; generate it with --target %s",
                        name, name);
}

static int compare_with_name(const void *name, const void *op) {
    return strcmp(name, (*(const opscope_op *const *)op)->name);
}

static int compare_names(const void *left, const void *right) {
    return compare_with_name((*(const opscope_op *const *)left)->name, right);
}

opscope_status opscope_list(const opscope_model *model, opscope_target target,
                            opscope_instance **instance) {
    const weights_file_t *file = &model->weights;
    OPSCOPE_TRY(require_target(file, target));
    opscope_instance *list =
        calloc(1, sizeof *list + file->count * (sizeof(opscope_op) + sizeof(void *)));
    if (!list)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    list->by_name = (const opscope_op **)&list->ops[file->count];
    for (const weights_record_t *record = file->records; record < file->records + file->count;
         record++) {
        if (record->target != target)
            continue;
        opscope_op *op = &list->ops[list->count];
        *op = (opscope_op){.n = record->rows,
                           .k = record->cols,
                           .name = weights_string(file, record->name),
                           .format = weights_string(file, record->format),
                           .file = file,
                           .record = record};
        list->by_name[list->count++] = op;
    }
    qsort(list->by_name, list->count, sizeof(void *), compare_names);
    *instance = list;
    return OPSCOPE_OK;
}

static opscope_status bind_all(const opscope_model *model, const opscope_device *device,
                               const char *driver, opscope_instance *bound) {
    OPSCOPE_TRY(opscope_session_open(device, driver, &bound->session));
    for (opscope_op *op = bound->ops; op < bound->ops + bound->count; op++) {
        op->session = &bound->session;
        op->threads = bound->session.threads;
        const plan_query_t query = {&model->kernels, 1,
                                    weights_string(op->file, op->record->signature), device, 0};
        OPSCOPE_TRY(opscope_choose_plans(&query, op));
        OPSCOPE_TRY(opscope_load_kernels(op));
        OPSCOPE_TRY(opscope_check_record(op));
        OPSCOPE_TRY(place_weights(op));
    }
    const opscope_executor *executor = bound->session.executor;
    return executor->finish_uploads ? executor->finish_uploads(&bound->session) : OPSCOPE_OK;
}

opscope_status opscope_bind_with(const opscope_model *model, const opscope_device *caller_device,
                                 const char *driver, opscope_instance **instance) {
    if (instance)
        *instance = NULL;
    if (!model || !instance)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "opscope_bind was given a null pointer");
    opscope_device device = {0};
    if (caller_device)
        OPSCOPE_TRY(read_sized(&device, sizeof device, caller_device,
                               SIZE_THROUGH(opscope_device, arch), "opscope_device"));
    opscope_instance *bound;
    OPSCOPE_TRY(opscope_list(model, device.target, &bound));
    const opscope_status status = bind_all(model, &device, driver, bound);
    if (status == OPSCOPE_OK)
        *instance = bound;
    else
        opscope_unbind(bound);
    return status;
}

opscope_status opscope_bind(const opscope_model *model, const opscope_device *device,
                            opscope_instance **instance) {
    return opscope_bind_with(model, device, NULL, instance);
}

void opscope_unbind(opscope_instance *instance) {
    if (!instance)
        return;
    for (opscope_op *op = instance->ops; op < instance->ops + instance->count; op++) {
        if (op->weights && instance->session.executor->discard)
            instance->session.executor->discard(&instance->session, op->weights);
        opscope_unload_kernels(op);
    }
    opscope_session_close(&instance->session);
    free(instance);
}

uint64_t opscope_vulkan_features(const opscope_model *model) {
    uint64_t features = 0;
    for (size_t i = 0; model && i < model->kernels->plan_count; i++)
        if (model->kernels->plans[i]->target == OPSCOPE_VULKAN &&
            opscope_plan_is_used(model, model->kernels->plans[i]))
            features |= model->kernels->plans[i]->features;
    return features;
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
    const opscope_op *const *match =
        instance && name
            ? bsearch(name, instance->by_name, instance->count, sizeof(void *), compare_with_name)
            : NULL;
    if (match)
        return *match;
    return OPSCOPE_FAIL(NULL, "there is no tensor called '%s'", name ? name : "");
}

opscope_status opscope_describe(const opscope_op *op, size_t m, opscope_info *info) {
    if (!op || !info)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "opscope_describe was given a null pointer");
    if (info->size < SIZE_THROUGH(opscope_info, io_type))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "set opscope_info.size to sizeof(opscope_info)");
    const opscope_plan *plan = op->plans[opscope_plan_for(op, m)];
    const opscope_info full_info = {.size = info->size,
                                    .name = op->name,
                                    .rows = op->n,
                                    .cols = op->k,
                                    .format = op->format,
                                    .activations = strrchr(plan->signature, ' ') + 1,
                                    .weight_bytes = plan->weight_bytes * (op->later_matrices + 1),
                                    .arch = plan->arch,
                                    .kernel = plan->name,
                                    .io_type = (opscope_type)plan->io_type,
                                    .is_open = op->shapes != NULL};
    memcpy(info, &full_info, full_info.size < sizeof full_info ? full_info.size : sizeof full_info);
    return OPSCOPE_OK;
}
