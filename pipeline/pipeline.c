/* Runs the job. If the cache knows every answer and the bundle already holds them, it is left
 * alone; otherwise a new one is built beside it and swapped in. */
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "config.h"
#include "pipeline/bundle.h"
#include "pipeline/model_type.h"
#include "tuner/timing/kernel_report.h"

static void job_free(job_t *state) {
    tuning_context_close(&state->shop);
    lock_close(&state->lock);
    available_formats_free(&state->offers);
    selection_close(&state->tensors);
    tensor_file_close(&state->calibration);
    schedule_free(&state->order);
    plan_list_free(&state->plans);
    json_decref(state->searches);
    free(state->override_of);
    free(state->shares);
    free(state->hashes);
    free(state->choice_keys);
}

static status_t open_inputs(job_t *state) {
    const pipeline_options_t *options = state->options;
    TRY(selection_open(&options->weights, &state->tensors));
    state->model_type = model_type_of(&state->tensors.catalog);
    TRY(match_overrides(state));
    if (options->calibration) {
        TRY(tensor_file_open(options->calibration, NULL, &state->calibration));
        state->calibration_digest = tensor_file_digest(&state->calibration);
    }
    TRY(available_formats_read(options->kernels_folder, state->shop.targets, &state->offers));
    return lock_open(options->lock_path, options->is_locked, &state->lock);
}

static status_t set_up_tuning(job_t *state, double start) {
    const pipeline_options_t *options = state->options;
    const double deadline = start + options->time_limit;
    tuning_context_t *shop = &state->shop;
    TRY(tuning_context_open(&options->tuning, shop));
    if (!options->weights_only)
        TRY(tuning_context_find_devices(&options->tuning, shop));
    TRY(tuning_context_run_selftests(shop));
    SCOPED(file_unmap) mapped_file_t program = {0};
    TRY(file_map("/proc/self/exe", &program));
    state->program_digest = digest_of(program.bytes, program.size);
    TRY(share_out(state));
    return schedule_create(&state->tensors, state->override_of, kernels_per_tensor(state), start,
                           deadline, &state->order);
}

/* All that is known before a format is chosen. */
static status_t begin_lock(job_t *state, destination_t *where) {
    const pipeline_options_t *options = state->options;
    if (!options->lock_path)
        return OK;
    for (size_t i = 0; i < state->tensors.count; i++) {
        const choice_options_t wanted = tensor_options(state, i);
        lock_record_tensor(&state->lock, state->tensors.layers[i], state->hashes[i],
                           options_name(&wanted).text, state->calibration_digest);
    }
    tuning_context_t *shop = &state->shop;
    lock_settings_t asked = {.batches = options->batches,
                             .batch_count = options->batch_count,
                             .has_bundle_name = options->bundle_name};
    for (size_t i = 0; i < TARGET_COUNT; i++)
        asked.io_types[i] = shop->targets[i] ? io_type_for(state, shop->targets[i]) : OPSCOPE_F32;
    TRY(lock_record_devices(&state->lock, shop->tunings, shop->tuning_count, &asked, &where->name));
    return lock_require_no_drift(&state->lock);
}

/* A folder's name is taken whole, since one such as "Qwen2.5-0.5B" has no extension. A link lends
 * its own name, as one to a file does; only "." and ".." are looked up. */
static void model_stem(const char *name, path_t *stem) {
    struct stat facts;
    path_t given, full;
    if (stat(name, &facts) != 0 || !S_ISDIR(facts.st_mode) ||
        path_printf(&given, "%s", name) != OK) {
        path_stem(name, stem);
        return;
    }
    const char *last = basename(given.text);
    if (!last[strspn(last, "./")] && realpath(name, full.text))
        last = strrchr(full.text, '/') + 1;
    path_printf(stem, "%s", last);
}

status_t pipeline_destination(const pipeline_options_t *options, destination_t *out) {
    path_t stem;
    model_stem(options->weights.path, &stem);
    return destination_find(stem.text, options->output, options->bundle_name, out);
}

