/* Gives one converted tensor its packed weights and its verified plans. */
#include <math.h>

#include "base/log.h"
#include "pipeline/convert.h"
#include "tuner/search/round.h"
#include "tuner/search/winners.h"

typedef struct {
    job_t *state;
    conversion_t made;
    test_fixture_t exam;
    double *original_products;
    search_limits_t limits;
} tensor_build_t;

static void tensor_build_free(tensor_build_t *build) {
    conversion_free(&build->made);
    test_fixture_free(&build->exam);
    free(build->original_products);
}

static status_t prepare_examination(tensor_build_t *build, const packer_t *how,
                                    const problem_t *subject) {
    const conversion_t *made = &build->made;
    test_fixture_free(&build->exam);
    free(build->original_products);
    build->original_products = NULL;
    SCOPED(matrix_free) matrix_t stand_in = {0};
    if (!made->data.importance)
        TRY(default_activations(made->tensor.cols, &stand_in));
    TRY(test_fixture_create(&made->tensor, how, &subject->activations, subject->io_type,
                            made->data.importance ? &made->data.x : &stand_in, &build->exam));
    const expected_outputs_t *real = &build->exam.expected[REAL_WEIGHTS];
    if (real->overflows_f16)
        return FAIL(BAD_INPUT, "its outputs overflow f16 on %s; use --io-type bf16 or f32",
                    made->data.importance ? "the calibration data" : "inputs of ordinary size");
    return reference_gemm_original(&made->opened.rows, &real->x, &build->original_products);
}

/* Whatever the cache says, the bytes that ship are verified in this run and on this tensor. */
static status_t confirm(tensor_build_t *build, tuner_t *run, const problem_t *subject,
                        const library_plan_t *plan, double *error) {
    *error = NAN;
    if (run->device.is_absent)
        return OK;
    runner_t shipped;
    TRY(worker_prepare(&run->worker, subject, plan, &shipped));
    return measure_output_error(&build->exam, &shipped, build->original_products, error);
}

static status_t reuse_winner(tensor_build_t *build, tuner_t *run, const problem_t *subject,
                             const candidate_t *winner, library_plan_t *plan, double *error) {
    TRY(build_and_verify_plan(run, subject, winner, plan));
    return confirm(build, run, subject, plan, error);
}

static status_t find_plan(tensor_build_t *build, const problem_t *subject, size_t kernel,
                          library_plan_t *plan, search_result_t *result, double *error) {
    const job_t *state = build->state;
    tuner_t *run = kernel_tuning(state, kernel);
    const size_t batch = kernel_batch(state, kernel);
    TRY(recall_winner(state, subject, kernel, effort_within_deadline(&build->limits), result));
    const bool was_known = result->winner.name[0];
    if (was_known) {
        const status_t outcome = reuse_winner(build, run, subject, &result->winner, plan, error);
        if (outcome != CHECK_FAILED || state->options->is_locked)
            return with_context(result->winner.name, outcome);
        log_warning("the cached kernel %s was rejected: %s", result->winner.name,
                    failure_message());
        worker_stop(&run->worker);
        library_plan_free(plan);
        search_result_free(result);
    }
    if (state->options->cache_only)
        return FAIL(CHECK_FAILED,
                    "the cache has no %s kernel for M = %zu of %s; run without --cache-only",
                    subject->arch->name, batch, problem_signature(run, subject).text);
    log_progress(schedule_progress(&state->order), "%s: tuning %s, %zu x %zu, for M = %zu on %s",
                 build->made.name, format_name(&subject->format).text, subject->n, subject->k,
                 batch, subject->arch->name);
    TRY(search_run(run, subject, batch, &build->limits, was_known, result));
    TRY(build_plan(run, subject, &result->winner, plan));
    return confirm(build, run, subject, plan, error);
}

