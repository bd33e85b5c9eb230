/* Builds plans, and verifies them. */
#include "tuner/search/plans.h"

#include <stdio.h>
#include <string.h>

status_t emit_plan(const tuner_t *tuner, const problem_t *problem, const candidate_t *candidate,
                   library_plan_t *out) {
    *out = (library_plan_t){.signature = problem_signature(tuner, problem),
                            .target = tuner->target->packer->target,
                            .arch = problem->arch};
    snprintf(out->name, sizeof out->name, "%s", candidate->name);
    return tuner->target->generator->emit(problem, candidate, tuner->templates, &out->generated);
}

status_t build_plan(const tuner_t *tuner, const problem_t *problem, const candidate_t *candidate,
                    library_plan_t *out) {
    TRY(emit_plan(tuner, problem, candidate, out));
    return compile_plan(tuner->tools, out);
}

status_t verify_on_proxy_problem(const tuner_t *tuner, worker_t *worker, const problem_t *problem,
                                 const candidate_t *candidate, const library_plan_t *plan) {
    const problem_t proxy = tuner->target->generator->proxy_problem(problem, candidate);
    SCOPED(generated_plan_free) generated_plan_t emitted = {0};
    TRY(tuner->target->generator->emit(&proxy, candidate, tuner->templates, &emitted));
    for (size_t i = 0; i < MAX_UNITS; i++)
        if (strcmp(buffer_text(&emitted.sources[i]), buffer_text(&plan->generated.sources[i])) != 0)
            return FAIL(CHECK_FAILED, "its proxy problem has other sources, and so proves nothing");
    library_plan_t proxy_plan = *plan;
    proxy_plan.generated.descriptor = emitted.descriptor;
    short_name_t shape = {0};
    name_append(&shape, "at %zu x %zu", proxy.n, proxy.k);
    return with_context(shape.text, worker_verify_small_problem(worker, &proxy, &proxy_plan));
}

status_t verify_synthetic_once(tuner_t *tuner, const library_plan_t *plan, const runner_t *prepared,
                               verify_level_t level) {
    digest_t key =
        digest_with_text(digest_with_text((digest_t){0}, plan->signature.text), plan->name);
    key =
        digest_with(key, plan->generated.descriptor.steps, sizeof plan->generated.descriptor.steps);
    for (size_t i = 0; i < plan->generated.unit_count; i++)
        key = digest_with(key, plan->objects[i].data, plan->objects[i].size);
    if (json_integer_value(json_object_get(tuner->verified_binaries, key.hex)) >= level)
        return OK;
    TRY((level == VERIFY_FULL ? verify_synthetic_full
                              : verify_synthetic_quick)(tuner->worker.fixture, prepared));
    json_object_set_new(tuner->verified_binaries, key.hex, json_integer(level));
    return OK;
}
