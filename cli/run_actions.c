/* Multiplies by an opened bundle, decodes it or verifies it. */
#include "cli/run_actions.h"

#include <math.h>

#include "base/log.h"
#include "tuner/verify/bundled.h"
#include "tuner/verify/harness.h"
#include "weights/files/npy.h"
#include "weights/files/tensor_rows.h"
#include "weights/layout/packed_file.h"

static status_t require_one_tensor(const loaded_bundle_t *bundle) {
    if (bundle->count > 1)
        return FAIL(BAD_INPUT, "%zu tensors of %s are selected; pick one with --name, such as '%s'",
                    bundle->count, bundle->folder, op_name(bundle->ops[0]));
    return OK;
}

static const char *device_description(const loaded_bundle_t *bundle) {
    return bundle->device_context.device.is_simulated ? "the simulator" : "this device";
}

static status_t multiply(const loaded_bundle_t *bundle, const matrix_t *x, matrix_t *y) {
    const opscope_op *op = bundle->ops[0];
    TRY(matrix_create(x->rows, op->n, y));
    if (x->rows == 0)
        return OK;
    return harness_call(&bundle->device_context, op, &(test_call_t){.m = x->rows, .x = x->values},
                        y->owned);
}

static bool is_finite(const matrix_t *values) {
    for (size_t i = 0; i < values->rows * values->cols; i++)
        if (!isfinite(values->values[i]))
            return false;
    return true;
}

status_t bundle_multiply(const loaded_bundle_t *bundle, const char *input, const char *output,
                         json_t **report, buffer_t *text) {
    TRY(require_one_tensor(bundle));
    const opscope_op *op = bundle->ops[0];
    SCOPED(tensor_file_close) tensor_file_t file = {0};
    TRY(tensor_file_open(input, NULL, &file));
    if (file.count != 1)
        return FAIL(BAD_INPUT, "%s holds %zu tensors; the input must be one", input, file.count);
    stored_tensor_t shape = file.tensors[0];
    SCOPED(matrix_free) matrix_t x = {0};
    SCOPED(matrix_free) matrix_t y = {0};
    TRY(with_context(input, tensor_load(&shape, &x)));
    if (shape.rank == 0 || x.cols != op->k)
        return FAIL(BAD_INPUT, "%s has rows of %zu values, but '%s' has K = %zu; give X as M x K",
                    input, x.cols, op_name(op), op->k);
    TRY(multiply(bundle, &x, &y));
    if (describe_op(op, 1).io_type == OPSCOPE_F16 && is_finite(&x) && !is_finite(&y))
        return FAIL(BAD_INPUT,
                    "X or Y overflows f16; generate the bundle with --io-type bf16 or f32");
    shape.shape[shape.rank - 1] = op->n;
    TRY(npy_write(output, shape.shape, shape.rank, y.values));
    buffer_printf(text, "Wrote %s: %zu x %zu%s.\n", output, y.rows, y.cols,
                  bundle->device_context.device.is_simulated ? ", computed on the simulator" : "");
    *report = bundle_report(bundle);
    return OK;
}

status_t bundle_decode(const loaded_bundle_t *bundle, const char *output, json_t **report,
                       buffer_t *text) {
    TRY(require_one_tensor(bundle));
    const opscope_op *op = bundle->ops[0];
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(matrix_free) matrix_t weights = {0};
    TRY(weights_unpack(op->file, op->record, &tensor));
    TRY(encoded_dequantize(&tensor, &weights));
    TRY(npy_write(output, (const size_t[]){op->n, op->k}, 2, weights.values));
    buffer_printf(text, "Wrote %s: %zu x %zu, from %s.\n", output, op->n, op->k,
                  weights_string(op->file, op->record->format));
    *report = bundle_report(bundle);
    return OK;
}

/* Warns of the architectures that could not run, since only the fallback may have been verified. */
static json_t *verified_architectures(json_t *outcomes) {
    json_t *names = json_array(), *outcome;
    const char *name;
    json_object_foreach(outcomes, name, outcome) {
        if (json_is_true(outcome))
            json_array_append_new(names, json_string(name));
        else
            log_warning("%s is not verified here: %s", name, json_string_value(outcome));
    }
    return names;
}

status_t bundle_verify(const loaded_bundle_t *bundle, json_t **report, buffer_t *text) {
    json_auto_t *outcomes = json_object();
    for (size_t i = 0; i < bundle->count; i++) {
        const opscope_op *op = bundle->ops[i];
        log_progress((double)i / (double)bundle->count, "%s: verifying", op_name(op));
        size_t plans;
        TRY(with_context(op_name(op),
                         verify_bundled_plans(bundle->target, &bundle->device_context,
                                              bundle->model->kernels, op, &plans, outcomes)));
        buffer_one_line(text, op_name(op));
        buffer_printf(text, ": %zu plan%s verified on %s\n", plans, plans == 1 ? "" : "s",
                      device_description(bundle));
    }
    *report = bundle_report(bundle);
    json_object_set_new(*report, "verified_architectures", verified_architectures(outcomes));
    return OK;
}
