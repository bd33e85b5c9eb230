/* Writes a bundle's weights, library and manifest, and tells whether one is up to date. */
#include "pipeline/stages/write.h"

#include "base/log.h"
#include "bundle/library.h"
#include "bundle/manifest.h"
#include "tuner/search/record.h"

static digest_t digest_with_kernel(digest_t digest, const tuned_kernel_t *kernel) {
    const short_name_t activations = activations_name(&kernel->problem.activations);
    const char *const texts[] = {kernel->target->name,       kernel->problem.arch->name,
                                 kernel->search.winner.name, io_type_name(kernel->problem.io_type),
                                 activations.text,           kernel->verified_on};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        digest = digest_with_text(digest, texts[i]);
    return digest;
}

/* Covers everything that the bundle's bytes depend on. */
static digest_t fingerprint(const request_list_t *requests, const pipeline_result_t *result) {
    const tuning_context_t *tuning = requests->tuning;
    digest_t digest =
        digest_with_text(library_support_digest(), result->bundle.destination.name.text);
    for (size_t i = 0; i < tuning->tuner_count; i++) {
        const tuner_t *tuner = &tuning->tuners[i];
        digest = digest_with(key_with_tools(tuner, digest), &tuner->failed_selftests,
                             sizeof tuner->failed_selftests);
    }
    for (size_t i = 0; i < TARGET_COUNT; i++)
        digest = digest_with_text(digest, tuning->targets[i] ? tuning->targets[i]->name : "");
    digest = digest_with(digest, requests->options->batches,
                         requests->options->batch_count * sizeof(size_t));
    for (size_t i = 0; i < result->tensor_count; i++) {
        const tensor_result_t *tensor = &result->tensors[i];
        digest = digest_with_text(digest, tensor->name);
        digest = digest_with_text(digest, requests->tensors[i].choice_key.hex);
        digest = digest_with_text(digest, format_storage_name(&tensor->format->choice.format).text);
        for (size_t j = 0; j < tensor->kernel_count; j++) {
            const tuned_kernel_t *kernel = tensor->kernels[j].kernel;
            digest = digest_with_kernel(digest, kernel);
            if (wants_ggml_plans(requests, &requests->tensors[i], &tensor->format->choice,
                                 kernel->target))
                digest = digest_with_text(digest, "ggml");
        }
    }
    return digest;
}

/* A manifest says nothing of one run or one machine: no device, time or cache hit. */
static json_t *manifest_kernel(const kernel_result_t *result) {
    const tuned_kernel_t *kernel = result->kernel;
    const problem_t *problem = &kernel->problem;
    return json_pack(
        "{s:s, s:s, s:s?, s:I, s:s, s:s, s:s, s:s?, s:o, s:s}", "target", kernel->target->name,
        "arch", problem->arch->name, "driver", kernel->min_driver[0] ? kernel->min_driver : NULL,
        "batch", (json_int_t)kernel->batch, "kernel", kernel->search.winner.name, "io_type",
        io_type_name(problem->io_type), "activations", activations_name(&problem->activations).text,
        "remark", kernel_remark(kernel), "output_error", json_from_number(result->output_error),
        "verified", kernel->verified_on);
}

/* NULL if memory ran out. */
static json_t *manifest_tensors(const pipeline_result_t *result) {
    json_auto_t *tensors = json_array();
    for (size_t i = 0; result->bundle.has_weights && i < result->tensor_count; i++) {
        const tensor_result_t *tensor = &result->tensors[i];
        json_auto_t *kernels = json_array();
        for (size_t j = 0; j < tensor->kernel_count; j++)
            if (json_array_append_new(kernels, manifest_kernel(&tensor->kernels[j])) != 0)
                return NULL;
        if (json_array_append_new(tensors, tensor_result_to_json(result, tensor, false, kernels)))
            return NULL;
    }
    return json_incref(tensors);
}

static bundle_contents_t contents_of(const bundle_result_t *bundle) {
    if (!bundle->has_weights)
        return CONTAINS_KERNELS;
    return bundle->first_arch ? CONTAINS_BOTH : CONTAINS_WEIGHTS;
}

status_t bundle_writer_open(const bundle_result_t *bundle, bundle_writer_t *out) {
    const char *folder = bundle->destination.folder.text;
    TRY(require_replaceable(folder, contents_of(bundle)));
    if (bundle->first_arch)
        TRY(library_require_programs(bundle->first_arch));
    TRY(staging_begin(folder, &out->staging));
    out->has_weights = bundle->has_weights;
    if (!out->has_weights)
        return OK;
    path_t weights_path;
    TRY(path_printf(&weights_path, "%s/" WEIGHTS_FILE_NAME, out->staging.folder.text));
    return weights_writer_open(weights_path.text, &out->weights);
}

void bundle_writer_free(bundle_writer_t *writer) {
    weights_writer_free(&writer->weights);
    staging_discard(&writer->staging);
}

status_t stage_write(bundle_writer_t *writer, const packed_weights_t *packed) {
    if (!writer->has_weights)
        return OK;
    return weights_writer_add(&writer->weights, &packed->record, packed->bytes.data,
                              packed->bytes.size);
}

status_t bundle_writer_finish(bundle_writer_t *writer, const request_list_t *requests,
                              const kernel_library_t *library, const pipeline_result_t *result) {
    const char *folder = result->bundle.destination.folder.text;
    const char *name = result->bundle.destination.name.text;
    log_progress(1, "writing %s", folder);
    if (writer->has_weights)
        TRY(weights_writer_finish(&writer->weights));
    if (result->bundle.first_arch)
        TRY(library_write(&writer->staging, name, library, requests->tuning->toolchains));
    json_auto_t *tensors = manifest_tensors(result);
    TRY(manifest_write(writer->staging.folder.text, name, fingerprint(requests, result), tensors,
                       library));
    /* The destination may have changed meanwhile. */
    TRY(require_replaceable(folder, contents_of(&result->bundle)));
    return staging_publish(&writer->staging);
}

static void read_output_errors(const json_t *manifest, pipeline_result_t *result) {
    const json_t *tensors = json_object_get(manifest, "tensors");
    for (size_t i = 0; i < result->tensor_count; i++) {
        const json_t *kernels = json_object_get(json_array_get(tensors, i), "kernels");
        for (size_t j = 0; j < result->tensors[i].kernel_count; j++)
            result->tensors[i].kernels[j].output_error =
                json_number_of(json_array_get(kernels, j), "output_error");
    }
}

bool reuse_bundle(const request_list_t *requests, pipeline_result_t *result) {
    for (size_t i = 0; i < result->tensor_count; i++)
        if (result->tensors[i].status != TENSOR_CACHED)
            return false;
    const char *folder = result->bundle.destination.folder.text;
    json_auto_t *manifest = NULL;
    if (manifest_read(folder, &manifest) != OK ||
        !json_has_text(manifest, "fingerprint", fingerprint(requests, result).hex) ||
        manifest_check_files(folder, manifest, "") != OK)
        return false;
    read_output_errors(manifest, result);
    return true;
}
