/* Checks on an opened bundle. */
#include "tuner/check/shipped.h"

#include <string.h>

#include "probes/calibration.h"
#include "runtime/cpu.h"
#include "tuner/check/verify.h"
#include "weights/pack/store.h"

static const double seconds_each = 0.2;

static status verify_plan(const examination *exam, local_plan *local) {
    const runner direct = local_runner(local);
    TRY(verify_on_patterns(exam, &direct));
    return verify_on_real_weights(exam, &direct, exam->known[REAL_WEIGHTS].x.rows);
}

status verify_shipped(const opscope_kernel_table *table, const opscope_op *op, opscope_pool *pool,
                      size_t *count) {
    SCOPED(encoded_free) encoded tensor = {0};
    SCOPED(matrix_free) matrix x = {0};
    SCOPED(examination_free) examination exam = {0};
    SCOPED(guarded_free) guarded patterns = {0};
    const packer *how;
    activations rounding;
    TRY(packer_of_record(op->file, op->record, &how));
    TRY(weights_unpack(op->file, op->record, &tensor));
    TRY(activations_parse(weights_string(op->file, op->record->activations), &rounding));
    TRY(default_activations(op->cols, &x));
    TRY(examination_create(&tensor, how, &rounding, (opscope_type)op->plans[0]->io_type, &x,
                           &exam));
    TRY(guarded_create(exam.packed[PATTERN_WEIGHTS].data, exam.packed[PATTERN_WEIGHTS].size,
                       &patterns));

    local_plan local = {
        *op, pool, {[PATTERN_WEIGHTS] = patterns.bytes, [REAL_WEIGHTS] = op->weights}};
    local.op.plan_count = 1;
    *count = 0;
    for (size_t i = 0; i < table->plan_count; i++) {
        const opscope_plan *plan = table->plans[i];
        if (strcmp(plan->signature, op->plans[0]->signature) != 0 ||
            plan->features & ~opscope_cpu_features())
            continue;
        local.op.plans = &table->plans[i];
        TRY(about(plan->arch, about(plan->name, verify_plan(&exam, &local))));
        ++*count;
    }
    return OK;
}

status time_shipped(const opscope_op *op, opscope_pool *pool, const size_t *batches, size_t count,
                    timing *results) {
    SCOPED(weight_copies_free) weight_copies copies = {0};
    TRY(weight_copies_create(op->weights, op->record->data_size, opscope_cpu_cache_bytes(),
                             &copies));
    for (size_t i = 0; i < count; i++)
        TRY(race(op, 1, &copies, pool, batches[i], seconds_each, &results[i]));
    return OK;
}
