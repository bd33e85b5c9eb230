/* Builds and verifies the int8-b256 counterparts of tuned plans. */
#include "pipeline/ggml_plans.h"

#include <string.h>

#include "tuner/search/winners.h"

bool needs_ggml_plans(const problem_t *problem) {
    const encoding_t *encoding = &problem->format.base;
    const bool has_super_blocks = encoding->scale_type == SCALES_TWO_LEVEL ||
                                  (encoding->ternary && encoding->group == SUPER_BLOCK_K);
    return has_super_blocks && problem->format.structure == STRUCTURE_SINGLE &&
           strcmp(activations_name(&problem->activations).text, "int8") == 0;
}

problem_t ggml_problem(problem_t problem) {
    problem.activations.block = SUPER_BLOCK_K;
    return problem;
}

/* The tuned plan's tile if the problem has it, and otherwise the cost model's choice. */
static status_t choose_candidate(const tuner_t *tuner, const problem_t *problem,
                                 const library_plan_t *tuned, candidate_t *out) {
    TRY(find_candidate_by_name(tuner, problem, tuned->tuned_batch, tuned->name, out));
    if (out->name[0])
        return OK;
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(tuner->target->generator->search_space(problem, tuned->tuned_batch, &space));
    *out = space.count ? space.candidates[0] : tuner->target->generator->untuned(problem);
    return OK;
}

static status_t add_and_verify(tuner_t *tuner, problem_t problem, const library_plan_t *tuned,
                               plan_set_t *ggml_plans) {
    problem.arch = tuned->arch;
    short_name_t key = tuned->signature;
    name_append(&key, " %s %d %zu", problem.arch->name, problem.io_type, tuned->tuned_batch);
    library_plan_t *plan;
    bool is_new;
    TRY(plan_set_entry(ggml_plans, key, &plan, &is_new));
    if (is_new) {
        candidate_t candidate;
        TRY(choose_candidate(tuner, &problem, tuned, &candidate));
        TRY(with_context(candidate.name, build_and_verify_plan(tuner, &problem, &candidate, plan)));
        plan->tuned_batch = tuned->tuned_batch;
        plan->largest_m = tuned->largest_m;
    }
    const test_fixture_t *fixture = tuner->worker.fixture;
    if (tuner->device.is_absent || !fixture->packed[REAL_WEIGHTS].data)
        return OK;
    runner_t runner;
    TRY(worker_prepare(&tuner->worker, &problem, plan, &runner));
    return verify_on_real_weights(
        fixture, &runner, max_size(fixture->expected[REAL_WEIGHTS].x.rows, runner.m_multiple));
}

static bool serves(const library_plan_t *plan, const char *signature, opscope_type io_type) {
    return strcmp(plan->signature.text, signature) == 0 &&
           plan->generated.descriptor.io_type == io_type;
}

static status_t add_each(tuner_t *tuner, const problem_t *problem, const kernel_library_t *library,
                         plan_set_t *ggml_plans) {
    const short_name_t signature = problem_signature(tuner, problem);
    for (size_t i = 0; i < library->count; i++) {
        const library_plan_t *plan = &library->plans[i];
        if ((plan->arch == tuner->arch || plan->arch == tuner->arch->base) && plan->tuned_batch &&
            serves(plan, signature.text, problem->io_type))
            TRY(with_context(plan->arch->name,
                             add_and_verify(tuner, ggml_problem(*problem), plan, ggml_plans)));
    }
    return OK;
}

status_t add_ggml_plans(tuner_t *tuner, const problem_t *problem, const test_fixture_t *fixture,
                        const kernel_library_t *library, plan_set_t *ggml_plans) {
    const test_fixture_t *previous_fixture = tuner->worker.fixture;
    worker_set_fixture(&tuner->worker, fixture);
    const status_t status = add_each(tuner, problem, library, ggml_plans);
    worker_set_fixture(&tuner->worker, previous_fixture);
    return with_context("the int8-b256 kernels for llama.cpp", status);
}

status_t append_ggml_plans(plan_set_t *ggml_plans, kernel_library_t *library) {
    const size_t tuned_count = library->count;
    for (size_t i = 0; i < ggml_plans->library.count; i++) {
        library_plan_t *plan = &ggml_plans->library.plans[i];
        bool was_tuned = false;
        for (size_t j = 0; j < tuned_count && !was_tuned; j++)
            was_tuned = serves(&library->plans[j], plan->signature.text,
                               plan->generated.descriptor.io_type);
        if (was_tuned)
            continue;
        TRY(GROW(library->plans, library->count));
        library->plans[library->count++] = *plan;
        *plan = (library_plan_t){0};
    }
    return OK;
}