/* Kernels of one architecture have the same remark, and stand together. */
static void warn_of_remarks(const json_t *tensor) {
    if (*json_text_of(tensor, "remark"))
        log_warning("%s: %s", json_text_of(tensor, "name"), json_text_of(tensor, "remark"));
    const char *last = "";
    size_t i;
    const json_t *kernel;
    json_array_foreach(json_object_get(tensor, "kernels"), i, kernel) {
        const char *arch = json_text_of(kernel, "arch"), *remark = json_text_of(kernel, "remark");
        if (*remark && strcmp(arch, last) != 0)
            log_warning("%s on %s: %s", json_text_of(tensor, "name"), arch, remark);
        last = arch;
    }
}

static void warn_of_losses(const job_t *state, const json_t *tensors) {
    size_t i;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        if (!json_is_object(tensor))
            continue;
        warn_of_remarks(tensor);
        const double error = json_number_of(tensor, "budgeted_error");
        const choice_options_t wanted = tensor_options(state, i);
        if (error > error_budget_of(&wanted))
            log_warning("%s: %s has an error of %.3g, past the default budget of %g",
                        json_text_of(tensor, "name"), json_text_of(tensor, "format"), error,
                        DEFAULT_ERROR_BUDGET);
    }
}

static status_t run_shard(job_t *state, json_t *tensors, json_t *report) {
    const shard_t own = state->options->shard;
    TRY(cache_require_writable(&state->shop.cache));
    TRY(build_shard(state, tensors));
    json_object_set_new(
        report, "shard",
        json_pack("{s:I, s:I}", "index", (json_int_t)own.index, "count", (json_int_t)own.count));
    return OK;
}

static status_t run_whole(job_t *state, const destination_t *where, json_t *tensors,
                          json_t *report) {
    const pipeline_options_t *options = state->options;
    const bool must_build =
        options->baseline || options->is_locked || !lock_is_complete(&state->lock);
    const bool was_up_to_date = !must_build && is_up_to_date(state, where, tensors);
    if (!was_up_to_date)
        TRY(build_bundle(state, where, tensors));
    json_object_set_new(report, "bundle", bundle_entry(state, where, was_up_to_date));
    if (!options->lock_path)
        return OK;
    bool has_changed;
    TRY(lock_save(&state->lock, &has_changed));
    json_object_set_new(report, "lock",
                        json_pack("{s:o, s:b}", "path", json_from_text(options->lock_path),
                                  "changed", has_changed));
    return OK;
}

static status_t add_probe_results(const job_t *state, const json_t *tensors, json_t *report) {
    json_t *own = json_array(), *tensor;
    size_t i;
    json_array_foreach(tensors, i, tensor) {
        if (json_is_object(tensor))
            json_array_append(own, tensor);
    }
    json_t *findings =
        json_pack("{s:I, s:O, s:O, s:o, s:o*}", "compiled",
                  (json_int_t)tuning_context_compilations(&state->shop), "gates",
                  state->shop.selftests, "skipped", state->tensors.skipped, "tensors", own,
                  "searches", state->searches ? json_values_of(state->searches) : NULL);
    return json_object_update_new(report, findings) == 0 ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t job_run(const pipeline_options_t *options, json_t **report) {
    const double start = clock_seconds();
    SCOPED(job_free) job_t state = {.options = options,
                                    .searches = options->lists_candidates ? json_object() : NULL};
    destination_t where;
    TRY(pipeline_destination(options, &where));
    TRY(open_inputs(&state));
    TRY(set_up_tuning(&state, start));
    TRY(hash_tensors(&state));
    TRY(begin_lock(&state, &where));
    json_auto_t *tensors = json_array();
    TRY(with_context(options->weights.path, recall_tensors(&state, tensors)));
    *report = json_pack("{s:i, s:s}", "version", REPORT_VERSION, "generator", PACKAGE_STRING);
    TRY(options->shard.count ? run_shard(&state, tensors, *report)
                             : run_whole(&state, &where, tensors, *report));
    warn_of_losses(&state, tensors);
    return add_probe_results(&state, tensors, *report);
}
