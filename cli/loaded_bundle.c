/* Finds a bundle's files, checks them, and binds them to a device. */
#include "cli/loaded_bundle.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "bundle/manifest.h"
#include "runtime/plans.h"
#include "tuner/timing/kernel_report.h"
#include "weights/layout/packed_file.h"

#define LIBRARY_PREFIX "lib/libopscope-"

opscope_info describe_op(const opscope_op *op, size_t m) {
    opscope_info info = {.size = sizeof info};
    opscope_describe(op, m, &info);
    return info;
}

const char *op_name(const opscope_op *op) {
    return weights_string(op->file, op->record->name);
}

static status_t select_ops(const char *name, loaded_bundle_t *out) {
    const size_t tensor_count = opscope_count(out->instance);
    TRY(ALLOCATE(out->ops, tensor_count));
    const opscope_op *exact = name ? opscope_find(out->instance, name) : NULL;
    for (size_t i = 0; i < tensor_count; i++) {
        const opscope_op *op = opscope_at(out->instance, i);
        if (exact ? op != exact : name && fnmatch(name, op_name(op), 0) != 0)
            continue;
        TRY(with_context(op_name(op), format_of_record(op->file, op->record, &(format_t){0})));
        out->ops[out->count++] = op;
    }
    if (out->count == 0)
        return FAIL(BAD_INPUT, "%s has no tensor called '%s'; %s lists the %zu it has", out->folder,
                    name ? name : "", out->manifest ? "its manifest.json" : "--verify",
                    tensor_count);
    return OK;
}

static status_t choose_target(const load_options_t *options, loaded_bundle_t *out) {
    const char *default_target = opscope_target_name(out->model->weights.records[0].target);
    const opscope_kernel_table *table = out->model->kernels;
    for (size_t i = 0; options->arch && i < table->plan_count; i++)
        if (strcmp(table->plans[i]->arch, options->arch) == 0)
            default_target = opscope_target_name(table->plans[i]->target);
    if (!options->target && !default_target)
        return FAIL(BAD_INPUT, "%s is for a target that this version does not know; upgrade it",
                    options->folder);
    return target_find(options->target ? options->target : default_target, &out->target);
}

/* With no hardware, the simulated device that suits the best of the bundle's architectures. */
static status_t choose_device(const load_options_t *options, const loaded_bundle_t *bundle,
                              device_t *out) {
    const platform_t *platform = bundle->target->platform;
    TRY(target_find_device(bundle->target, options->device, options->threads, out));
    if (out->name[0])
        return OK;
    if (!platform->find_simulator)
        return UNAVAILABLE;
    log_info("%s, so the simulator is used", failure_message());
    const opscope_kernel_table *table = bundle->model->kernels;
    for (size_t i = 0; i < table->plan_count; i++) {
        const opscope_plan *plan = table->plans[i];
        if (plan->target == platform->target &&
            opscope_plan_matches(plan, options->arch, options->io_types) &&
            opscope_plan_is_used(bundle->model, plan) &&
            platform->find_simulator(plan->features, out) == OK)
            return OK;
    }
    return platform->find_simulator(0, out); /* binding will say what is wrong */
}