static status_t fill_plan(tensor_build_t *build, const problem_t *subject, size_t kernel,
                          library_plan_t *plan, search_result_t *result, double *error) {
    const job_t *state = build->state;
    tuner_t *run = kernel_tuning(state, kernel);
    status_t outcome = find_plan(build, subject, kernel, plan, result, error);
    if (outcome == OK)
        outcome = note_search(state, subject, kernel, result);
    json_decref(result->trials);
    result->trials = NULL;
    TRY(outcome);
    const size_t batch = kernel_batch(state, kernel);
    const bool is_last = (kernel + 1) % state->options->batch_count == 0;
    plan->tuned_batch = batch;
    plan->largest_m = plan_max_m(run->target, batch, is_last ? 0 : kernel_batch(state, kernel + 1));
    const baseline_t *earlier = state->options->baseline;
    return earlier ? baseline_retime(earlier, run, build->made.name, subject, batch, plan, result)
                   : OK;
}

static status_t add_kernel(tensor_build_t *build, size_t kernel) {
    job_t *state = build->state;
    const problem_t subject = kernel_problem(state, build->made.index, &build->made.chosen, kernel);
    tuner_t *run = kernel_tuning(state, kernel);
    build->limits = tensor_limits(state, build->made.index);
    build->limits.deadline = schedule_begin_search(&state->order);
    build->limits.seconds_per_trial = schedule_candidate_seconds(&state->order);
    listed_plan_t own;
    bool is_new;
    double error;
    TRY(plan_list_claim(&state->plans, kernel_key(state, &subject, kernel), &own, &is_new));
    if (is_new) {
        TRY(fill_plan(build, &subject, kernel, own.plan, own.result, &error));
    } else {
        own.result->was_cached = true;
        own.result->tried = own.result->rejected = 0;
        TRY(confirm(build, run, &subject, own.plan, &error));
    }
    schedule_end_search(&state->order, own.result->tried);
    json_t *entry = kernel_entry(state, &subject, kernel, own.result, error);
    if (json_array_append_new(json_object_get(build->made.entry, "kernels"), entry) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return OK;
}

/* Adds some kernels of one target, and the weights in its layout. */
static status_t add_target(tensor_build_t *build, kernel_range_t kernels,
                           weights_writer_t *weights) {
    job_t *state = build->state;
    conversion_t *made = &build->made;
    const tuner_t *first = kernel_tuning(state, kernels.first);
    const problem_t any = kernel_problem(state, made->index, &made->chosen, kernels.first);
    TRY(prepare_examination(build, first->target->packer, &any));
    if (kernels.last == state->shares[made->index].last) {
        encoded_free(&made->tensor); /* before the worker needs its room */
        opened_layer_free(&made->opened);
    }
    for (size_t kernel = kernels.first; kernel < kernels.last;) {
        tuner_t *run = kernel_tuning(state, kernel);
        worker_set_fixture(&run->worker, &build->exam);
        while (kernel < kernels.last && kernel_tuning(state, kernel) == run)
            TRY(add_kernel(build, kernel++));
        if (state->shop.tuning_count > 1) /* it holds many copies of the weights */
            worker_stop(&run->worker);
    }
    if (!weights)
        return OK;
    TRY(add_fallback(state, any, &build->exam));
    const packed_tensor_t record = conversion_record(state, made, first->target);
    const buffer_t *packed = &build->exam.packed[REAL_WEIGHTS];
    return weights_writer_add(weights, &record, packed->data, packed->size);
}

status_t build_tensor(job_t *state, size_t index, weights_writer_t *weights, json_t **entry) {
    SCOPED(tensor_build_free) tensor_build_t build = {.state = state};
    TRY(convert(state, index, &build.made));
    const kernel_range_t share = state->shares[index];
    for (kernel_range_t next = {.last = share.first}; next.last < share.last;) {
        next.first = next.last;
        while (next.last < share.last &&
               kernel_tuning(state, next.last)->target == kernel_tuning(state, next.first)->target)
            next.last++;
        TRY(add_target(&build, next, weights));
    }
    for (size_t i = share.last - share.first; i < kernels_per_tensor(state); i++)
        schedule_end_search(&state->order, 0); /* another shard's */
    *entry = json_incref(build.made.entry);
    return OK;
}
