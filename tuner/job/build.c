/* Takes one tensor from its values to packed weights and verified plans. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "probes/choice_json.h"
#include "tuner/job/state.h"
#include "tuner/search/heat.h"

typedef struct {
    job *state;
    size_t index;
    const char *name;
    calibration data;
    opened_layer opened;
    source from;
    choice chosen;
    encoded tensor;
    examination exam;
    double *original_products;
    json_t *entry;
} tensor_build;

static void tensor_build_free(tensor_build *build) {
    calibration_free(&build->data);
    source_free(&build->from);
    opened_layer_free(&build->opened);
    choice_free(&build->chosen);
    encoded_free(&build->tensor);
    examination_free(&build->exam);
    free(build->original_products);
    json_decref(build->entry);
}

static status load(tensor_build *build) {
    const job *state = build->state;
    TRY(layer_open(state->tensors.layers[build->index], &build->opened));
    if (state->options->calibration)
        TRY(about(state->options->calibration,
                  calibration_load(&state->calibration, build->name, build->opened.rows.cols,
                                   &build->data)));
    TRY(source_open(&build->opened.rows, build->data.importance, &build->from));
    build->from.given = opened_encoding(&build->opened);
    return OK;
}

static status settle_format(tensor_build *build) {
    job *state = build->state;
    const digest key = cached_choice_key(state, build->index);
    json_auto_t *members = cache_get_json(&state->store, CACHED_CHOICE, key);
    bool is_settled = false;
    if (members && choice_from_json(members, &build->chosen))
        TRY(choice_replay(&build->from, &build->chosen, &build->tensor, &is_settled));
    if (!is_settled) {
        const choice_options wanted = tensor_options(state, build->index);
        TRY(choose(&build->from, build->data.importance ? &build->data : NULL, &wanted,
                   &build->chosen, &build->tensor));
        json_decref(members);
        members = choice_to_json(&build->chosen, build->opened.rows.rows, build->opened.rows.cols);
        cache_put_json(&state->store, CACHED_CHOICE, key, members);
    }
    if (build->chosen.kept) {
        encoded_move(&build->opened.imported, &build->tensor);
        build->opened.rows = encoded_rows(&build->tensor);
    }
    source_free(&build->from);
    build->entry = tensor_entry(state, build->index, members);
    return build->entry ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static status prepare_examination(tensor_build *build, const packer *how, const problem *subject) {
    examination_free(&build->exam);
    free(build->original_products);
    build->original_products = NULL;
    SCOPED(matrix_free) matrix stand_in = {0};
    if (!build->data.importance)
        TRY(default_activations(build->tensor.cols, &stand_in));
    TRY(examination_create(&build->tensor, how, &subject->activations, subject->io_type,
                           build->data.importance ? &build->data.x : &stand_in, &build->exam));
    const answers *real = &build->exam.known[REAL_WEIGHTS];
    if (real->overflows_f16)
        return FAIL(BAD_INPUT, "its outputs overflow f16 on %s; use --io-type bf16 or f32",
                    build->data.importance ? "the calibration data" : "inputs of ordinary size");
    return product_of_original(&build->opened.rows, &real->x, &build->original_products);
}

/* Each size's plan serves up to the geometric mean of it and the next. On a CPU it stops by 1.5
 * times its own: a plan for few rows decodes the weights again for each further few, so the next
 * plan soon overtakes it, and past that point a batch would take longer than a larger one. */
static size_t largest_m(const job *state, size_t kernel) {
    const job_options *options = state->options;
    const size_t place = kernel % options->batch_count;
    if (place + 1 == options->batch_count)
        return SIZE_MAX;
    const double own = (double)options->batches[place];
    const double mean = sqrt(own * (double)options->batches[place + 1]);
    const bool is_cpu = kernel_tuning(state, kernel)->target->platform->target == OPSCOPE_CPU;
    return (size_t)(is_cpu ? fmin(1.5 * own, mean) : mean);
}

/* Whatever the cache says, the bytes that ship are verified in this run and on this tensor. */
static status confirm(tensor_build *build, tuning *run, const problem *subject,
                      const library_plan *plan, bool on_patterns, double *error) {
    *error = NAN;
    if (run->device.is_absent)
        return OK;
    runner shipped;
    TRY(worker_prepare(&run->worker, subject, plan, &shipped));
    if (on_patterns)
        TRY(pass_patterns(run, plan, &shipped, IN_FULL));
    return measure_output_error(&build->exam, &shipped, build->original_products, error);
}

static status build_and_confirm(tensor_build *build, tuning *run, const problem *subject,
                                const search_result *result, library_plan *plan, double *error) {
    library_plan_free(plan);
    TRY(build_plan(run, subject, &result->winner, plan));
    if (result->was_cached && run->device.is_simulated)
        TRY(verify_miniature(run, &run->worker, subject, &result->winner, plan));
    return confirm(build, run, subject, plan, result->was_cached, error);
}

