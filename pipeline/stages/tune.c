/* Runs the search of tuner/search/, or rebuilds its cached winner. */
#include "pipeline/stages/tune.h"

#include "base/log.h"
#include "tuner/search/plans.h"
#include "tuner/search/winners.h"

static void set_batch_range(const kernel_request_t *request, library_plan_t *plan) {
    plan->tuned_batch = request->batch;
    plan->largest_m = plan_max_m(request->tuner->target, request->batch, request->next_batch);
}

static status_t autotune(const kernel_request_t *request, const tune_options_t *options,
                         bool ignores_cache, tuned_kernel_t *kernel, library_plan_t *plan) {
    const problem_t *problem = &request->problem;
    if (options->cache_only)
        return FAIL(CHECK_FAILED,
                    "the cache has no %s kernel for M = %zu of %s, %zu x %zu, with %s activations; "
                    "run without --cache-only",
                    problem->arch->name, request->batch, format_storage_name(&problem->format).text,
                    problem->n, problem->k, activations_name(&problem->activations).text);
    log_progress(options->progress, "%s: tuning %s, %zu x %zu, for M = %zu on %s",
                 request->tensor_name, format_name(&problem->format).text, problem->n, problem->k,
                 request->batch, problem->arch->name);
    TRY(search_run(request->tuner, problem, request->batch, &options->limits, ignores_cache,
                   &kernel->search));
    TRY(build_plan(request->tuner, problem, &kernel->search.winner, plan));
    set_batch_range(request, plan);
    return OK;
}

status_t stage_tune(const kernel_request_t *request, const tune_options_t *options,
                    tuned_kernel_t *kernel, library_plan_t *plan) {
    if (!kernel_has_winner(kernel))
        return autotune(request, options, false, kernel, plan);
    TRY(build_and_verify_plan(request->tuner, &request->problem, &kernel->search.winner, plan));
    set_batch_range(request, plan);
    return OK;
}

status_t stage_tune_again(const kernel_request_t *request, const tune_options_t *options,
                          tuned_kernel_t *kernel, library_plan_t *plan) {
    log_warning("the cached kernel %s was rejected: %s", kernel->search.winner.name,
                failure_message());
    worker_stop(&request->tuner->worker);
    library_plan_free(plan);
    search_result_free(&kernel->search);
    kernel->is_recorded = false;
    return autotune(request, options, true, kernel, plan);
}