/* Whether a manifest lists a file whose name begins with `prefix`. */
static bool manifest_lists(const json_t *manifest, const char *prefix) {
    const char *name;
    json_t *unused;
    json_object_foreach(json_object_get(manifest, "files"), name, unused) {
        if (strncmp(name, prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

static status_t find_weights(const load_options_t *options, json_t **manifest, path_t *weights) {
    const char *folder = options->folder;
    struct stat status;
    if (stat(folder, &status) == 0 && S_ISREG(status.st_mode) &&
        (options->kernels || options->decode_only))
        return path_printf(weights, "%s", folder);
    TRY(manifest_read(folder, manifest));
    if (!manifest_lists(*manifest, WEIGHTS_FILE_NAME))
        return FAIL(BAD_INPUT,
                    "%1$s is a kernel library, with no weights; make some with opscope-gen "
                    "--weights-only --kernels %1$s, and run those with --kernels %1$s",
                    folder);
    TRY(manifest_check_files(folder, *manifest, options->check_all_files ? "" : LIBRARY_PREFIX));
    return path_printf(weights, "%s/" WEIGHTS_FILE_NAME, folder);
}

static status_t check_library(const char *folder, bool checks_all_files) {
    json_auto_t *manifest = NULL;
    TRY(manifest_read(folder, &manifest));
    if (!manifest_lists(manifest, LIBRARY_PREFIX))
        return FAIL(
            BAD_INPUT,
            "%s has no kernels; give --kernels a bundle, or a library from opscope-cache export",
            folder);
    return manifest_check_files(folder, manifest, checks_all_files ? "lib/" : LIBRARY_PREFIX);
}

static status_t open_model(const load_options_t *options, loaded_bundle_t *out) {
    static const opscope_kernel_table no_kernels = {.version = OPSCOPE_TABLE_VERSION};
    path_t weights;
    TRY(find_weights(options, &out->manifest, &weights));
    if (options->kernels) {
        TRY(check_library(options->kernels, options->check_all_files));
        return status_from_runtime(
            opscope_open_library(options->kernels, weights.text, &out->model));
    }
    if (manifest_lists(out->manifest, LIBRARY_PREFIX))
        return status_from_runtime(opscope_open_bundle(out->folder, &out->model));
    if (options->decode_only)
        return status_from_runtime(opscope_open(&no_kernels, weights.text, &out->model));
    return FAIL(
        BAD_INPUT,
        "%s has only weights; add --kernels with a bundle, or a library from opscope-cache export",
        out->folder);
}

/* A weights-only manifest records the model's type of X and Y. Without that, binding would take a
 * library's f16 kernels, which overflow on a bf16 or f32 model. */
static uint64_t model_io_types(const loaded_bundle_t *bundle) {
    const json_t *tensor = json_array_get(json_object_get(bundle->manifest, "tensors"), 0);
    if (bundle->target->platform->target != OPSCOPE_CUDA)
        return 0;
    if (json_has_text(tensor, "io_type", "bf16"))
        return 1u << OPSCOPE_BF16 | 1u << OPSCOPE_F32;
    return json_has_text(tensor, "io_type", "f32") ? 1u << OPSCOPE_F32 : 0;
}

status_t bundle_load(const load_options_t *options, loaded_bundle_t *out) {
    *out = (loaded_bundle_t){.folder = options->folder};
    TRY(open_model(options, out));
    TRY(choose_target(options, out));
    if (options->decode_only) {
        TRY(status_from_runtime(
            opscope_list(out->model, out->target->platform->target, &out->instance)));
        return select_ops(options->name, out);
    }
    device_t device;
    TRY(choose_device(options, out, &device));
    TRY(device_context_open(out->target->platform, &device, &out->device_context));
    opscope_device binding = device_binding(&out->device_context);
    binding.arch = options->arch;
    binding.io_types = options->io_types ? options->io_types : model_io_types(out);
    TRY(status_from_runtime(opscope_bind_with(
        out->model, &binding, device_driver_path(&out->device_context), &out->instance)));
    return select_ops(options->name, out);
}

void bundle_unload(loaded_bundle_t *bundle) {
    free((void *)bundle->ops);
    opscope_unbind(bundle->instance);
    device_context_close(&bundle->device_context);
    opscope_close(bundle->model);
    json_decref(bundle->manifest);
    *bundle = (loaded_bundle_t){0};
}

/* A copy of the manifest's entry for a tensor, or else what its record says. */
static json_t *tensor_to_json(const loaded_bundle_t *bundle, const opscope_op *op) {
    if (bundle->manifest)
        return json_deep_copy(json_array_get(json_object_get(bundle->manifest, "tensors"),
                                             (size_t)(op - bundle->instance->ops)));
    format_t stored = {0};
    format_of_record(op->file, op->record, &stored); /* it passed when the tensor was selected */
    return json_pack(
        "{s:o, s:I, s:I, s:s, s:s, s:f, s:s, s:[]}", "name", json_from_text(op_name(op)), "rows",
        (json_int_t)op->n, "cols", (json_int_t)op->k, "format", format_name(&stored).text,
        "storage", format_storage_name(&stored).text, "bits_per_weight",
        format_bits_per_weight(&stored, op->n, op->k), "reason", "as it was packed", "kernels");
}

json_t *bundle_report(const loaded_bundle_t *bundle) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < bundle->count; i++)
        json_array_append_new(tensors, tensor_to_json(bundle, bundle->ops[i]));
    const device_t *device = &bundle->device_context.device;
    return json_pack("{s:i, s:o, s:b, s:o}", "version", REPORT_VERSION, "device",
                     json_from_text(device->name), "simulated", device->is_simulated, "tensors",
                     tensors);
}
