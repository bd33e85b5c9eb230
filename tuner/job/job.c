/* Runs the job. If the cache knows every answer and the bundle already holds them, it is left
 * alone; otherwise a new one is built beside it and swapped in. */
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/library.h"
#include "cache/manifest.h"
#include "tuner/check/speeds.h"
#include "tuner/job/targets.h"
#include "tuner/search/record.h"

typedef struct {
    path folder;
    short_name name;
} destination;

static void job_free(job *state) {
    for (size_t i = 0; i < state->tuning_count; i++) {
        worker_stop(&state->tunings[i].worker);
        json_decref(state->tunings[i].passed);
    }
    free(state->tunings);
    json_decref(state->fallback.passed);
    json_decref(state->gates);
    json_decref(state->searches);
    selection_close(&state->tensors);
    tensor_file_close(&state->calibration);
    overrides_free(&state->overrides);
    schedule_free(&state->order);
    free(state->override_of);
    free(state->choice_keys);
    free(state->results);
}

static status open_inputs(job *state) {
    const job_options *options = state->options;
    TRY(selection_open(&options->weights, &state->tensors));
    TRY(match_overrides(state));
    if (options->calibration) {
        TRY(tensor_file_open(options->calibration, NULL, &state->calibration));
        state->calibration_digest = tensor_file_digest(&state->calibration);
    }
    return overrides_load(options->template_folder, &state->overrides);
}

static status set_up_tuning(job *state) {
    const job_options *options = state->options;
    TRY(cache_open(options->cache_folder, &state->store));
    TRY(set_up_targets(state));
    SCOPED(file_unmap) mapped_file program = {0};
    TRY(file_map("/proc/self/exe", &program));
    state->program_digest = digest_of(program.bytes, program.size);
    return schedule_create(&state->tensors, state->override_of, kernels_per_tensor(state),
                           state->start, state->deadline, &state->order);
}

/* A folder's name is taken whole, since one such as "Qwen2.5-0.5B" has no extension. */
static void model_stem(const char *name, path *stem) {
    path full;
    struct stat facts;
    if (stat(name, &facts) == 0 && S_ISDIR(facts.st_mode) && realpath(name, full.text))
        path_printf(stem, "%s", strrchr(full.text, '/') + 1);
    else
        path_stem(name, stem);
}

static status find_destination(const job_options *options, destination *out) {
    path stem;
    model_stem(options->weights.path, &stem);
    TRY(options->output ? path_printf(&out->folder, "%s", options->output)
                        : path_printf(&out->folder, "%s.opscope", stem.text));
    char *text = out->folder.text; /* "out/" and "out/." are "out" */
    for (size_t end = strlen(text);
         end > 1 && (text[end - 1] == '/' || strcmp(text + end - 2, "/.") == 0);)
        text[--end] = '\0';
    path_stem(out->folder.text, &stem);
    if (options->bundle_name)
        TRY(library_name_check(options->bundle_name));
    out->name = library_name_from(options->bundle_name ? options->bundle_name : stem.text);
    return OK;
}

static json_t *kernel_of(const json_t *tensors, size_t tensor, size_t kernel) {
    return json_array_get(json_object_get(json_array_get(tensors, tensor), "kernels"), kernel);
}

/* Everything that the bundle's bytes depend on. */
static digest fingerprint(const job *state, const destination *where, const json_t *tensors) {
    digest all = digest_with_text(library_support_digest(), where->name.text);
    for (const tuning *run = state->tunings; run < state->tunings + state->tuning_count; run++)
        all = digest_with(with_tools(run, all), &run->failed_gates, sizeof run->failed_gates);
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
        "device", "threads", "microseconds", "reference_microseconds", "gops", "gbps", "timing",
        "cache",  "tried",   "rejected"};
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