static status find_plan(tensor_build *build, const problem *subject, size_t kernel,
                        library_plan *plan, search_result *result, double *error) {
    tuning *run = kernel_tuning(build->state, kernel);
    const size_t batch = kernel_batch(build->state, kernel);
    schedule *order = &build->state->order;
    TRY(search_recall(run, subject, batch, result));
    const bool was_cached = result->was_cached;
    if (was_cached) {
        const status outcome = build_and_confirm(build, run, subject, result, plan, error);
        if (outcome != CHECK_FAILED)
            return outcome;
        log_warning("the cached kernel %s was rejected: %s", result->winner.name,
                    failure_message());
        worker_stop(&run->worker);
    }
    if (build->state->options->cache_only)
        return FAIL(CHECK_FAILED,
                    "the cache has no %s kernel for M = %zu of %s; run without --cache-only",
                    subject->arch->name, batch, problem_signature(run, subject).text);
    log_progress(schedule_progress(order), "%s: tuning %s, %zu x %zu, for M = %zu on %s",
                 build->name, format_name(&subject->format).text, subject->rows, subject->cols,
                 batch, subject->arch->name);
    TRY(search_run(run, subject, batch, was_cached, result));
    return build_and_confirm(build, run, subject, result, plan, error);
}

/* The library's first plan with this signature, or its count if it has none. */
static size_t find_signature(const kernel_library *library, const char *signature) {
    size_t first = 0;
    while (first < library->count && strcmp(library->plans[first].signature.text, signature) != 0)
        first++;
    return first;
}

/* `place` is where the kernel's plan is in the library, or is to go. */
static status add_kernel(tensor_build *build, size_t kernel, kernel_library *library,
                         size_t place) {
    job *state = build->state;
    const problem subject = kernel_problem(state, build->index, &build->chosen, kernel);
    tuning *run = kernel_tuning(state, kernel);
    run->is_light = state->order.is_light[build->index];
    run->deadline = schedule_begin_search(&state->order);
    run->candidate_seconds = schedule_candidate_seconds(&state->order);
    double error;
    if (place == library->count) {
        TRY(GROW(library->plans, library->count));
        TRY(GROW(state->results, library->count));
        library_plan *plan = &library->plans[library->count++];
        TRY(find_plan(build, &subject, kernel, plan, &state->results[place], &error));
        plan->largest_m = largest_m(state, kernel);
        search_result *result = &state->results[place];
        note_search(state, &subject, kernel, result);
        json_decref(result->trials);
        result->trials = NULL;
        if (state->options->baseline)
            TRY(baseline_retime(state->options->baseline, run, build->name, &subject,
                                kernel_batch(state, kernel), plan, result));
    } else {
        search_result *shared = &state->results[place];
        shared->was_cached = true;
        shared->tried = shared->rejected = 0;
        TRY(confirm(build, run, &subject, &library->plans[place], false, &error));
    }
    schedule_end_search(&state->order, state->results[place].tried);
    json_t *entry = kernel_entry(state, &subject, kernel, &state->results[place], error);
    if (json_array_append_new(json_object_get(build->entry, "kernels"), entry) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return OK;
}

/* Adds the kernels of one target, which begin at `*kernel`, and the weights in its layout. */
static status add_target(tensor_build *build, size_t *kernel, weights_writer *weights,
                         kernel_library *library) {
    job *state = build->state;
    const tuning *first = kernel_tuning(state, *kernel);
    const packer *how = first->target->packer;
    const problem any = kernel_problem(state, build->index, &build->chosen, *kernel);
    TRY(prepare_examination(build, how, &any));
    if (first->target == state->tunings[state->tuning_count - 1].target) {
        encoded_free(&build->tensor); /* before the worker needs its room */
        opened_layer_free(&build->opened);
    }
    size_t place = find_signature(library, problem_signature(first, &any).text);
    for (tuning *run = kernel_tuning(state, *kernel);
         run < state->tunings + state->tuning_count && run->target == first->target; run++) {
        worker_examine(&run->worker, &build->exam);
        for (size_t i = 0; i < state->options->batch_count; i++)
            TRY(add_kernel(build, (*kernel)++, library, place++));
        if (state->tuning_count > 1) /* it holds many copies of the weights */
            worker_stop(&run->worker);
    }
    const packed_tensor listed = {build->index, build->name,    how, any.format, any.rows,
                                  any.cols,     any.activations};
    TRY(add_fallback(state, any, &build->exam, library));
    return weights_writer_add(weights, &listed, build->exam.packed[REAL_WEIGHTS].data,
                              build->exam.packed[REAL_WEIGHTS].size);
}

status build_tensor(job *state, size_t index, weights_writer *weights, kernel_library *library,
                    json_t **entry) {
    SCOPED(tensor_build_free) tensor_build build = {
        .state = state, .index = index, .name = state->tensors.layers[index]->name};
    log_progress(schedule_progress(&state->order), "%s: converting, %zu of %zu", build.name,
                 state->order.current + 1, state->tensors.count);
    TRY(load(&build));
    TRY(settle_format(&build));
    for (size_t kernel = 0; kernel < kernels_per_tensor(state);)
        TRY(add_target(&build, &kernel, weights, library));
    *entry = json_incref(build.entry);
    return OK;
}
