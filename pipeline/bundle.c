/* Gives each tensor its turn, and writes what they made. */
#include "pipeline/bundle.h"

#include <string.h>

#include "base/log.h"
#include "bundle/library.h"
#include "bundle/manifest.h"
#include "tuner/search/record.h"

static json_t *kernel_of(const json_t *tensors, size_t tensor, size_t kernel) {
    return json_array_get(json_object_get(json_array_get(tensors, tensor), "kernels"), kernel);
}

/* Everything that the bundle's bytes depend on. */
static digest_t fingerprint(const job_t *state, const destination_t *where, const json_t *tensors) {
    digest_t all = digest_with_text(library_support_digest(), where->name.text);
    for (const tuner_t *run = state->shop.tunings;
         run < state->shop.tunings + state->shop.tuning_count; run++)
        all = digest_with(key_with_tools(run, all), &run->failed_selftests,
                          sizeof run->failed_selftests);
    for (size_t i = 0; i < TARGET_COUNT; i++)
        all = digest_with_text(all, state->shop.targets[i] ? state->shop.targets[i]->name : "");
    all = digest_with(all, state->options->batches, state->options->batch_count * sizeof(size_t));
    for (size_t i = 0; i < state->tensors.count; i++) {
        all = digest_with_text(digest_with_text(all, state->tensors.layers[i]->name),
                               state->choice_keys[i].hex);
        all = digest_with_text(all, json_text_of(json_array_get(tensors, i), "storage"));
        static const char *const members[] = {"target",  "arch",        "kernel",
                                              "io_type", "activations", "verified"};
        for (size_t kernel = 0; kernel < kernels_per_tensor(state); kernel++)
            for (size_t j = 0; j < COUNT_OF(members); j++)
                all =
                    digest_with_text(all, json_text_of(kernel_of(tensors, i, kernel), members[j]));
    }
    return all;
}

/* The report's tensors, less what belongs to one run or one machine. */
static json_t *lasting_facts(const json_t *tensors) {
    static const char *const passing[] = {
        "device", "threads",  "microseconds", "reference_microseconds",
        "gops",   "gbps",     "timing",       "cache",
        "tried",  "rejected", "locked",       "contended"};
    json_t *facts = json_array(), *tensor, *kernel;
    size_t i, j;
    json_array_foreach(tensors, i, tensor) {
        json_t *lasting = json_copy(tensor), *kernels = json_array();
        json_array_foreach(json_object_get(tensor, "kernels"), j, kernel) {
            json_array_append_new(kernels, json_copy(kernel));
            for (size_t k = 0; k < COUNT_OF(passing); k++)
                json_object_del(json_array_get(kernels, j), passing[k]);
        }
        json_object_del(lasting, "nominees");
        json_object_set_new(lasting, "kernels", kernels);
        json_array_append_new(facts, lasting);
    }
    return facts;
}

bool is_up_to_date(const job_t *state, const destination_t *where, const json_t *tensors) {
    for (size_t i = 0; i < state->tensors.count; i++)
        if (json_is_null(json_array_get(tensors, i)))
            return false;
    json_auto_t *manifest = NULL;
    if (manifest_read(where->folder.text, &manifest) != OK ||
        strcmp(json_text_of(manifest, "fingerprint"), fingerprint(state, where, tensors).hex) !=
            0 ||
        manifest_check_files(where->folder.text, manifest, "") != OK)
        return false;
    for (size_t i = 0; i < state->tensors.count; i++) {
        for (size_t kernel = 0; kernel < kernels_per_tensor(state); kernel++) {
            const json_t *listed = kernel_of(json_object_get(manifest, "tensors"), i, kernel);
            json_object_set(kernel_of(tensors, i, kernel), "output_error",
                            json_object_get(listed, "output_error"));
        }
    }
    return true;
}

static status_t take_turns(job_t *state, const json_t *recalled, weights_writer_t *weights,
                           json_t *tensors) {
    schedule_begin(&state->order, recalled);
    for (; schedule_turn(&state->order); schedule_end_turn(&state->order)) {
        const size_t i = schedule_turn(&state->order)->tensor;
        json_t *entry;
        TRY(with_context(state->tensors.layers[i]->name,
                         state->options->weights_only ? pack_layer(state, i, weights, &entry)
                                                      : build_tensor(state, i, weights, &entry)));
        json_array_set_new(tensors, i, entry);
    }
    return OK;
}

status_t build_bundle(job_t *state, const destination_t *where, json_t *tensors) {
    const bundle_contents_t held = state->options->weights_only ? CONTAINS_WEIGHTS : CONTAINS_BOTH;
    TRY(require_replaceable(where->folder.text, held));
    if (held & CONTAINS_KERNELS) /* now, and not after hours of tuning */
        TRY(library_require_programs(state->shop.tunings->arch));
    SCOPED(staging_discard) staging_t stage = {0};
    TRY(staging_begin(where->folder.text, &stage));
    path_t weights_path;
    TRY(path_printf(&weights_path, "%s/" WEIGHTS_FILE_NAME, stage.folder.text));
    SCOPED(weights_writer_free) weights_writer_t weights = {0};
    TRY(weights_writer_open(weights_path.text, &weights));
    TRY(take_turns(state, tensors, &weights, tensors));
    log_progress(1, "writing %s", where->folder.text);
    TRY(weights_writer_finish(&weights));
    if (held & CONTAINS_KERNELS)
        TRY(library_write(&stage, where->name.text, &state->plans.library, state->shop.toolchains));
    json_auto_t *facts = lasting_facts(tensors);
    TRY(manifest_write(stage.folder.text, where->name.text, fingerprint(state, where, tensors),
                       facts, &state->plans.library));
    TRY(require_replaceable(where->folder.text, held)); /* it may have changed meanwhile */
    return staging_publish(&stage);
}

status_t build_shard(job_t *state, json_t *tensors) {
    json_auto_t *turns = json_copy(tensors);
    for (size_t i = 0; i < json_array_size(turns) && !state->options->baseline; i++)
        if (json_is_object(json_array_get(turns, i)))
            json_array_set_new(turns, i, json_false());
    return take_turns(state, turns, NULL, tensors);
}

json_t *bundle_entry(const job_t *state, const destination_t *where, bool was_up_to_date) {
    json_t *entry =
        destination_to_json(where, state->shop.tunings ? state->shop.tunings->arch : NULL);
    json_object_set_new(entry, "was_up_to_date", json_boolean(was_up_to_date));
    json_object_set_new(entry, "fallback", fallback_entry(state));
    return entry;
}