/* If so, `tensors` gets its output errors from the manifest. */
static bool is_up_to_date(const job *state, const destination *where, const json_t *tensors) {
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

static status build_bundle(job *state, const destination *where, json_t *tensors) {
    TRY(require_replaceable(where->folder.text));
    SCOPED(staging_discard) staging stage = {0};
    TRY(staging_begin(where->folder.text, &stage));
    path weights_path;
    TRY(path_printf(&weights_path, "%s/" WEIGHTS_FILE_NAME, stage.folder.text));
    SCOPED(weights_writer_free) weights_writer weights = {0};
    SCOPED(kernel_library_free) kernel_library library = {0};
    TRY(weights_writer_open(weights_path.text, &weights));
    schedule_begin(&state->order, tensors);
    for (; schedule_turn(&state->order); schedule_end_turn(&state->order)) {
        const size_t i = schedule_turn(&state->order)->tensor;
        json_t *entry;
        TRY(about(state->tensors.layers[i]->name,
                  build_tensor(state, i, &weights, &library, &entry)));
        json_array_set_new(tensors, i, entry);
    }
    log_progress(1, "writing %s", where->folder.text);
    TRY(weights_writer_finish(&weights));
    TRY(library_write(&stage, where->name.text, &library, state->tools));
    json_auto_t *facts = lasting_facts(tensors);
    TRY(manifest_write(stage.folder.text, where->name.text, fingerprint(state, where, tensors),
                       facts));
    TRY(require_replaceable(where->folder.text)); /* tuning took long enough for that to change */
    return staging_publish(&stage);
}

/* Kernels of one architecture have the same remark, and stand together. */
static void warn_of_remarks(const json_t *tensor) {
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

static void warn_of_losses(const job *state, const json_t *tensors) {
    size_t i;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        warn_of_remarks(tensor);
        const double error = json_number_of(tensor, "budgeted_error");
        const choice_options wanted = tensor_options(state, i);
        if (error > budget_of(&wanted))
            log_warning("%s: %s has an error of %.3g, past the default budget of %g",
                        json_text_of(tensor, "name"), json_text_of(tensor, "format"), error,
                        DEFAULT_BUDGET);
    }
}

status job_run(const job_options *options, json_t **report) {
    const double start = clock_seconds();
    SCOPED(job_free) job state = {.options = options,
                                  .start = start,
                                  .deadline = start + options->time_limit,
                                  .gates = json_array(),
                                  .searches = options->explains ? json_object() : NULL};
    destination where;
    TRY(find_destination(options, &where));
    TRY(open_inputs(&state));
    TRY(set_up_tuning(&state));
    json_auto_t *tensors = json_array();
    TRY(about(options->weights.path, recall_tensors(&state, tensors)));
    const bool was_up_to_date = !options->baseline && is_up_to_date(&state, &where, tensors);
    if (!was_up_to_date)
        TRY(build_bundle(&state, &where, tensors));
    warn_of_losses(&state, tensors);
    size_t compilations = 0;
    for (size_t i = 0; i < TARGET_COUNT; i++)
        compilations += state.tools[i].compilations;
    *report = json_pack("{s:i, s:{s:o, s:s, s:s, s:b}, s:I, s:O, s:O, s:O}", "version",
                        REPORT_VERSION, "bundle", "path", json_from_text(where.folder.text), "name",
                        where.name.text, "symbol", library_symbol(where.name.text).text,
                        "was_up_to_date", was_up_to_date, "compiled", (json_int_t)compilations,
                        "gates", state.gates, "skipped", state.tensors.skipped, "tensors", tensors);
    if (state.searches)
        json_object_set_new(*report, "searches", json_values_of(state.searches));
    json_t *bundle = json_object_get(*report, "bundle");
    json_object_set_new(bundle, "fallback", fallback_entry(&state));
    const cpu_traits *cpu = state.tunings->arch->cpu;
    json_object_set_new(bundle, "cross_family",
                        cpu && !cpu->family->is_host ? json_string(cpu->family->name)
                                                     : json_null());
    return *report ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}
