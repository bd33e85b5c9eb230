/* Checks on an opened bundle. */
#include "tuner/verify/bundled.h"

#include <string.h>

#include "probes/select/calibration.h"
#include "tuner/verify/verify.h"
#include "weights/layout/packed_file.h"

static status_t verify_plan(const generator_t *generator, const problem_t *problem,
                            const test_fixture_t *fixture, local_plan_t local) {
    const opscope_plan *plan = local.op.plans[0];
    runner_t runner = local_runner(&local, numerics_of(generator, problem).accumulator_bits);
    runner.has_inexact_sums =
        plan_has_inexact_sums(generator, plan->steps, plan->step_count, plan->features);
    status_t outcome = device_load_kernels(local.device_context, &local.op);
    if (outcome == OK)
        outcome = verify_synthetic_full(fixture, &runner);
    if (outcome == OK)
        outcome = verify_on_real_weights(fixture, &runner, fixture->expected[REAL_WEIGHTS].x.rows);
    opscope_unload_kernels(&local.op);
    return outcome;
}

status_t verify_bundled_plans(const target_t *target, const device_context_t *device_context,
                              const opscope_kernel_table *table, const opscope_op *op,
                              size_t *count, json_t *outcomes) {
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(matrix_free) matrix_t x = {0};
    SCOPED(test_fixture_free) test_fixture_t fixture = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t synthetic = {0};
    const packer_t *packer;
    TRY(packer_of_record(op->file, op->record, &packer));
    TRY(weights_unpack(op->file, op->record, &tensor));
    problem_t problem = {tensor.format, op->n, op->k,
                         .io_type = (opscope_type)op->plans[0]->io_type};
    TRY(activations_parse(weights_string(op->file, op->record->activations), &problem.activations));
    TRY(default_activations(op->k, &x));
    TRY(test_fixture_create(&tensor, packer, &problem.activations, problem.io_type, &x, &fixture));
    TRY(test_fixture_ensure_synthetic(&fixture));
    TRY(guarded_buffer_create(device_context, fixture.packed[SYNTHETIC_WEIGHTS].data,
                              fixture.packed[SYNTHETIC_WEIGHTS].size, FOR_INPUT, &synthetic));

    local_plan_t local = {
        device_context, *op, {[SYNTHETIC_WEIGHTS] = synthetic.bytes, [REAL_WEIGHTS] = op->weights}};
    local.op.plan_count = 1;
    *count = 0;
    for (size_t i = 0; i < table->plan_count; i++) {
        const opscope_plan *plan = table->plans[i];
        if (strcmp(plan->signature, op->plans[0]->signature) != 0 ||
            plan->io_type != problem.io_type)
            continue;
        if (device_context->session.executor->check_plan(&device_context->session, plan) !=
            OPSCOPE_OK) {
            json_object_set_new(outcomes, plan->arch, json_from_text(opscope_last_error()));
            continue;
        }
        problem.arch = target_architecture(target, plan->arch);
        if (!problem.arch)
            return FAIL(BAD_INPUT, "%s is unknown to this version; upgrade it", plan->arch);
        local.op.plans = &table->plans[i];
        TRY(with_context(
            plan->arch,
            with_context(plan->name, verify_plan(target->generator, &problem, &fixture, local))));
        ++*count;
        if (!json_object_get(outcomes, plan->arch))
            json_object_set_new(outcomes, plan->arch, json_true());
    }
    return OK;
}
