/* Checks on an opened bundle. */
#include "tuner/verify/bundled.h"

#include <string.h>

#include "probes/select/calibration.h"
#include "tuner/verify/verify.h"
#include "weights/layout/packed_file.h"

static status_t verify_plan(const test_fixture_t *exam, local_plan_t local, unsigned sum_bits) {
    const runner_t direct = local_runner(&local, sum_bits);
    status_t outcome = device_load_kernels(local.device_context, &local.op);
    if (outcome == OK)
        outcome = verify_synthetic_full(exam, &direct);
    if (outcome == OK)
        outcome = verify_on_real_weights(exam, &direct, exam->expected[REAL_WEIGHTS].x.rows);
    opscope_unload_kernels(&local.op);
    return outcome;
}

status_t verify_bundled_plans(const target_t *subject, const device_context_t *where,
                              const opscope_kernel_table *table, const opscope_op *op,
                              size_t *count, json_t *outcomes) {
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(matrix_free) matrix_t x = {0};
    SCOPED(test_fixture_free) test_fixture_t exam = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t patterns = {0};
    const packer_t *how;
    TRY(packer_of_record(op->file, op->record, &how));
    TRY(weights_unpack(op->file, op->record, &tensor));
    problem_t served = {tensor.format, op->n, op->k,
                        .io_type = (opscope_type)op->plans[0]->io_type};
    TRY(activations_parse(weights_string(op->file, op->record->activations), &served.activations));
    TRY(default_activations(op->k, &x));
    TRY(test_fixture_create(&tensor, how, &served.activations, served.io_type, &x, &exam));
    TRY(test_fixture_ensure_synthetic(&exam));
    TRY(guarded_buffer_create(where, exam.packed[SYNTHETIC_WEIGHTS].data,
                              exam.packed[SYNTHETIC_WEIGHTS].size, FOR_INPUT, &patterns));

    local_plan_t local = {
        where, *op, {[SYNTHETIC_WEIGHTS] = patterns.bytes, [REAL_WEIGHTS] = op->weights}};
    local.op.plan_count = 1;
    *count = 0;
    for (size_t i = 0; i < table->plan_count; i++) {
        const opscope_plan *plan = table->plans[i];
        if (strcmp(plan->signature, op->plans[0]->signature) != 0 ||
            plan->io_type != served.io_type)
            continue;
        if (where->session.executor->check_plan(&where->session, plan) != OPSCOPE_OK) {
            json_object_set_new(outcomes, plan->arch, json_from_text(opscope_last_error()));
            continue;
        }
        served.arch = target_architecture(subject, plan->arch);
        if (!served.arch)
            return FAIL(BAD_INPUT, "%s is unknown to this version; upgrade it", plan->arch);
        local.op.plans = &table->plans[i];
        const unsigned sum_bits = numerics_of(subject->generator, &served).accumulator_bits;
        TRY(with_context(plan->arch,
                         with_context(plan->name, verify_plan(&exam, local, sum_bits))));
        ++*count;
        if (!json_object_get(outcomes, plan->arch))
            json_object_set_new(outcomes, plan->arch, json_true());
    }
    return OK;
}
