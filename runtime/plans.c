/* Matches tensors with plans by their signatures. */
#include "runtime/plans.h"

#include <stdio.h>
#include <stdlib.h>

#include "runtime/open_plans.h"

/* Whether a plan's signature fits a tensor's, which may end before its activations. A * stands for
 * a number, and `first_number` gets the first of them. */
static bool signature_fits(const char *pattern, const char *signature, size_t *first_number) {
    for (bool is_first = true; *signature; pattern++) {
        if (*pattern == '*' && *signature >= '0' && *signature <= '9') {
            char *end;
            const size_t number = strtoul(signature, &end, 10);
            if (is_first)
                *first_number = number;
            is_first = false;
            signature = end;
        } else if (*pattern != *signature++) {
            return false;
        } else if (!*signature && *pattern == ' ') {
            return true;
        }
    }
    return !*pattern;
}

static bool same_plan_group(const opscope_plan *a, const opscope_plan *b) {
    return strcmp(a->signature, b->signature) == 0 && strcmp(a->arch, b->arch) == 0 &&
           a->io_type == b->io_type;
}

/* Best first. A bundle's portable fallback is for its very shape, but was not tuned for it. */
typedef enum { TUNED_PLANS, OPEN_PLANS, FALLBACK_PLANS, PLAN_KINDS } plan_kind_t;

static plan_kind_t kind_of(const opscope_plan *plan) {
    if (opscope_plan_is_open(plan))
        return OPEN_PLANS;
    return strcmp(plan->name, OPSCOPE_FALLBACK_NAME) == 0 ? FALLBACK_PLANS : TUNED_PLANS;
}

/* Takes the plans of the first architecture whose plans all run on the device. `has_any` is set if
 * any architecture matched. */
static bool choose_plan_group(const opscope_kernel_table *table, const plan_query_t *query,
                              uint64_t io_types, plan_kind_t kind, opscope_op *op, bool *has_any) {
    for (size_t i = 0; i < table->plan_count; i += op->plan_count) {
        const opscope_plan *plan = table->plans[i];
        op->plans = &table->plans[i];
        op->plan_count = 1;
        if (!signature_fits(plan->signature, query->signature, &op->inner_dim) ||
            !opscope_plan_matches(plan, query->device->arch, io_types) || kind_of(plan) != kind ||
            (query->step_flags & ~plan->steps[0]->flags))
            continue;
        while (i + op->plan_count < table->plan_count &&
               same_plan_group(plan, op->plans[op->plan_count]))
            op->plan_count++;
        *has_any = true;
        size_t runnable = 0;
        while (runnable < op->plan_count &&
               op->session->executor->check_plan(op->session, op->plans[runnable]) == OPSCOPE_OK)
            runnable++;
        if (runnable == op->plan_count)
            return true;
    }
    return false;
}

static bool choose_among_tables(const plan_query_t *query, uint64_t io_types, opscope_op *op,
                                bool *has_any) {
    for (plan_kind_t kind = TUNED_PLANS; kind < PLAN_KINDS; kind++)
        for (size_t i = 0; i < query->table_count; i++)
            if (choose_plan_group(query->tables[i], query, io_types, kind, op, has_any))
                return true;
    return false;
}

static bool names_shape(const char *signature, const opscope_op *op) {
    char shape[48];
    snprintf(shape, sizeof shape, " %zux%zu ", op->n, op->k);
    return strstr(signature, shape);
}

/* Lists what the libraries have for the tensor's shape and target. */
static opscope_status report_missing(const plan_query_t *query, const opscope_op *op) {
    static const char *const types[] = {"f32", "f16", "bf16", "a later type"};
    const opscope_device *device = query->device;
    char available[560] = "";
    size_t used = 0;
    for (size_t t = 0; t < query->table_count; t++) {
        const opscope_kernel_table *table = query->tables[t];
        for (size_t i = 0; i < table->plan_count && used < sizeof available; i++) {
            const opscope_plan *plan = table->plans[i];
            if (plan->target == device->target &&
                (opscope_plan_is_open(plan) || names_shape(plan->signature, op)) &&
                (i == 0 || !same_plan_group(plan, table->plans[i - 1])))
                used += (size_t)snprintf(available + used, sizeof available - used,
                                         "%s%s (%s, X of %s)", used ? ", " : "", plan->signature,
                                         plan->arch, types[plan->io_type < 3 ? plan->io_type : 3]);
        }
    }
    return OPSCOPE_FAIL(
        OPSCOPE_UNSUPPORTED,
        "the kernel library has no %s plan%s for '%.200s' (%s); for that shape it has %s%s. %s",
        device->arch ? device->arch : opscope_target_name(device->target),
        device->io_types ? " with that type of X" : "", op->name[0] ? op->name : op->format,
        query->signature, used ? available : "none", used < sizeof available ? "" : "...",
        used ? "Use one of those, as opscope-gen --weights-only --kernels does, or tune this one"
             : "Tune it with opscope-gen, and export the library again");
}

opscope_status opscope_choose_plans(const plan_query_t *query, opscope_op *op) {
    const opscope_device *device = query->device;
    const uint64_t default_types = 1u
                                   << (device->target == OPSCOPE_CUDA ? OPSCOPE_F16 : OPSCOPE_F32);
    bool has_any = false;
    if (choose_among_tables(query, device->io_types ? device->io_types : default_types, op,
                            &has_any) ||
        (!has_any && !device->io_types && choose_among_tables(query, 0, op, &has_any)))
        return OPSCOPE_OK;
    return has_any ? OPSCOPE_UNSUPPORTED : report_missing(query, op); /* check_plan said why */
}

opscope_status opscope_check_record(const opscope_op *op) {
    const opscope_plan *plan = op->plans[0];
    const char *signature = weights_string(op->file, op->record->signature);
    if (!names_shape(signature, op) || plan->weight_bytes != op->record->data_size)
        return OPSCOPE_FAIL(OPSCOPE_BAD_FILE, "'%s' does not have the size of %s; pack it again",
                            op->name, signature);
    return OPSCOPE_OK;
}

bool opscope_plan_is_used(const opscope_model *model, const opscope_plan *plan) {
    const weights_file_t *file = &model->weights;
    size_t number;
    for (size_t i = 0; i < file->count; i++)
        if (signature_fits(plan->signature, weights_string(file, file->records[i].signature),
                           &number))
            return true;
    return false;
}
