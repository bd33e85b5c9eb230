/* opscope-run's actions. */
#include "cli/opened.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "cache/manifest.h"
#include "cli/summary.h"
#include "runtime/cpu.h"
#include "tuner/check/shipped.h"
#include "tuner/check/speeds.h"
#include "weights/files/npy.h"
#include "weights/pack/store.h"

static opscope_info describe(const opscope_op *op, size_t m) {
    opscope_info info = {.size = sizeof info};
    opscope_describe(op, m, &info);
    return info;
}

static const char *name_of(const opscope_op *op) {
    return describe(op, 1).name;
}

static status select_ops(const char *name, opened_bundle *out) {
    const size_t all = opscope_count(out->instance);
    TRY(ALLOCATE(out->ops, all));
    const opscope_op *exact = name ? opscope_find(out->instance, name) : NULL;
    for (size_t i = 0; i < all; i++) {
        const opscope_op *op = opscope_at(out->instance, i);
        if (exact ? op == exact : !name || fnmatch(name, name_of(op), 0) == 0)
            out->ops[out->count++] = op;
    }
    if (out->count == 0)
        return FAIL(BAD_INPUT,
                    "%s has no tensor called '%s'; its manifest.json lists the %zu it has",
                    out->folder, name ? name : "", all);
    return OK;
}

status bundle_open(const char *folder, const opscope_device *device, const char *name,
                   bool checks_all_files, opened_bundle *out) {
    *out = (opened_bundle){.folder = folder};
    TRY(manifest_read(folder, &out->manifest));
    TRY(manifest_check_files(folder, out->manifest, checks_all_files ? "" : "lib/libopscope-"));
    TRY(from_runtime(opscope_open_bundle(folder, &out->model)));
    TRY(from_runtime(opscope_bind(out->model, device, &out->instance)));
    TRY(from_runtime(opscope_pool_create(device->threads, &out->pool)));
    return select_ops(name, out);
}

void bundle_close(opened_bundle *bundle) {
    free((void *)bundle->ops);
    opscope_pool_destroy(bundle->pool);
    opscope_unbind(bundle->instance);
    opscope_close(bundle->model);
    json_decref(bundle->manifest);
    *bundle = (opened_bundle){0};
}

static status require_one(const opened_bundle *bundle) {
    if (bundle->count > 1)
        return FAIL(BAD_INPUT, "%zu tensors of %s are selected; pick one with --name, such as '%s'",
                    bundle->count, bundle->folder, name_of(bundle->ops[0]));
    return OK;
}

/* The manifest's entry for a tensor. */
static json_t *facts_of(const opened_bundle *bundle, const opscope_op *op) {
    return json_array_get(json_object_get(bundle->manifest, "tensors"),
                          (size_t)(op->record - op->file->records));
}

static json_t *report_on(const opened_bundle *bundle) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < bundle->count; i++)
        json_array_append_new(tensors, json_deep_copy(facts_of(bundle, bundle->ops[i])));
    return json_pack("{s:i, s:o}", "version", REPORT_VERSION, "tensors", tensors);
}

static status multiply(const opened_bundle *bundle, const matrix *x, matrix *y) {
    const opscope_op *op = bundle->ops[0];
    const opscope_type type = describe(op, x->rows).io_type;
    TRY(matrix_create(x->rows, op->rows, y));
    AUTO_FREE float *input = NULL;
    AUTO_FREE float *output = NULL;
    AUTO_FREE char *workspace = NULL;
    TRY(ALLOCATE(input, x->rows * x->cols));
    TRY(ALLOCATE(output, y->rows * y->cols));
    TRY(ALLOCATE(workspace, opscope_workspace_size(op, x->rows)));
    store_as_type(type, x->values, x->rows * x->cols, input);
    const opscope_args args = {.size = sizeof args,
                               .m = x->rows,
                               .x.pointer = input,
                               .y.pointer = output,
                               .workspace.pointer = workspace,
                               .parallel_for = opscope_pool_run,
                               .parallel_context = bundle->pool};
    TRY(from_runtime(opscope_matmul(op, &args)));
    load_as_type(type, output, y->rows * y->cols, y->owned);
    return OK;
}

