/* Builds the report's entries. */
#include "pipeline/state.h"
#include "tuner/search/record.h"
#include "tuner/timing/kernel_report.h"

json_t *fallback_entry(const job_t *state) {
    const tuner_t *run = &state->shop.fallback;
    return run->arch ? json_pack("{s:s, s:s}", "arch", run->arch->name, "verified",
                                 verified_on(&run->device))
                     : json_null();
}

json_t *tensor_entry(const job_t *state, size_t index, json_t *choice_members) {
    const layer_t *subject = state->tensors.layers[index];
    json_auto_t *entry =
        json_pack("{s:o, s:o, s:I}", "name", json_from_text(subject->name), "source",
                  json_from_text(subject->origin), "source_bytes", (json_int_t)layer_size(subject));
    if (json_object_update(entry, choice_members) != 0 ||
        json_object_set_new(entry, "kernels", json_array()) != 0)
        return NULL;
    if (state->options->calibration)
        json_object_set_new(entry, "calibration", json_string(state->calibration_digest.hex));
    if (!state->options->lists_candidates) /* they would be most of a large model's report */
        json_object_del(entry, "nominees");
    return json_incref(entry);
}

json_t *kernel_entry(const job_t *state, const problem_t *subject, size_t kernel,
                     const search_result_t *result, double output_error) {
    const tuner_t *run = kernel_tuning(state, kernel);
    const char *driver = run->tools->compiler.driver;
    const kernel_report_t facts = {
        .target = run->target->name,
        .arch = subject->arch->name,
        .device = result->measured_on[0] ? result->measured_on : run->device.name,
        .driver = driver[0] ? driver : NULL,
        .remark = numerics_of(run->target->generator, subject).remark,
        .kernel = result->winner.name,
        .activations = activations_name(&subject->activations),
        .io_type = subject->io_type,
        .n = subject->n,
        .k = subject->k,
        .batch = kernel_batch(state, kernel),
        .threads = run->device.threads,
        .weight_bytes = packed_size(run->target->packer, &subject->format, subject->n, subject->k),
        .output_error = output_error,
        .seconds = result->seconds,
        .reference_seconds = result->reference_seconds,
        .verified = verified_on(&run->device),
        .was_measured = result->measured_on[0],
        .was_cached = result->was_cached,
        .tried = result->tried,
        .rejected = result->rejected};
    json_t *entry = kernel_report_to_json(&facts);
    if (result->measured_on[0] && result->was_contended)
        json_object_set_new(entry, "contended", json_true());
    if (state->options->lock_path)
        json_object_set_new(entry, "locked", json_boolean(result->was_locked));
    return entry;
}

static void explain_search(const job_t *state, const problem_t *subject, size_t kernel,
                           const search_result_t *result) {
    const bool was_measured = result->measured_on[0];
    const tuner_t *run = kernel_tuning(state, kernel);
    json_object_set_new(
        state->searches, kernel_key(state, subject, kernel).text,
        json_pack("{s:s, s:s, s:s, s:I, s:I, s:s, s:I, s:s, s:s, s:o}", "target", run->target->name,
                  "arch", run->arch->name, "storage", format_storage_name(&subject->format).text,
                  "rows", (json_int_t)subject->n, "cols", (json_int_t)subject->k, "activations",
                  activations_name(&subject->activations).text, "batch",
                  (json_int_t)kernel_batch(state, kernel), "kernel", result->winner.name, "timing",
                  was_measured ? "measured" : "estimated", "candidates",
                  trials_to_report(result->trials, was_measured)));
}

status_t note_search(const job_t *state, const problem_t *subject, size_t kernel,
                     const search_result_t *result) {
    if (state->searches && result->trials)
        explain_search(state, subject, kernel, result);
    return lock_record_winner(&state->lock, kernel_tuning(state, kernel), subject,
                              kernel_batch(state, kernel), result);
}