status bundle_multiply(const opened_bundle *bundle, const char *input, const char *output,
                       json_t **report, buffer *text) {
    TRY(require_one(bundle));
    const opscope_op *op = bundle->ops[0];
    SCOPED(tensor_file_close) tensor_file file = {0};
    TRY(tensor_file_open(input, NULL, &file));
    if (file.count != 1)
        return FAIL(BAD_INPUT, "%s holds %zu tensors; the input must be one", input, file.count);
    stored_tensor shape = file.tensors[0];
    SCOPED(matrix_free) matrix x = {0};
    SCOPED(matrix_free) matrix y = {0};
    TRY(about(input, tensor_load(&shape, false, &x)));
    if (shape.rank == 0 || x.cols != op->cols)
        return FAIL(BAD_INPUT, "%s has rows of %zu values, but '%s' takes rows of %zu", input,
                    x.cols, name_of(op), op->cols);
    TRY(multiply(bundle, &x, &y));
    shape.shape[shape.rank - 1] = op->rows;
    TRY(npy_write(output, shape.shape, shape.rank, y.values));
    buffer_printf(text, "Wrote %s: %zu x %zu.\n", output, y.rows, y.cols);
    *report = report_on(bundle);
    return OK;
}

status bundle_decode(const opened_bundle *bundle, const char *output, json_t **report,
                     buffer *text) {
    TRY(require_one(bundle));
    const opscope_op *op = bundle->ops[0];
    SCOPED(encoded_free) encoded tensor = {0};
    SCOPED(matrix_free) matrix weights = {0};
    TRY(weights_unpack(op->file, op->record, &tensor));
    TRY(encoded_decode(&tensor, &weights));
    TRY(npy_write(output, (const size_t[]){op->rows, op->cols}, 2, weights.values));
    buffer_printf(text, "Wrote %s: %zu x %zu, from %s.\n", output, op->rows, op->cols,
                  describe(op, 1).format);
    *report = report_on(bundle);
    return OK;
}

status bundle_verify(const opened_bundle *bundle, json_t **report, buffer *text) {
    for (size_t i = 0; i < bundle->count; i++) {
        const opscope_op *op = bundle->ops[i];
        log_progress((double)i / (double)bundle->count, "%s: verifying", name_of(op));
        size_t plans;
        TRY(about(name_of(op), verify_shipped(bundle->model->kernels, op, bundle->pool, &plans)));
        buffer_printf(text, "%s: %zu plan%s verified on this device\n", name_of(op), plans,
                      plans == 1 ? "" : "s");
    }
    *report = report_on(bundle);
    return OK;
}

static double listed_output_error(const json_t *tensor, const opscope_info *info) {
    size_t i;
    const json_t *kernel;
    json_array_foreach(json_object_get(tensor, "kernels"), i, kernel) {
        if (strcmp(json_text_of(kernel, "kernel"), info->kernel) == 0 &&
            strcmp(json_text_of(kernel, "arch"), info->arch) == 0)
            return json_number_of(kernel, "output_error");
    }
    return NAN;
}

static status bench_op(const opened_bundle *bundle, const opscope_op *op, const batch_list *batches,
                       json_t *tensor) {
    timing times[MOST_LISTED_BATCHES];
    TRY(time_shipped(op, bundle->pool, batches->sizes, batches->count, times));
    char device_name[128];
    opscope_cpu_name(device_name, sizeof device_name);
    json_t *kernels = json_array();
    for (size_t i = 0; i < batches->count; i++) {
        const opscope_info info = describe(op, batches->sizes[i]);
        kernel_facts facts = {.target = "cpu",
                              .arch = info.arch,
                              .device = device_name,
                              .kernel = info.kernel,
                              .io_type = info.io_type,
                              .rows = info.rows,
                              .cols = info.cols,
                              .batch = batches->sizes[i],
                              .threads = op->threads,
                              .weight_bytes = info.weight_bytes,
                              .output_error = listed_output_error(tensor, &info),
                              .seconds = times[i].seconds,
                              .was_cached = true};
        name_append(&facts.activations, "%s", info.activations);
        json_array_append_new(kernels, kernel_facts_to_json(&facts));
    }
    if (json_object_set_new(tensor, "kernels", kernels) != 0)
        return FAIL(BAD_INPUT, "the manifest does not list '%s'; generate the bundle again",
                    name_of(op));
    return OK;
}

status bundle_bench(const opened_bundle *bundle, const batch_list *batches, json_t **report,
                    buffer *text) {
    *report = report_on(bundle);
    for (size_t i = 0; i < bundle->count; i++) {
        log_progress((double)i / (double)bundle->count, "%s: timing", name_of(bundle->ops[i]));
        TRY(bench_op(bundle, bundle->ops[i], batches,
                     json_array_get(json_object_get(*report, "tensors"), i)));
    }
    summarize_report(*report, false, text);
    return OK;
}
